"""What a user stores with a release. `python tests/release/stored_samples.py` adds this release's to `stored/`.

An archive there is never changed: every later release must open it.
"""

import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from functools import reduce
from pathlib import Path

from lb_assets import __version__
from lb_assets.workspace.registry import find_dataset

STORED = Path(__file__).with_name("stored")
_DATABASE, _DUMP = "home/memory.sqlite", "home/memory.sql"
# These are made again when they are needed, or are for people and never read back.
_LEFT_OUT = (
    "cache",
    "dagster",
    "environment-*",
    "stages",
    "figures",
    "*lock",
    "*.log",
    "*.png",
    "*.svg",
    "*.html",
    "*.whl",
)


def restore(archive, root):
    shutil.unpack_archive(archive, root, filter="data")
    _replace(root, {placeholder: value for value, placeholder in _placeholders(root).items()})
    with closing(sqlite3.connect(root / _DATABASE)) as database:
        database.executescript((root / _DUMP).read_text())


def _placeholders(root):
    """Records hold absolute paths, and dataset IDs that are hashes of them."""
    studies = {find_dataset(folder).id: f"@{folder.name}@" for folder in (root / "studies").iterdir()}
    return {str(root): "@root@"} | studies


def _replace(root, texts):
    def replaced(data):
        return reduce(lambda done, old: done.replace(old.encode(), texts[old].encode()), texts, data)

    for path in [path for path in root.rglob("*") if path.is_file()]:
        path.write_bytes(replaced(path.read_bytes()))
        path.rename(path.with_name(replaced(path.name.encode()).decode()))


def _store(root, copy):
    shutil.copytree(root, copy, ignore=shutil.ignore_patterns(*_LEFT_OUT))
    with closing(sqlite3.connect(copy / _DATABASE)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        (copy / _DUMP).write_text("\n".join([*database.iterdump(), f"PRAGMA user_version = {version};\n"]))
    (copy / _DATABASE).unlink()
    _replace(copy, _placeholders(root))
    with tarfile.open(STORED / f"{__version__}.tar.xz", "x:xz") as archive:
        archive.add(copy, ".")


if __name__ == "__main__":
    tests = Path(__file__).resolve().parents[1]
    sys.path += [str(tests / name) for name in ("", "chat", "copy_number", "methods", "methylation", "web")]
    from user_work import use_everything

    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "user")).mkdir()
        os.environ |= {"LB_HOME": str(root / "home"), "LB_LOOKUP_URL": "off"}
        os.chdir(root)
        use_everything(root)
        _store(root, Path(scratch, "copy"))
