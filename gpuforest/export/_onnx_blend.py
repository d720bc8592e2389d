"""The steps of `Blend.corrected`, as ONNX operators."""

import numpy as np

from gpuforest._arrays import Array
from gpuforest._auto.additive import AdditiveModel
from gpuforest._auto.blend import Blend
from gpuforest.export._onnx_graph import Tensor
from gpuforest.export._onnx_trees import add_totals


def add_blend(X: Tensor, bagged: Tensor, blend: Blend, is_categorical: Array) -> Tensor:
    """An auto forest's probabilities or targets, given the predictions of its bagged forest."""
    if blend.smoothing:
        bagged = (bagged + blend.smoothing).apply("Log")
    scores = bagged * blend.forest_weight + blend.intercept
    if len(blend.additive.centres):
        scores += _add_additive(X, blend.additive)
    if (boosted := blend.boosted) is not None:
        scores += add_totals(X, boosted, is_categorical) * (boosted.units.target / boosted.n_trees)
    return scores.apply("Softmax", axis=1) if blend.smoothing else scores


def _add_additive(X: Tensor, model: AdditiveModel) -> Tensor:
    terms = model.terms
    x = X.apply("Gather", terms.column, axis=1)
    clipped = x.apply("Max", terms.low).apply("Min", terms.high)
    ramp = (clipped * 0.5 - terms.low / 2) / terms.half_width
    is_equal = x.apply("Equal", terms.low).cast(np.float64)
    values = X.graph.apply("Where", terms.high > terms.low, ramp, is_equal)
    values = x.apply("IsNaN").where(terms.if_missing, values)
    return (values - model.centres).apply("MatMul", model.coefficients.mean(axis=0).T)
