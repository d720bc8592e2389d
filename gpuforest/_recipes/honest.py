"""The recipes for honest and causal forests (Athey, Tibshirani and Wager, 2019).

Trees come in pairs that share one half of the rows. Each tree chooses its splits on half of its
sample, and fills its leaves from the other half. How much the pairs differ gives a standard error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse, special

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._arrays.operations import take, where_true
from gpuforest._arrays.threads import even_slices
from gpuforest._kernels.contract import EncodedTable, Kernels, Samples, Slices, SparseCodes
from gpuforest._model.forest import Forest, Routes
from gpuforest._model.outline import outline_of
from gpuforest._prediction import tree_means
from gpuforest._prediction.routing import find_leaves
from gpuforest._rules import draws
from gpuforest._rules.binning import MISSING
from gpuforest._rules.packing import with_count
from gpuforest._rules.primitives import to_int
from gpuforest._training.leaves import GrownTrees, LeafEstimator, Leaves
from gpuforest._training.node_rows import NodeRows
from gpuforest._training.samplers import Sampler

_VALUES_AT_ONCE = 2**21
_NOT_IN_HALF = 2**63 - 1
_LEAST_VARIANCE = 1e-12  # Of a treatment that is scaled to about 1. Less is rounding.


def paired_seeds(forest_seed: int, n_trees: int) -> Array:
    """The seeds of a pair of trees differ only in their lowest bit."""
    pairs = draws.tree_seeds(forest_seed, (n_trees + 1) // 2) & ~1
    return pairs.repeat(2)[:n_trees] | np.arange(n_trees) & 1


class HonestSampler(Sampler):
    """Draws `n_draws` rows to split on, and as many that are held out, from the pair's half."""

    @property
    def holds_out(self) -> bool:
        return True

    def unit_counts(self, kernels: Kernels, seeds: Array) -> Array:
        backend = kernels.backend
        xp, units = backend.xp, backend.arange(self.n_units)

        def ranked(keys: Array) -> Array:
            return draws.hashed(backend.put(keys)[:, None], units)

        ranks, half = ranked(draws.sample_key(seeds & ~1)), max(self.n_units // 2, 2)
        in_half = ranks <= xp.sort(ranks, axis=1, stable=False)[:, half - 1, None]
        ranks = xp.where(in_half, ranked(draws.scramble(draws.sample_key(seeds))), _NOT_IN_HALF)
        ordered = xp.sort(ranks, axis=1, stable=False)
        splitting, drawn = (ranks <= ordered[:, n * self.n_draws - 1, None] for n in (1, 2))
        return 2 * xp.astype(splitting, xp.int32) - xp.astype(drawn, xp.int32)


@dataclass(frozen=True)
class HonestMeans(LeafEstimator):
    """Each leaf stores means over the held-out rows that reach it.

    A leaf that none reaches takes the means of its nearest ancestor that some do.
    """

    bytes_per_row: ClassVar[int] = 192

    def moments(self, rows: NodeRows) -> list[Array]:
        """The values to average, for each row."""
        return [rows.targets()]

    def estimate(self, trees: GrownTrees) -> Leaves:
        leaves, backend = super().estimate(trees), trees.task.backend
        rows, filled = _held_out_rows(trees, trees.forest(leaves))
        summaries = [rows.summarise(moment) for moment in self.moments(rows)]
        means = np.zeros((leaves.weight.shape[0], len(summaries)))
        means[filled] = np.stack([to_host(each.value) for each in summaries], axis=1)
        if len(filled) < len(means):
            weight = np.zeros(len(means))
            weight[filled] = to_host(summaries[0].weight)
            _fill_empty_leaves(Routes(*map(to_host, trees.routes)), means, weight)
        return trees.leaves_of(backend.put(means), weight=leaves.weight, impurity=leaves.impurity)


def _held_out_rows(trees: GrownTrees, forest: Forest) -> tuple[NodeRows, Array]:
    """The held-out rows, leaf by leaf; and on the host, the leaves that have any."""
    kernels, task, xp = trees.kernels, trees.task, trees.task.backend.xp
    needed, keys = where_true(xp.any(trees.held_out, axis=0)), []
    at_once = _VALUES_AT_ONCE // max(trees.table.row_width, forest.n_trees)
    for part in even_slices(needed.shape[0], at_once):
        own = needed[part]
        leaves = find_leaves(kernels, forest, _decoded(trees.table, own))
        leaves = forest.routes.first_leaf[:-1] + leaves
        keys.append((leaves << 32 | own[:, None])[xp.take(trees.held_out, own, axis=1).T])
    key = xp.sort(xp.concat(keys), stable=False)
    bounds = xp.searchsorted(key, task.backend.arange(forest.statistics.weight.shape[0] + 1) << 32)
    start, size = (xp.astype(each, xp.int32) for each in (bounds[:-1], xp.diff(bounds)))
    filled, row, weight = where_true(size > 0), key & 0xFFFFFFFF, task.rows.weight
    weight = take(weight, row) if weight.shape[0] else weight
    samples = Samples(with_count(row, 1), task.backend.empty(0, "float64"), weight)
    slices = Slices(take(start, filled), take(size, filled))
    return NodeRows(kernels, task, samples, slices), to_host(filled)


def _decoded(table: EncodedTable, rows: Array) -> Array:
    """Some rows as floats. No threshold separates the values that share a code."""
    codes, (first, least, _) = table.codes, table.codebook
    if isinstance(codes, SparseCodes):
        lines = codes.by_row.code, codes.by_row.other, codes.by_row.first
        own = sparse.csr_array(lines, (table.n_rows, table.n_columns))[rows]
        values = np.where(own.data == MISSING, np.nan, least[first[own.indices] + own.data - 1])
        return sparse.csr_array((values, own.indices, own.indptr), own.shape)
    xp, code = backend_of(rows).xp, to_int(take(codes, rows)[:, : table.n_columns])
    padded = least if least.shape[0] else backend_of(rows).zeros(1, "float64")
    is_missing = code == MISSING
    entry = xp.where(is_missing, 0, first[:-1] + code - 1)
    return xp.where(is_missing, np.nan, take(padded, entry))


def _fill_empty_leaves(routes: Routes, means: Array, weight: Array) -> None:
    outline = outline_of(routes)
    sums = outline.subtree_sums(np.column_stack([weight, means * weight[:, None]]))
    node = np.flatnonzero(~outline.is_split)[weight == 0]
    while (is_empty := sums[node, 0] == 0).any():
        node[is_empty] = outline.parent[node[is_empty]]
    means[weight == 0] = sums[node, 1:] / sums[node, :1]


def effect_scores(rows: NodeRows) -> Array:
    """Each row's pull on its node's treatment effect. The outputs are the outcome and treatment."""
    outcome, treatment = rows.centred(rows.targets(0)), rows.centred(rows.targets(1))
    variance = rows.mean(treatment * treatment)
    varies = variance > _LEAST_VARIANCE
    effect = rows.mean(outcome * treatment) / rows.xp.where(varies, variance, 1.0)
    scores = treatment * (outcome - take(effect, rows.node) * treatment)
    return rows.xp.where(take(varies, rows.node), scores, 0.0)


class EffectMoments(HonestMeans):
    """Each leaf stores the means of Y, W, YW and W², for outcome Y and treatment W."""

    def moments(self, rows: NodeRows) -> list[Array]:
        outcome, treatment = rows.targets(0), rows.targets(1)
        return [outcome, treatment, outcome * treatment, treatment * treatment]


def effects_of(moments: Array) -> Array:
    """The effect for moments (..., 4) that are averaged over trees. NaN if W does not vary."""
    xp, (y, w, yw, ww) = backend_of(moments).xp, (moments[..., at] for at in range(4))
    variance = ww - w * w
    return (yw - y * w) / xp.where(variance > _LEAST_VARIANCE, variance, np.nan)


def effect_influences(moments: Array) -> Array:
    """(rows, trees): how far each tree moves a row's effect, given moments (rows, trees, 4)."""
    xp = backend_of(moments).xp
    mean = xp.mean(moments, axis=1, keepdims=True)
    effect, (y, w, yw, ww) = effects_of(mean), (moments[..., at] for at in range(4))
    baseline, mean_w = mean[..., 0] - mean[..., 1] * effect, mean[..., 1]
    scores = (yw - ww * effect - w * baseline) - mean_w * (y - w * effect - baseline)
    return scores / xp.where(xp.isnan(effect), np.nan, mean[..., 3] - mean_w * mean_w)


def mean_influences(means: Array) -> Array:
    """The same for a plain mean, given (rows, trees, 1)."""
    return means[..., 0] - backend_of(means).xp.mean(means, axis=1)


def standard_errors(
    kernels: Kernels, forest: Forest, X: Array, influences: Callable[[Array], Array]
) -> Array:
    """float64 (rows), on the host and in the forest's units.

    The variance between pairs, less what the variance within pairs explains, estimates that of the
    whole forest. A flat prior on positive values keeps the noisy difference from being negative.
    """
    xp, n_pairs, parts = kernels.backend.xp, forest.n_trees // 2, []
    for rows in even_slices(X.shape[0], _VALUES_AT_ONCE // (forest.n_trees * forest.n_outputs)):
        values = tree_means(kernels, forest, X[rows, :]) / forest.units.target
        each = influences(values)[:, : 2 * n_pairs]
        halves = (each[:, 0::2] + each[:, 1::2]) / 2.0, (each[:, 0::2] - each[:, 1::2]) / 2.0
        parts.append(np.stack([to_host(xp.mean(own * own, axis=1)) for own in halves]))
    between, within = np.concatenate(parts, axis=1)
    spread = np.maximum(between, within) * np.sqrt(2.0 / n_pairs)
    z = (between - within) / np.where(spread == 0.0, 1.0, spread)
    return np.sqrt(spread * (z + np.sqrt(2.0 / np.pi) / special.erfcx(-z / np.sqrt(2.0))))
