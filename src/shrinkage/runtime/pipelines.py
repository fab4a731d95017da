"""Numba's compiler, less the work that kernels do not need. Other code in the process is compiled as usual.

Numba optimizes every function and makes machine code of it, and then does both again inside each of its callers. Here
a helper stays intermediate code until it is linked into a kernel, where it is optimized once.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing

from shrinkage.runtime.lowering import InlineCommonCalls, ShortLowering, remembering

# How the name begins of the function that unpacks a kernel's Python arguments. It is long, and has no loop.
WRAPPER = "_ZN7cpython"


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects that live until it ends, and to walk them takes a fifth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class _KernelLibrary(JITCodeLibrary):
    _final_module: Any

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if function.name.startswith(WRAPPER) and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _pass_builder(self, options: Any) -> Any:
        return llvm.create_pass_builder(self._codegen._tm, options)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Lightly, to make them short. The full optimization follows the linking."""
        ll_module.data_layout = self._codegen._data_layout
        for function in ll_module.functions:
            if not function.is_declaration and not function.name.startswith(WRAPPER):
                builder = self._pass_builder(llvm.create_pipeline_tuning_options(speed_level=1))
                builder.getFunctionPassManager().run(function, builder)


class _CompactLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Numba's two rounds, without unrolling, which doubles the time to optimize and assemble."""
        for level in 0, 3:
            options = llvm.create_pipeline_tuning_options(speed_level=level)
            options.loop_unrolling, options.loop_vectorization, options.slp_vectorization = False, level > 0, False
            passes = (builder := self._pass_builder(options)).getModulePassManager()
            if not level:  # These let the pruning of reference counts see more.
                passes.add_loop_rotate_pass()
                passes.add_instruction_combine_pass()
                passes.add_jump_threading_pass()
            passes.add_refprune_pass()
            passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Keep the code for callers to link, and leave only the variables that Numba will look up to be assembled."""
        self._finalized = True
        self._get_module_for_linking()
        variables = (str(each) for each in self._final_module.global_variables if "NumbaEnv" in each.name)
        self._final_module = llvm.parse_assembly("\n".join(variables))


class KernelCompiler(Compiler):
    library = _KernelLibrary

    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(InlineCommonCalls, IRProcessing)
        passes.passes = [(ShortLowering if each is NativeLowering else each, name) for each, name in passes.passes]
        passes.finalize()
        return [passes]

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        self.state.typingctx = remembering(self.state.typingctx)
        with without_garbage_collection():
            return super().compile_extra(func)


class HelperCompiler(KernelCompiler):
    library = _HelperLibrary


class CompactCompiler(KernelCompiler):
    library = _CompactLibrary
