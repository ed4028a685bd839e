"""A tiny local package that stands in for FinaleToolkit."""

import zipfile

import lb_agent

STAND_IN = """
import fcntl, itertools, os, pathlib, sys, time

def main():
    action, *arguments = sys.argv[1:]
    if action == "--version":
        print("Stand-in 3.2.1")
    elif action == "echo":
        print(arguments)
    elif action == "hang":  # a child and its parent both hold the lock until they die
        lock = open(arguments[0], "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.fork()
        print("started", flush=True)
        time.sleep(600)
    elif action == "end-motifs":
        reads = pathlib.Path(arguments[0])
        pathlib.Path(f"{reads}.tbi").write_text("an index beside the input")
        if reads.name.startswith("bad"):
            sys.exit("cannot read it")
        count = len(reads.read_text().splitlines())
        pathlib.Path(arguments[2]).write_text(f"A\\t{count}\\nC\\t{1000 - count}\\nG\\t0\\nT\\t0\\n")
"""
MOTIFS = ["finaletoolkit", "end-motifs", "{reads}", "-o", "{sample}.tsv"]


def install_stand_in(folder):
    wheel, info = folder / "standin-1.0-py3-none-any.whl", "standin-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("standin.py", STAND_IN)
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: standin\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\nfinaletoolkit = standin:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return lb_agent.install_external_tool("finaletoolkit", execute=True, packages=[str(wheel)])
