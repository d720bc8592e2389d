"""Each training row's answer from the trees that did not draw it."""

import math
from collections.abc import Sequence

from gpuforest._arrays import Array
from gpuforest._arrays.threads import even_ranges
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._prediction.routing import add_answers
from gpuforest._rules.primitives import to_float
from gpuforest._training.bootstrap import draw_counts
from gpuforest._training.recipe import Sampling
from gpuforest._training.stages import stage

_BYTES_PER_COUNT = 48  # The most that any kernel set needs while it draws one.
_HOST_COUNTS_AT_ONCE = 2**23


def oob_answers(
    kernels: Kernels, forest: Forest, X: Array, bags: Sequence[tuple[Array, Sampling]], budget: int
) -> Array:
    """float64 (rows, outputs). A row that every tree drew gets NaN.

    `bags` holds the seeds and the sampling of each fit that added trees.
    """
    place = kernels.place
    xp = place.xp
    n_rows = X.shape[0]
    counts_at_once = budget // _BYTES_PER_COUNT
    if place.gpu_index is None:
        counts_at_once = min(counts_at_once, _HOST_COUNTS_AT_ONCE)
    with stage("out of bag", place):
        totals = place.zeros((n_rows, forest.n_outputs), "float64")
        n_voters = place.zeros(n_rows, "int32")
        forest, first = forest.at(place), 0
        for seeds, sampling in bags:
            for part in even_ranges(len(seeds), counts_at_once // n_rows):
                counts = draw_counts(kernels, seeds[part.start : part.stop], n_rows, sampling)
                trees = range(first + part.start, first + part.stop)
                add_answers(kernels, forest, X, trees, counts, totals)
                n_voters += xp.sum(xp.astype(counts == 0, xp.int8), axis=0, dtype=xp.int32)
            first += len(seeds)
        divisor = xp.where(n_voters > 0, to_float(n_voters), math.nan)
        return totals / divisor[:, None] * forest.units.target
