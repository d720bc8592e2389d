"""A fitted model as text, as a drawing, or as a model of another library."""

from gpuforest.export._encoding import encode, encoded_names
from gpuforest.export._onnx import to_onnx
from gpuforest.export._sklearn import to_sklearn
from gpuforest.export._text import to_graphviz, to_text
from gpuforest.export._treelite import to_treelite

__all__ = [
    "encode",
    "encoded_names",
    "to_graphviz",
    "to_onnx",
    "to_sklearn",
    "to_text",
    "to_treelite",
]
