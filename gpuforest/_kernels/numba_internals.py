"""Every private name of numba and llvmlite that the package uses. Other modules use public ones.

If a new numba lacks one of these names, then importing this module fails, or compiling does. In
both cases `choice` turns to the portable kernels. numba-cuda's names are in `cuda/compiler.py`.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from numba._dispatcher import compute_fingerprint
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AbstractTemplate, infer_global

from gpuforest._kernels import caching, warm_up

if hasattr(os, "register_at_fork"):  # A child forked during a compilation would deadlock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

fingerprint = compute_fingerprint
"""Bytes that identify the numba types of some arguments, and are quicker to get than the types."""

_context = cpu_target.target_context
llvm_type, cast = _context.get_value_type, _context.cast
constant_bytes = _context.insert_const_bytes
TRIPLE, _, CPU_FEATURES = _context.codegen().magic_tuple()


def address(builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """A pointer to the element at a flat index of an array, whose numba type is `kind`."""
    return builder.gep(_context.make_array(kind)(_context, builder, array).data, [index])


def type_operator(function: Any, signature_for: Callable[[tuple[Any, ...]], Any]) -> None:
    """Like `type_callable`, which would inspect `signature_for` at each operator in the process."""

    class Template(AbstractTemplate):
        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            return signature_for(given)

    infer_global(function)(Template)


def _skip_code_generation(library: Any) -> None:
    """Leave a helper function as LLVM IR. Only its copy in a kernel ever runs."""
    shared = library._get_module_for_linking
    module = library._final_module.clone()
    for own, linkage in (module, "linkonce_odr"), (library._final_module, "available_externally"):
        for function in own.functions:
            if not function.is_declaration:
                function.linkage = linkage
    setattr(library, shared.__name__, lambda: module)


def _optimise_plainly(library: Any) -> None:
    """One run of LLVM's passes. numba's several runs are for reference counts and vectorising."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = False
    options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(library._codegen._tm, options)
    builder.getModulePassManager().run(library._final_module, builder)


class _Lower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")
        finish = _skip_code_generation if self.flags.no_cpython_wrapper else _optimise_plainly
        self.library._optimize_final_module = functools.partial(finish, self.library)
        self.library._optimize_functions = _set_data_layout


def _set_data_layout(module: Any) -> None:
    """All that is needed of numba's passes over each function: the kernel's passes follow."""
    module.data_layout = _context.codegen()._data_layout


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "gpuforest_lowering"
    lowering_class = _Lower


_NEEDLESS_STEPS = {"inline_closure_likes", "nopython_rewrites"}  # For closures and array math.


class _PlainLoops(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is NativeLowering else step, text)
            for step, text in manager.passes
            if step.name() not in _NEEDLESS_STEPS
        ]
        manager.finalize()
        return [manager]


NO_RUNTIME = {"_nrt": False, "no_cfunc_wrapper": True}
"""Options that drop reference counts, which cost two atomic operations for each array argument."""

PLAIN_LOOPS = {"pipeline_class": _PlainLoops}
"""Options under which LLVM neither unrolls nor vectorises a loop. Such a loop starts with several
branches on its length, and in a small node mispredicting those costs more than the loop."""


def _rebuild(state: Any) -> Any:
    return CompileResult._rebuild(_context, *state)


class DiskCache:
    """Replaces a dispatcher's cache, as numba's own notices edits to the function's file alone."""

    cache_path = None

    def __init__(
        self,
        dispatcher: Any,
        reduce: Callable[[Any], Any] = lambda compiled: compiled._reduce(),
        rebuild: Callable[[Any], Any] = _rebuild,
        version: str = "",
    ) -> None:
        self._dispatcher, self._reduce, self._rebuild = dispatcher, reduce, rebuild
        self._compiler = version, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        dispatcher._cache = self

    def _entry(self, signature: Any) -> caching.Entry:
        processor = self._dispatcher.targetctx.codegen().magic_tuple()
        return caching.Entry(self._dispatcher.py_func, (signature, processor, self._compiler))

    def load_overload(self, signature: Any, _: Any) -> Any:
        if state := self._entry(signature).load():
            return self._rebuild(state)
        warm_up.before_compiling(self._dispatcher.py_func.__name__)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._entry(signature).save(self._reduce(compiled))
