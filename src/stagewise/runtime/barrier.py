"""A barrier that threads pass inside a kernel, in well under a microsecond when each has a core."""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from stagewise.runtime.arrays import Array
from stagewise.runtime.jit import inline
from stagewise.runtime.vectors import address

_ARRIVALS, _BROKEN = 0, 1
_SPINS = 2000
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@intrinsic
def _increment(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", address(context, builder, sig, args), ir.IntType(64)(1), "seq_cst")

    return types.int64(array, index), emit


@intrinsic
def _read(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, sig, args), "acquire", 8)

    return types.int64(array, index), emit


@intrinsic
def _yield_core(typing: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), _YIELD), []
        )

    return types.void(), emit


def new_barrier() -> Array:
    return np.zeros(16, np.int64)


def break_barrier(barrier: Array) -> None:
    """Release every thread that waits, now or later."""
    barrier[_BROKEN] = 1


@inline
def meet(barrier: Array, parties: int) -> bool:
    """Wait until all `parties` threads have arrived. False means that the barrier was broken."""
    goal = (_increment(barrier, _ARRIVALS) // parties + 1) * parties
    spins = 0
    while _read(barrier, _ARRIVALS) < goal and not _read(barrier, _BROKEN):
        spins += 1
        if spins > _SPINS:
            _yield_core()
    return not _read(barrier, _BROKEN)
