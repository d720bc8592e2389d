"""numba's usual compiler pipeline, except that LLVM leaves loops as they are written.

An unrolled or auto-vectorised loop starts with several branches on its length, and in a small node
mispredicting those costs more than the loop. Kernels use `vectors` where they want vector code.
"""

from functools import partial
from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes


def _leave_to_the_kernel(library: Any) -> None:
    """Hand a step on as it is. numba would optimise it and make machine code for it, with all the
    steps that it calls, though only the kernel's copy ever runs."""
    library._shared_module = library._final_module.clone()
    for module, linkage in (
        (library._shared_module, "linkonce_odr"),
        (library._final_module, "available_externally"),
    ):
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = linkage


class _Lower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")
        if self.flags.no_cpython_wrapper:
            self.library._optimize_final_module = partial(_leave_to_the_kernel, self.library)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "gpuforest_lowering"
    lowering_class = _Lower


class PlainLoops(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
        ]
        manager.finalize()
        return [manager]
