"""numba's usual compiler pipeline, except that LLVM leaves loops as they are written.

An unrolled or auto-vectorised loop starts with several branches on its length, and in a small node
mispredicting those costs more than the loop. Kernels use `vectors` where they want vector code.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes


class _Lower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")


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
