"""The one place where numba's options are set."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core import compiler, compiler_machinery, lowering, typed_passes

from sparsuit._runtime.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def _pipeline(*attributes: str) -> type:
    """numba's compiler, with these LLVM attributes on the function, for which it has no option."""

    class Lower(lowering.Lower):
        def setup_function(self, description: Any) -> None:
            super().setup_function(description)
            self.function.attributes.update(attributes)

    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(typed_passes.NativeLowering):
        _name = "sparsuit_lowering_" + "_".join(attributes)
        lowering_class = Lower

    class Compiler(compiler.CompilerBase):
        def define_pipelines(self) -> list[Any]:
            manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            manager.passes = [
                (Lowering if step is typed_passes.NativeLowering else step, name) for step, name in manager.passes
            ]
            manager.finalize()
            return [manager]

    return Compiler


# Full fastmath would make isnan(nan) false. Kernels never allocate, so they need no reference
# counts, which would cost an atomic operation for every row that they slice.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
_INTERNAL = _OPTIONS | {"forceinline": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Short loops, and loops over lanes, gain nothing when LLVM unrolls them, and compile far slower.
_AS_WRITTEN, _APART_AS_WRITTEN, _APART = (_pipeline("optsize"), _pipeline("optsize", "noinline"), _pipeline("noinline"))
INLINE_OPTIONS = _INTERNAL | {"forceinline": True, "pipeline_class": _AS_WRITTEN}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # numba stamps the cache with the caller's file alone, and would miss a change to a callee.
    function.__qualname__ += "_" + _source_stamp(function.__module__)
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled


def lanes_kernel(function: Function) -> Function:
    """A `kernel` whose loops are compiled as written, since they already work on lanes."""
    return kernel(function, pipeline_class=_AS_WRITTEN)


def inline(function: Function) -> Function:
    """Compile a piece of a kernel's hot path. Like the rest below, only compiled code may call it."""
    return numba.njit(**INLINE_OPTIONS)(function)


def routine(function: Function) -> Function:
    """Compile a piece of a kernel that is large or seldom run, and keep it out of its callers."""
    return numba.njit(**_INTERNAL, pipeline_class=_APART_AS_WRITTEN)(function)


def plain(function: Function) -> Function:
    """Compile a `routine` that wants LLVM to vectorise its loops, or calls NumPy."""
    return numba.njit(**_INTERNAL | {"_nrt": True}, pipeline_class=_APART)(function)


def view(function: Function) -> Function:
    """Paste a function into its callers. One that returns a reference needs this."""
    return numba.njit(inline="always")(function)


def read_only(array: Array) -> Array:
    """A view to pass to a kernel, so that read-only input needs no compilation of its own."""
    array = array.view()
    array.flags.writeable = False
    return array


@functools.cache
def _source_stamp(module_name: str) -> str:
    """A digest of a module and of all in this package that it imports from."""
    package = module_name.partition(".")[0]
    seen, queue = {module_name}, [module_name]
    while queue:
        for value in list(vars(sys.modules[queue.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            if str(name).startswith(package + ".") and name not in seen:
                seen.add(name)
                queue.append(name)
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(seen))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
