"""The one place where numba's options are set."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn, cast

import numba
from numba.core import compiler, compiler_machinery, event, lowering, typed_passes, types
from numba.core.types.misc import unliteral

from sparsuit._runtime.compiler.cache import KernelCache, source_stamp
from sparsuit._runtime.progress import announce_compiling
from sparsuit._runtime.types import Array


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


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        announce_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    # numba stamps the cache with the caller's file alone, and would miss a change to a callee or a constant.
    function.__qualname__ += "_" + source_stamp(function.__module__)
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled._cache = KernelCache(function)
    return compiled


def _refuse_to_interpret(*_: Any) -> NoReturn:
    raise RuntimeError("sparsuit's kernels run only when compiled; unset NUMBA_DISABLE_JIT")


def lanes_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` whose loops are compiled as written, since they already work on lanes."""
    return kernel(function, pipeline_class=_AS_WRITTEN)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a piece of a kernel's hot path. Like the rest below, only compiled code may call it."""
    return _with_wide_integers(numba.njit(**INLINE_OPTIONS)(function))


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a piece of a kernel that is large or seldom run, and keep it out of its callers."""
    return _with_wide_integers(numba.njit(**_INTERNAL, pipeline_class=_APART_AS_WRITTEN)(function))


def _with_wide_integers(compiled: Any) -> Any:
    """Have it take every integer as an int64. numba would compile it again for each width, and each constant."""

    def widened(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer) else unliteral(kind)

    if not numba.config.DISABLE_JIT:
        template = compiled.get_call_template
        compiled.get_call_template = lambda arguments, keywords: template(tuple(map(widened, arguments)), keywords)
    return compiled


def plain[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `routine` that wants LLVM to vectorise its loops, or calls NumPy."""
    return numba.njit(**_INTERNAL | {"_nrt": True}, pipeline_class=_APART)(function)


def view[Function: Callable[..., Any]](function: Function) -> Function:
    """Paste a function into its callers. One that returns a reference needs this."""
    return numba.njit(inline="always")(function)


def read_only(array: Array) -> Array:
    """A view to pass to a kernel, so that read-only input needs no compilation of its own."""
    array = array.view()
    array.flags.writeable = False
    return array
