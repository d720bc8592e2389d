"""Writing an ONNX graph, one operator at a time."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array

ML_DOMAIN = "ai.onnx.ml"
# The first versions that have TreeEnsemble, so that as many runtimes as possible can load it.
_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10


class Graph:
    """A model under construction. Tensors are known by name, and the first axis counts rows."""

    def __init__(self, name: str) -> None:
        import onnx

        self._helper, self._tensor = onnx.helper, onnx.numpy_helper.from_array
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="gpuforest")
        self.model.opset_import.extend(onnx.helper.make_opsetid(*pair) for pair in _OPSETS.items())
        self._graph = self.model.graph
        self._graph.name = name

    def add_input(self, name: str, dtype: Any, *shape: int) -> str:
        self._graph.input.append(self._described(name, dtype, shape))
        return name

    def add_output(self, name: str, tensor: str, dtype: Any, *shape: int) -> None:
        self._graph.node.append(self._helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(self._described(name, dtype, shape))

    def apply(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Inputs that are not names become constants."""
        name = f"{operator}_{len(self._graph.node)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=[name])
        for key, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(self._helper.make_attribute(key, value))
            elif value.dtype == np.int64:  # onnx's helper would check each integer in Python.
                attribute = node.attribute.add(name=key)
                attribute.type = attribute.INTS
                attribute.ints.extend(value.tolist())
            else:
                node.attribute.append(self._helper.make_attribute(key, self._tensor(value)))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.apply("Cast", tensor, to=self._type(dtype))

    def n_bytes(self) -> int:
        """Part by part, since protobuf cannot measure a message that is too large to write."""
        attributes = (attribute for node in self._graph.node for attribute in node.attribute)
        return sum(part.ByteSize() for part in (*attributes, *self._graph.initializer))

    def _constant(self, values: Array) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(self._tensor(np.asarray(values), name))
        return name

    def _type(self, dtype: Any) -> int:
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _described(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self._helper.make_tensor_value_info(name, self._type(dtype), ["rows", *shape])
