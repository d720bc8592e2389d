"""Have numba-cuda lower a kernel to NVVM IR, with notes for the emulator.

numba-cuda refuses `boundscheck=True`, and it lowers a device function only once for all its
callers, the real ones included. So the checks are written as IR comments. NVVM ignores them, which
leaves the code for a GPU as it was, and `translation` turns them into calls.

The notes start when this module is imported: a device function lowered before that has none.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from numba.cuda import cgutils, dispatcher, types
from numba.cuda.compiler import compile_cuda, kernel_fixup
from numba.cuda.core import ir
from numba.cuda.cudadrv import nvvm
from numba.cuda.lowering import Lower
from numba.cuda.np import arrayobj
from numba.cuda.target import CUDATargetContext

from tests.emulator.keeping import kept

# Lowering is the same for every capability from 6.0 on, so one serves for all.
_DEVICE = SimpleNamespace(compute_capability=(8, 0))


class Lowered(NamedTuple):
    name: str  # The kernel's symbol.
    parameter_types: list[str]
    modules: list[str]  # The IR, in which the kernel still returns a status.
    gpu_modules: list[str]  # The same code as numba-cuda would link it for a GPU.
    nvvm_options: dict


@kept
def lower(kernel, signature):
    """Take the steps of a real launch, up to the first one that needs a driver."""
    options = kernel.targetoptions
    nvvm_options = {"fastmath": options["fastmath"], "opt": 3 if options["opt"] else 0}
    with mock.patch.object(dispatcher, "get_current_device", return_value=_DEVICE):
        result = compile_cuda(
            kernel.py_func,
            types.void,
            signature,
            cc=_DEVICE.compute_capability,
            fastmath=options["fastmath"],
            nvvm_options=nvvm_options,
        )
    library = result.library
    function = library.get_function(result.fndesc.llvm_func_name)
    # A module is listed once for every chain of calls that leads to it.
    texts = {module: str(module) for module in dict.fromkeys(library.modules)}
    modules = list(texts.values())
    kernel_fixup(function, debug=False)
    nvvm.set_launch_bounds(function, options["launch_bounds"])
    texts[function.module] = str(function.module)
    gpu_modules = [texts[module] for module in library.modules]
    parameter_types = [str(parameter.type) for parameter in function.args]
    return Lowered(function.name, parameter_types, modules, gpu_modules, nvvm_options)


_lower_statement = Lower.lower_inst
_item_pointer = cgutils.get_item_pointer


def _lower_statement_with_notes(lowerer, statement):
    if not isinstance(statement, ir.Del) and not lowerer.builder.block.is_terminated:
        location = statement.loc
        lowerer.builder.comment(f"note line {Path(location.filename).name}:{location.line}")
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            lowerer.builder.comment("note store")
    return _lower_statement(lowerer, statement)


def _note_index(context, builder, index, length, axis=None):
    builder.comment(f"note index i64 {index.get_reference()}, i64 {length.get_reference()}")


def _checked_item_pointer(context, builder, aryty, ary, inds, wraparound=False, boundscheck=False):
    # Atomics never ask for a check. They do ask to wrap, as only an index from the kernel does.
    item = _item_pointer(context, builder, aryty, ary, inds, wraparound, boundscheck or wraparound)
    if boundscheck or wraparound:
        _note_item(builder, item, is_atomic=not boundscheck)
    return item


def _note_item(builder, pointer, is_atomic=False):
    builder.comment(f"note item ptr {pointer.get_reference()}, i64 {int(is_atomic)}")


def _with_item_note(load_or_store):
    def noted(context, builder, *arguments):
        _note_item(builder, arguments[-1])
        return load_or_store(context, builder, *arguments)

    return noted


Lower.lower_inst = _lower_statement_with_notes
CUDATargetContext.enable_boundscheck = True
arrayobj.load_item = _with_item_note(arrayobj.load_item)
arrayobj.store_item = _with_item_note(arrayobj.store_item)
cgutils.do_boundscheck = _note_index
cgutils.get_item_pointer = _checked_item_pointer
