"""Build a file past each limit, and time the real command's refusal of it under a 2 GB cap.

    python benchmarks/limits.py [--run] [NAME...]

`--run` gives `lb run` what `lb scan` would refuse. It needs 1 GB of scratch space.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import LB, ROOT, prepare

from lb_assets.formats import limits

sys.path.append(str(ROOT / "tests" / "limits"))
from oversized import CASES, FRAGMENTS, WIG, Oversized

CAP_BYTES, MOST_SECONDS = 2 << 30, 5


def refusal(case: Oversized, scratch: Path, *, run: bool) -> tuple[str, float, float, bool]:
    """The command, its CPU seconds and peak MB, and whether it ended with status 2 and the limit's message."""
    limit = getattr(limits, case.limit)
    (folder := scratch / "study").mkdir()
    (scratch / "S.frag").write_bytes(FRAGMENTS)
    (scratch / "S.wig").write_bytes(WIG + b"5\n" * 1000)
    path = case.write(folder, limit.most)
    command, *arguments = ("run" if run and case.command == "scan" else case.command).format(path).split()
    arguments = (arguments or [folder]) + ([] if command == "scan" else ["--out", "out"])
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%U %S %M", LB, command, *arguments],
        cwd=scratch,
        env=os.environ | {"LB_HOME": str(scratch / "home")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
        capture_output=True,
        text=True,
    )
    user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    said = " ".join((done.stdout + done.stderr).split())
    is_clear = done.returncode == 2 and f"over {limit.figure}" in said and "Traceback" not in said
    if not is_clear:
        print(said[-600:], file=sys.stderr)
    return command, user + system, kilobytes / 1024, is_clear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", action="store_true")
    parser.add_argument("names", nargs="*", help="of limits, files or commands; all by default")
    options = parser.parse_args()
    prepare()
    print("| Limit | File | Command | CPU s | Peak MB | Refused |\n|---|---|---|--:|--:|---|")
    for case in CASES:
        if not options.names or {case.limit, case.name, case.command} & set(options.names):
            with tempfile.TemporaryDirectory() as scratch:
                command, seconds, peak, is_clear = refusal(case, Path(scratch), run=options.run)
            verdict = "NO" if not is_clear else "yes" if seconds <= MOST_SECONDS else "LATE"
            print(
                f"| {case.limit} | {case.name} | lb {command} | {seconds:.1f} | {peak:,.0f} | {verdict} |", flush=True
            )


if __name__ == "__main__":
    main()
