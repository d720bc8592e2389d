"""Choosing the calendar features that a column of times offers to the trees.

Every feature costs time, and one that is noise costs accuracy. The day of the year can do real
harm: within one year it copies the order of time, and a tree that takes it for the trend forecasts
from the wrong months. So a feature is offered only if the target shows a pattern that repeats.

The test is an analysis of covariance. Rows are pooled into *slots*, such as days for the weekday.
A slot's mean is explained by a trend and by the slots before it, and an F test asks whether the
feature explains more. It is applied to the target, to what other columns leave unexplained, to
the size of that residual, and to its products with those columns, which reveal interactions.

It runs on the host, on one sample in one order, so every device and cluster chooses alike.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from scipy.special import chdtrc, fdtrc

from gpuforest._arrays import Array
from gpuforest._model.schema import CalendarFeature, Column, Schema
from gpuforest._rules.draws import hashed, scramble
from gpuforest._tables.calendar import MOST_SECONDS, SECOND, feature_at, local_seconds

_FALSE_ALARM_RATE = 2e-4
_SLOTS_PER_BIN = 1.4
"""With fewer, the data cover too little of a second cycle to show that a pattern repeats."""
_RECENT_SLOTS, _OUTLIERS = 8, 8
_ROUNDING = 1e-8
"""The fraction of a series' variance that may be rounding error."""
_SAMPLED_ROWS, _MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 2**13, 2**17, 2**21
_MOST_RESPONSES, _MOST_COLUMNS = 4, 6
_MOST_BINS, _ROWS_PER_BIN = 32, 40


class _Cycle(NamedTuple):
    feature: CalendarFeature
    slot_seconds: int
    width: int = 1
    """The feature's values in one bin."""
    has_wave: bool = False
    """Whether a sine wave is tried too, which needs far less data than an effect for each bin."""
    pools_years: bool = False
    """Whether a slot holds its day of every year, so that one holiday is no monthly pattern."""


_MAIN_CYCLES = (
    _Cycle("hour", 3600),
    _Cycle("weekday", 86_400),
    _Cycle("day of year", 183 * 86_400, width=16, has_wave=True),  # Seasons.
)
# These have many bins and seldom matter, so only their effect on the mean is tested.
_MINOR_CYCLES = (
    _Cycle("day of month", 86_400, pools_years=True),
    _Cycle("day of year", 86_400),  # Holidays.
    _Cycle("minute", 60),
)


class Target(NamedTuple):
    n_rows: int
    values: Array | None
    """(rows) or (rows, outputs), or None for a forest that learns no target."""
    has_classes: bool


def with_calendars(
    schema: Schema, columns: Collection[int], target: Target, take_rows: Callable[[Array], Array]
) -> Schema:
    """Give these time `columns` their features. `take_rows` gives encoded rows on the host."""
    rows = _sample(target, len(schema.columns))
    X, chosen = take_rows(rows), list(schema.columns)
    if target.values is not None:
        responses = _responses(target.values[rows], target.has_classes)
        others = [at for at, column in enumerate(schema.columns) if column.kind != "time"]
        series = _series(responses, X[:, others].T)
    for at in columns:
        known = np.flatnonzero(~np.isnan(X[:, at]))
        known = known[np.argsort(X[known, at], stable=True)]
        seconds = _seconds(chosen[at], X[known, at])
        if len(known) < 2:
            continue
        if target.values is None:
            features = [cycle.feature for cycle in _MAIN_CYCLES if _has_rare_bins(cycle, seconds)]
        else:
            features = _repeating(seconds, [each[:, known] for each in series])
        chosen[at] = replace(chosen[at], calendar=tuple(features))
    return Schema(schema.names, tuple(chosen))


def with_calendars_for_each_column(schema: Schema, X: Array, targets: Collection[int]) -> Schema:
    """For an imputer: the features that any of the `targets` among the columns of `X` follows."""
    columns = list(schema.columns)
    times = {at for at, column in enumerate(columns) if column.kind == "time"}
    for at in sorted(set(targets) - times) if times else ():
        known = X[np.isfinite(X[:, at])]
        target = Target(len(known), known[:, at].copy(), columns[at].kind == "category")
        known[:, at] = np.nan
        for dated, feature in with_calendars(schema, times, target, known.__getitem__).calendar:
            if feature not in (own := columns[dated]).calendar:
                columns[dated] = replace(own, calendar=(*own.calendar, feature))
    return Schema(schema.names, tuple(columns))


def _sample(target: Target, n_columns: int) -> Array:
    """Sorted rows. Those of rare classes are preferred, or a sample might hold too few."""
    size = min(target.n_rows // 8, _MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // n_columns)
    rows, size = np.arange(target.n_rows), max(size, _SAMPLED_ROWS)
    if size >= target.n_rows:
        return rows
    keys = hashed(scramble(np.zeros(1, np.int64)), rows) % 2**31
    if target.values is not None and target.has_classes:
        labels = target.values.reshape(target.n_rows, -1)[:, 0].astype(np.intp)
        keys *= np.bincount(labels)[labels]
    return np.flatnonzero(keys <= np.partition(keys, size - 1)[size - 1])


def _seconds(column: Column, numbers: Array) -> Array:
    """The local times that a column's floats stand for, to the nearest second."""
    if column.anchors is None:
        seconds = column.origin / SECOND + numbers * (column.step / SECOND)
    else:
        seconds = column.anchors[numbers.astype(np.intp)].astype(np.float64) / SECOND
    return local_seconds(
        column.zone, np.rint(seconds.clip(-MOST_SECONDS, MOST_SECONDS)).astype(int)
    )


def _responses(values: Array, has_classes: bool) -> Array:
    """(responses, rows): each output with its tails drawn in, or the bits of its class."""
    responses = []
    for output in values.reshape(len(values), -1).T[:_MOST_RESPONSES]:
        if has_classes:
            bits = range(max(1, int(output.max()).bit_length()))
            responses += [output.astype(np.intp) >> bit & 1 for bit in bits]
        else:
            offsets = output / 2 - np.median(output / 2)  # A difference of halves cannot overflow.
            offsets /= abs(offsets).max() or 1.0
            responses.append(np.arcsinh(offsets / (10 * abs(offsets).mean() or 1.0)))
    return _centred(np.array(responses[:_MOST_RESPONSES], np.float64))


def _centred(series: Array) -> Array:
    return series - series.mean(axis=1, keepdims=True)


def _bin_means(series: Array, bins: Array) -> Array:
    """Each row's mean over its bin, in each series."""
    sizes = np.maximum(np.bincount(bins), 1)
    return np.array([(np.bincount(bins, each) / sizes)[bins] for each in series])


def _series(responses: Array, columns: Array) -> list[Array]:
    """The responses, their residuals, and the contrasts that may interact with a feature."""
    n_rows = responses.shape[1]
    some = np.sort(columns[:, :: 1 + n_rows // 512], axis=1)
    middles = some[np.arange(len(some)), (~np.isnan(some)).sum(axis=1) // 2][:, None]
    signs = _centred((columns > middles) - (columns < middles).astype(np.float64))
    strength = abs(np.einsum("cr,sr->cs", signs, responses)).sum(axis=1)
    strongest = np.argsort(-strength, stable=True)[:_MOST_COLUMNS]
    n_bins, residuals = min(_MOST_BINS, n_rows // _ROWS_PER_BIN), responses
    for at in strongest if n_bins > 1 else ():
        edges = np.unique(some[at, np.arange(n_bins) * some.shape[1] // n_bins])
        residuals = residuals - _bin_means(residuals, np.searchsorted(edges, columns[at], "right"))
    return [responses, residuals, np.vstack([signs[strongest], (responses - residuals)[:1]])]


def _slots(cycle: _Cycle, seconds: Array) -> tuple[Array, Array]:
    """Each row's bin, and where each slot starts among the rows, which are in order of time."""
    bins, slot = feature_at(cycle.feature, seconds) // cycle.width, seconds // cycle.slot_seconds
    if cycle.width > 1:  # A slot of many days ends with its bin, or at a gap of up to a year.
        slot = np.cumsum(np.diff(seconds, prepend=seconds[0]) > cycle.slot_seconds)
    return bins, np.flatnonzero(np.append(True, (np.diff(bins) != 0) | (np.diff(slot) != 0)))


def _in_one_year(seconds: Array) -> tuple[Array, Array]:
    """The rows in order of their day of the year, and that day in 1972, which was a leap year."""
    days = feature_at("day of year", seconds)
    order = np.argsort(days.astype(np.int16), stable=True)
    return order, (729 + days[order]) * 86_400


def _has_rare_bins(cycle: _Cycle, seconds: Array) -> bool:
    """With no target, a feature helps if it makes some times unusual, as nights or weekends are."""
    cycle = cycle._replace(width=2 * cycle.width) if cycle.width > 1 else cycle
    n_bins = {"hour": 24, "weekday": 7, "day of year": 12}[cycle.feature]
    bins, starts = _slots(cycle, seconds)
    sizes = np.bincount(bins, minlength=n_bins)
    is_filled = len(bins) >= 10 * n_bins and len(starts) >= 3 * np.count_nonzero(sizes) > 3
    return bool(is_filled and (sizes < sizes.mean() / 5).sum() >= max(1, n_bins // 8))


def _repeating(seconds: Array, series: list[Array]) -> list[CalendarFeature]:
    responses, residuals, contrasts = series
    found: list[CalendarFeature] = []
    tested, n_plain = _tested(*series), 2 * len(responses)
    lagged = np.einsum("sr,sr->s", tested[:n_plain, 1:], tested[:n_plain, :-1])
    has_drift = lagged.max() > 3 * len(seconds) ** 0.5
    features = {own: feature_at(own, seconds) for own in get_args(CalendarFeature)}
    for cycle in _MAIN_CYCLES + _MINOR_CYCLES:
        own = tested if cycle in _MAIN_CYCLES else tested[:n_plain]
        bins = features[cycle.feature] // cycle.width
        if cycle.feature in found or (not has_drift and _is_flat(own, bins)):
            continue
        p_values = _p_values(cycle, own, seconds, slice(len(responses), n_plain))
        # The further series are many and have long tails, so they need stronger evidence.
        p_values[n_plain:] *= 10 * (1 + len(contrasts))
        if p_values.min() * len(responses) < _FALSE_ALARM_RATE:
            found.append(cycle.feature)
            effects = _bin_means(residuals, bins)
            if cycle.width == 1:  # Taking steps from a smooth season would leave a false pattern.
                responses, residuals = responses - _bin_means(responses, bins), residuals - effects
            contrasts = np.vstack([contrasts, _centred(effects[:1])])
            tested = _tested(responses, residuals, contrasts)
    return found


def _tested(responses: Array, residuals: Array, contrasts: Array) -> Array:
    """Every series in which a pattern is sought, standardised."""
    products = (residuals[:, None] * contrasts).reshape(-1, residuals.shape[1])
    series = _centred(np.vstack([responses, residuals, abs(residuals), products]))
    variances = np.einsum("sr,sr->s", series, series) / series.shape[1]
    return series / np.sqrt(np.where(variances > 1e-20, variances, np.inf))[:, None]


def _is_flat(series: Array, bins: Array) -> bool:
    """A quick chi-squared test, which spares most noise the full one. A drift would mislead it."""
    sizes, sums = np.bincount(bins), np.array([np.bincount(bins, each) for each in series])
    largest = (sums * sums / np.maximum(sizes, 1)).sum(axis=1).max()
    return bool(chdtrc(max(1, np.count_nonzero(sizes) - 1), largest) > 0.01)


def _p_values(cycle: _Cycle, series: Array, seconds: Array, residuals: slice) -> Array:
    """For each series, the chance of so strong a pattern if the feature has no effect."""
    if cycle.pools_years:
        order, seconds = _in_one_year(seconds)
        series = series[:, order]
    bins, starts = _slots(cycle, seconds)
    if not 2 <= np.count_nonzero(np.bincount(bins)) <= len(starts) / _SLOTS_PER_BIN:
        return np.ones(len(series))
    sizes = np.diff(starts, append=len(bins))
    means = np.add.reduceat(series, starts, axis=1) / sizes
    # The first slot has no past, so it is left out.
    sizes, bins, times = sizes[1:], bins[starts[1:]], seconds[starts[1:]] - seconds[0]
    recent = np.cumsum(means[:, :-1] - means[:, :1], axis=1)
    recent[:, _RECENT_SLOTS:] -= recent[:, :-_RECENT_SLOTS].copy()
    angle = bins * (2 * np.pi * cycle.width / 366)
    waves = [np.sin(angle), np.cos(angle)] if cycle.has_wave else []
    variables = np.empty((len(series), 4 + len(waves), len(bins)))
    for at, variable in enumerate([times, means[:, :-1], recent, *waves, means[:, 1:]]):
        variables[:, at] = variable
    variables -= np.einsum("svn,n->sv", variables, sizes / sizes.sum())[:, :, None]
    weighted, order = variables * sizes, np.argsort(bins.astype(np.int16), stable=True)
    firsts = np.flatnonzero(np.diff(bins[order], prepend=-1))
    sums, counts = (np.add.reduceat(a.take(order, -1), firsts, -1) for a in (weighted, sizes))
    total = np.einsum("svn,swn->svw", weighted, variables)
    within = total - np.einsum("svb,swb->svw", sums / counts, sums)
    before, floor = _unexplained(total, total, 0, 1, 2), _ROUNDING * total[:, -1, -1] + 1e-12
    steps = sizes * (means[:, 1:] - means[:, :-1]) ** 2
    outlier = np.minimum((weighted[:, -1] * variables[:, -1]).max(axis=1), steps.max(axis=1))

    def p_value(after: Array, n_effects: int) -> Array:
        if (n_spare := len(bins) - 4 - n_effects) < 1 or n_effects < 1:
            return np.ones(len(series))
        # Effects for many bins would explain a few outliers, which are no pattern.
        gain = before - after - outlier * min(2, _OUTLIERS * n_effects / len(bins))
        ratio = gain.clip(0) / n_effects / ((after.clip(0) + floor) / n_spare)
        return fdtrc(n_effects, n_spare, ratio)

    by_bins = p_value(_unexplained(within, total, 0, 1, 2), len(firsts) - 1)
    if not waves:
        return by_bins
    # The past slots predict a smooth season so well that they hide it. So a wave also counts if it
    # leaves less of the residuals than it would of a random walk. This is roughly that chance.
    left = (_unexplained(total, total, 0, 3, 4) + floor) / (_unexplained(total, total, 0) + floor)
    n_years = min(times[-1] / (365 * 86_400), len(bins) / 12)
    of_walk = left.clip(0, 1) ** min(n_years**2, (len(bins) - 4) / 2) / 10
    p_values = np.minimum(by_bins, p_value(_unexplained(total, total, 0, 1, 2, 3, 4), 2))
    p_values[residuals] = np.minimum(p_values, of_walk)[residuals]
    return p_values


def _unexplained(products: Array, total: Array, *variables: int) -> Array:
    """The last variable's sum of squares, after regression on these `variables`."""
    for at in variables:
        pivot = products[:, at, at]
        pivot = np.where(pivot > 1e-9 * total[:, at, at] + 1e-12, pivot, np.inf)
        products = products - products[:, at, :, None] * (products[:, at] / pivot[:, None])[:, None]
    return products[:, -1, -1]
