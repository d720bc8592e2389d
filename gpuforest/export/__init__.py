"""A fitted model as text, as a drawing, or as a model of another library."""

from gpuforest.export._encoding import encode
from gpuforest.export._graphviz import to_graphviz
from gpuforest.export._sklearn import to_sklearn
from gpuforest.export._text import to_text

__all__ = ["encode", "to_graphviz", "to_sklearn", "to_text"]
