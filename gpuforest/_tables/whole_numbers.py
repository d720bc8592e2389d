"""Whether whole numbers that are held as text are amounts or codes.

The values alone cannot tell: ages and shop numbers look alike. The target can. With amounts,
neighbouring values have similar targets. With codes, neighbours differ as much as any two values
do. This is von Neumann's ratio of successive differences, on the mean target rank of each value.
"""

import math
from itertools import pairwise

from gpuforest._model.schema import Value
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES
from gpuforest._tables.tallies import Tally
from gpuforest._tables.text import Parsed, as_text

_ROWS_PER_CODE = 4
_DEVIATIONS_FOR_AN_EFFECT = 4
_DEVIATIONS_FOR_AN_ORDER = 3


def are_codes(tally: Tally, parsed: Parsed) -> bool:
    n_values = len(set(parsed.values.values()))
    is_padded = any(map(_has_leading_zero, parsed.values))
    if is_padded and n_values < len({as_text(cell) for cell in parsed.values} - {None}):
        return True  # As amounts, "01" and "1" would merge.
    verdict = _verdict_of_target(tally, parsed) if n_values > 2 else None
    if verdict == "amounts" or is_padded:
        return verdict != "amounts"
    if sum(map(tally.counts.__getitem__, parsed.values)) < _ROWS_PER_CODE * n_values:
        return False
    # A stray explains why numbers became text. Without one, they are probably codes.
    return verdict == "codes" or (n_values <= MAX_ORDERED_CATEGORIES and not parsed.strays)


def _has_leading_zero(cell: Value) -> bool:
    text = as_text(cell) or ""
    return text[:1] == "0" and text[1:2].isdigit()


def _verdict_of_target(tally: Tally, parsed: Parsed) -> str | None:
    """Either "amounts" or "codes", or None if the column alone has no clear effect."""
    if tally.rank_sums is None:
        return None
    totals: dict[Value, tuple[int, int, int]] = {}  # Several cells may spell one value.
    for cell, value in parsed.values.items():
        size, total, square = totals.get(value, (0, 0, 0))
        own_total, own_square = tally.rank_sums[0][cell], tally.rank_sums[1][cell]
        totals[value] = size + tally.counts[cell], total + own_total, square + own_square
    sizes, sums, _ = zip(*map(totals.__getitem__, sorted(totals)), strict=True)
    means = [(total / size, size) for total, size in zip(sums, sizes, strict=True)]
    steps = [(after - before, 1 / m + 1 / n) for (before, m), (after, n) in pairwise(means)]
    n_steps, n_spare, overall = len(steps), sum(sizes) - len(sizes), sum(sums) / sum(sizes)
    # These three estimates of the variance agree if the column has no effect.
    between = math.fsum([size * (mean - overall) ** 2 for mean, size in means]) / n_steps
    successive = math.fsum([step**2 / variance for step, variance in steps]) / n_steps
    within = math.fsum([square - total / size * total for size, total, square in totals.values()])
    within = max(within, 0.0) / max(n_spare, 1)
    deviation = math.sqrt(2 / n_steps + 2 / max(n_spare, 1))
    is_well_filled = n_spare >= len(sizes)  # Otherwise `within` says little.
    if between <= (within * (1 + _DEVIATIONS_FOR_AN_EFFECT * deviation) if is_well_filled else 0):
        return None
    is_smooth = successive <= between * max(0.5, 1 - _DEVIATIONS_FOR_AN_ORDER / math.sqrt(n_steps))
    return "amounts" if is_smooth or min(steps)[0] >= 0 or max(steps)[0] <= 0 else "codes"
