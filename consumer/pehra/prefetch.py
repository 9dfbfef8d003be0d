"""Lets a kernel ask for the rows of a whole batch before it uses the first.

Rows are scattered over tables far larger than the processor's caches. A loop that does much with each row
waits for them one at a time, which took three quarters of the time of updating a payer's profile.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pehra.compiled import Array, inlined

_LINE_BYTES = 64
_READ, _KEEP_CLOSE, _DATA = 0, 3, 1


@inlined
def prefetch(rows: Array, at: int) -> None:
    """Start to load `rows[at]` into the cache. It is only a hint, so an index out of bounds does no harm."""
    start = rows.ctypes.data + at * rows.itemsize
    for offset in range(0, rows.itemsize, _LINE_BYTES):
        _hint(start + offset)
    _hint(start + rows.itemsize - 1)


@intrinsic  # type: ignore[untyped-decorator]
def _hint(typing: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        options = [cgutils.int32_t(option) for option in (_READ, _KEEP_CLOSE, _DATA)]
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [pointer.type, *[cgutils.int32_t] * 3])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind), [pointer, *options]
        )

    return types.void(types.intp), build
