"""Machine-level helpers for numba kernels. Like indexing, loads are checked only under `NUMBA_BOUNDSCHECK`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.cgutils import do_boundscheck
from numba.extending import intrinsic

from lb_assets.machine_code import place_machine_code

Function = TypeVar("Function", bound=Callable[..., Any])
place_machine_code()


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL while it runs."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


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


def _word_instruction(name: str) -> Any:
    def instruction(_typing: Any, word: Any) -> Any:
        return types.uint64(types.uint64), lambda _, builder, __, arguments: getattr(builder, name)(*arguments)

    return intrinsic(instruction)


load_u8 = _unaligned_load(types.uint8, types.int64)
load_u16 = _unaligned_load(types.uint16, types.int64)
load_i32 = _unaligned_load(types.int32, types.int64)
load_u32 = _unaligned_load(types.uint32, types.int64)
load_u64 = _unaligned_load(types.uint64, types.uint64)
count_bits = _word_instruction("ctpop")
swap_bytes = _word_instruction("bswap")
