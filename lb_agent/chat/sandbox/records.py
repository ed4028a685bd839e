"""The limits of generated code, and what came of a run."""

from pathlib import Path
from typing import Literal, NamedTuple

from lb_assets.stored import Stored

MEGABYTE = 2**20
Status = Literal["ok", "failed", "time_limit", "memory_limit", "output_limit", "thread_limit", "stopped", "not_run"]


class CodeLimits(NamedTuple):
    """Besides these, the code is one process, and can start no other."""

    seconds: float = 120
    memory_mb: int = 4096  # address space
    output_mb: int = 200  # for /output, and as much again for /tmp
    files: int = 200  # with folders, in each of the two
    threads: int = 64
    printed_mb: int = 1


class CodeRun(Stored):
    """`reason` is the program's own sentence. `printed` and the names of files are the code's: private."""

    status: Status
    reason: str = ""
    code: Path
    inputs: dict[str, Path] = {}
    printed: str = ""
    files: list[Path] = []
    left_out: dict[str, str] = {}
