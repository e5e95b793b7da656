"""Converting between a mask of 64 vector lanes and the bits of one integer."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from stagewise.runtime.vectors import VectorType

_MASK = VectorType(types.boolean, 64)


@intrinsic
def bits_of(typing: Any, mask: Any) -> Any:
    """An int64 with a bit for each of the mask's 64 lanes."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(_MASK), emit


@intrinsic
def mask_of(typing: Any, bits: Any) -> Any:
    """Invert `bits_of`."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(_MASK))

    return _MASK(types.int64), emit
