"""Where numba keeps what it has compiled."""

import os
from contextlib import suppress
from pathlib import Path

import llvmlite.binding
import numba
from platformdirs import user_cache_path

from lb_assets.disks import is_local, private_local_folder
from lb_assets.formats.files import digest


def place_machine_code() -> None:
    """Call it before a cached function is defined. `NUMBA_CACHE_DIR` comes first."""
    numba.config.CACHE_DIR = numba.config.CACHE_DIR or machine_code_folder()


def machine_code_folder() -> str:
    """Empty for beside the source. Unlike hosts that fill one numba cache at once can get each other's code."""
    if is_local(package := Path(__file__).parent) and os.access(package, os.W_OK):
        return ""
    processor = digest(llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features())
    with suppress(OSError):
        (folder := user_cache_path("plasmagraph") / "numba" / processor).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    return str(private_local_folder() / "numba")
