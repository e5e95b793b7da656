"""An exponential that vectorizes, where a call to the C library does not."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic

from stagewise.runtime.jit import inline

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding this leaves the biased exponent of 2**round(x) in the low bits


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has one."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [args[0].type], kind), args)

    return float64(float64, float64, float64), emit


@inline
def exp(x: float) -> float:
    """e**x within a relative 1e-13, for x clipped to [-700, 700]."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    # e**x = 2**k * e**r, with k = round(x / ln 2). Taylor's series gives e**r, in its even and odd terms.
    shifted = _fused(x, 1.4426950408889634, _ROUNDER)
    r = _fused(_ROUNDER - shifted, 0.6931471805599453, x)
    s = r * r
    even = _fused(s, _fused(s, _fused(s, 1 / 3628800, 1 / 40320), 1 / 720), 1 / 24)
    odd = _fused(s, _fused(s, _fused(s, 1 / 39916800, 1 / 362880), 1 / 5040), 1 / 120)
    even = _fused(s, _fused(s, even, 1 / 2), 1.0)
    odd = _fused(s, _fused(s, odd, 1 / 6), 1.0)
    power_of_two = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return _fused(r, odd, even) * power_of_two
