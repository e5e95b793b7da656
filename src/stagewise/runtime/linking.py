"""Compiling a function that only kernels call.

Numba optimizes every function together with all that it calls, and makes machine code of the whole. A helper
four calls deep goes through that five times, though only the copy in the kernel ever runs. Here a helper
stays LLVM code, which its kernel links in and optimizes once.
"""

import copy
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _HelperLibrary(JITCodeLibrary):
    """Code that can be linked into another library, but is never given to the execution engine."""

    def __init__(self, codegen: Any, name: str) -> None:
        codegen = copy.copy(codegen)
        codegen.set_env = lambda name, environment: None  # it would write into the machine code's data
        super().__init__(codegen, name)

    def _optimize_final_module(self) -> None:
        """Leave it to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class HelperCompiler(Compiler):
    """Numba's usual passes, into a library that is only for linking."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
