"""The steps of `Blend.corrected`, as ONNX operators."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._auto.additive import AdditiveModel
from gpuforest._auto.blend import Blend
from gpuforest.export._onnx_graph import Graph
from gpuforest.export._onnx_trees import add_totals


def add_blend(graph: Graph, X: str, bagged: str, blend: Blend, is_categorical: Array) -> str:
    """An auto forest's probabilities or targets, given the predictions of its bagged forest."""
    if blend.smoothing:
        bagged = graph.apply("Log", graph.apply("Add", bagged, blend.smoothing))
    scores = graph.apply("Add", graph.apply("Mul", bagged, blend.forest_weight), blend.intercept)
    if len(blend.additive.centres):
        scores = graph.apply("Add", scores, _add_additive(graph, X, blend.additive))
    if (boosted := blend.boosted) is not None:
        totals = add_totals(graph, X, boosted, is_categorical)
        means = graph.apply("Mul", totals, boosted.units.target / boosted.n_trees)
        scores = graph.apply("Add", scores, means)
    return graph.apply("Softmax", scores, axis=1) if blend.smoothing else scores


def _add_additive(graph: Graph, X: str, model: AdditiveModel) -> str:
    terms = model.terms
    x = graph.apply("Gather", X, terms.column, axis=1)
    clipped = graph.apply("Min", graph.apply("Max", x, terms.low), terms.high)
    rise = graph.apply("Sub", graph.apply("Mul", clipped, 0.5), terms.low / 2)
    ramp = graph.apply("Div", rise, terms.half_width)
    is_equal = graph.cast(graph.apply("Equal", x, terms.low), np.float64)
    values = graph.apply("Where", terms.high > terms.low, ramp, is_equal)
    values = graph.apply("Where", graph.apply("IsNaN", x), terms.if_missing, values)
    centred = graph.apply("Sub", values, model.centres)
    return graph.apply("MatMul", centred, model.coefficients.mean(axis=0).T)
