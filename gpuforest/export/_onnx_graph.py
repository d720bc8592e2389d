"""Writing an ONNX graph, one operator at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest._arrays import Array

ML_DOMAIN = "ai.onnx.ml"
# The first versions that have TreeEnsemble, so that as many runtimes as possible can load it.
_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10
_INNER = "gpuforest/"
"""The prefix of inner tensors, which keeps their names apart from those of columns."""


class Graph:
    """A model under construction. The first axis of each input and output counts rows."""

    def __init__(self, name: str) -> None:
        import onnx

        self._helper, self._tensor = onnx.helper, onnx.numpy_helper.from_array
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="gpuforest")
        self.model.opset_import.extend(onnx.helper.make_opsetid(*pair) for pair in _OPSETS.items())
        self._graph = self.model.graph
        self._graph.name = name

    def add_input(self, name: str, dtype: Any, *shape: int) -> "Tensor":
        self._graph.input.append(self._described(name, dtype, shape))
        return Tensor(self, name)

    def add_output(self, name: str, tensor: "Tensor", dtype: Any, *shape: int) -> None:
        """An output whose name a column has taken gets an underscore at its end."""
        while any(each.name == name for each in self._graph.input):
            name += "_"
        self._graph.node.append(self._helper.make_node("Identity", [tensor.name], [name]))
        self._graph.output.append(self._described(name, dtype, shape))

    def apply(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> "Tensor":
        """Inputs that are not tensors become constants."""
        name = f"{_INNER}{operator}_{len(self._graph.node)}"
        names = [each.name if isinstance(each, Tensor) else self._constant(each) for each in inputs]
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=[name])
        if operator == "StringSplit":
            node.output.append(f"{name}_counts")
        for key, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(self._helper.make_attribute(key, value))
            elif value.dtype == np.int64:  # onnx's helper would check each integer in Python.
                attribute = node.attribute.add(name=key)
                attribute.type = attribute.INTS
                attribute.ints.extend(value.tolist())
            else:
                node.attribute.append(self._helper.make_attribute(key, self._tensor(value)))
        return Tensor(self, name)

    def label_last_node(self, label: str) -> None:
        """A runtime quotes this label if the node fails."""
        self._graph.node[-1].name = label

    def n_bytes(self) -> int:
        """Part by part, since protobuf cannot measure a message that is too large to write."""
        attributes = (attribute for node in self._graph.node for attribute in node.attribute)
        return sum(part.ByteSize() for part in (*attributes, *self._graph.initializer))

    def _constant(self, values: Any) -> str:
        name = f"{_INNER}constant_{len(self._graph.initializer)}"
        array = np.asarray(values, object if isinstance(values, str) else None)
        self._graph.initializer.append(self._tensor(array, name))
        return name

    def type_code(self, dtype: Any) -> int:
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _described(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self._helper.make_tensor_value_info(name, self.type_code(dtype), ["rows", *shape])


@dataclass(frozen=True)
class Tensor:
    """A tensor of a graph, on which Python's operators add nodes. Integers behave as in Python."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator to this tensor and to others."""
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self, dtype: Any) -> "Tensor":
        return self.apply("Cast", to=self.graph.type_code(dtype))

    def where(self, chosen: Any, other: Any) -> "Tensor":
        return self.apply("Where", chosen, other)

    def look_up(self, table: Array) -> "Tensor":
        """`table[self]`"""
        return self.graph.apply("Gather", table, self)

    def count_up_to(self, table: Array) -> "Tensor":
        """int64: how many entries of a sorted table are at most each value, by binary search."""
        n_steps = len(table).bit_length()
        padded = np.pad(table, (1, 2**n_steps - 1 - len(table)), mode="edge")
        entries = self.graph.apply("Identity", padded)
        count: Any = 0
        for step in 2 ** np.arange(n_steps)[::-1]:
            is_below = self < entries.apply("Gather", count + int(step))
            count = is_below.where(0, int(step)) + count
        return count.apply("Min", len(table))

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __mod__(self, other: Any) -> "Tensor":
        return self.apply("Mod", other)

    def __floordiv__(self, other: Any) -> "Tensor":
        return (self - self % other) / other  # ONNX's own division rounds towards zero.

    def __lt__(self, other: Any) -> "Tensor":
        return self.apply("Less", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.apply("Greater", other)
