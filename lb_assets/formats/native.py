"""Machine-level helpers for numba kernels, and where their compiled code is kept.

Like indexing, loads are checked only under `NUMBA_BOUNDSCHECK`.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.cgutils import do_boundscheck, false_bit
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray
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


Function = TypeVar("Function", bound=Callable[..., Any])
place_machine_code()


class _QuickCache(FunctionCache):
    """numba's own imports the whole compiler, and SciPy's linear algebra, before it loads machine code."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        import numba.cpython.hashing  # noqa: F401 (with the runtime, it has all the symbols that a kernel can need)

        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL while it runs."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _QuickCache(function)
    return compiled


def helper(function: Function) -> Function:
    """A function for kernels to call. It allocates nothing, so arrays pass without reference counts."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, error_model="numpy")(function)


def _unaligned_load(stored: Any, returned: Any) -> Any:
    def load(_typing: Any, data: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            if numba.config.BOUNDSCHECK:
                for byte in (0, stored.bitwidth // 8 - 1):
                    at = builder.add(arguments[1], context.get_constant(types.int64, byte))
                    do_boundscheck(context, builder, at, array.nitems)
            address = builder.gep(array.data, [arguments[1]])
            value = builder.load(builder.bitcast(address, context.get_value_type(stored).as_pointer()), align=1)
            return context.cast(builder, value, stored, returned)

        return returned(data, types.int64), generate

    return intrinsic(load)


def _word_instruction(generate: Callable[[Any, Any], Any]) -> Any:
    def instruction(_typing: Any, word: Any) -> Any:
        return types.uint64(types.uint64), lambda _, builder, __, arguments: generate(builder, *arguments)

    return intrinsic(instruction)


load_u8 = _unaligned_load(types.uint8, types.int64)
load_u16 = _unaligned_load(types.uint16, types.int64)
load_i32 = _unaligned_load(types.int32, types.int64)
load_u32 = _unaligned_load(types.uint32, types.int64)
load_u64 = _unaligned_load(types.uint64, types.uint64)
count_bits = _word_instruction(lambda builder, word: builder.ctpop(word))
count_leading_zeros = _word_instruction(lambda builder, word: builder.ctlz(word, false_bit))
swap_bytes = _word_instruction(lambda builder, word: builder.bswap(word))


@helper
def load_first_high(data: NDArray[np.uint8], offset: int) -> np.uint64:
    """Eight bytes with the first in the high bits, padded after the last of `data`."""
    if offset + 8 <= len(data):
        return swap_bytes(load_u64(data, offset))
    word = np.uint64(0)
    for byte in range(offset, len(data)):
        word |= np.uint64(load_u8(data, byte)) << np.uint64(56 - 8 * (byte - offset))
    return word
