"""Turn LLVM IR into machine code for this CPU."""

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

_ENGINES = []  # An engine takes its code with it when it is collected.


def build(module, name):
    """Optimise a module into an object file that offers one function."""
    machine = _target_machine()
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    for function in module.functions:
        if function.name != name and not function.is_declaration:
            function.linkage = "internal"
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


def load(object_file, name):
    """Load an object file for the life of the process, and return a function's address."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    _ENGINES.append(engine)
    return engine.get_function_address(name)


def _target_machine():
    # The baseline CPU has no fused multiply-add, so not even fastmath can bring one in.
    return llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
