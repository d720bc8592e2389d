"""Whether whole numbers that are held as text are amounts or codes.

The values alone cannot tell: ages and shop numbers look alike. The target can. With amounts,
neighbouring values have similar targets. With codes, neighbours differ as much as any two values
do. This is von Neumann's ratio of successive differences, on the mean target rank of each value.
"""

import math
from typing import Any

import numpy as np

from gpuforest._model.schema import Value
from gpuforest._rules.categories import MAX_ORDERED_CATEGORIES
from gpuforest._tables.tallies import Tally
from gpuforest._tables.text import Parsed, as_text

_ROWS_PER_CODE = 4
_DEVIATIONS_FOR_AN_EFFECT = 4
_DEVIATIONS_FOR_AN_ORDER = 3


def may_be_codes(parsed: Parsed | None) -> bool:
    """Whether these are whole numbers, some of them written as text."""
    if parsed is None or parsed.kind != "number":
        return False
    values: Any = parsed.values
    return all(value % 1 == 0 for value in values.values()) and any(
        as_text(cell) is not None and not isinstance(value, bool) for cell, value in values.items()
    )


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
    # A stray cell explains why numbers became text. Otherwise someone probably meant it.
    return verdict == "codes" or (n_values <= MAX_ORDERED_CATEGORIES and not parsed.strays)


def _has_leading_zero(cell: Value) -> bool:
    text = as_text(cell) or ""
    return text[:1] == "0" and text[1:2].isdigit()


def _verdict_of_target(tally: Tally, parsed: Parsed) -> str | None:
    """Either "amounts" or "codes", or None if the column alone has no clear effect."""
    if tally.rank_sums is None:
        return None
    position = {value: at for at, value in enumerate(sorted(set(parsed.values.values())))}
    index = [position[value] for value in parsed.values.values()]
    sizes, sums, squares = (
        np.bincount(index, [own[cell] for cell in parsed.values])
        for own in (tally.counts, *tally.rank_sums)
    )
    means, n_steps, n_spare = sums / sizes, len(sizes) - 1, sizes.sum() - len(sizes)
    steps = np.diff(means)
    # Three estimates of the variance, which agree if the column has no effect.
    between = math.fsum(sizes * np.square(means - sums.sum() / sizes.sum())) / n_steps
    successive = math.fsum(np.square(steps) / (1 / sizes[1:] + 1 / sizes[:-1])) / n_steps
    within = max(math.fsum(squares - sums * means), 0.0) / max(n_spare, 1)
    deviation = math.sqrt(2 / n_steps + 2 / max(n_spare, 1))
    is_well_filled = n_spare >= len(sizes)  # Otherwise `within` says little.
    if between <= (within * (1 + _DEVIATIONS_FOR_AN_EFFECT * deviation) if is_well_filled else 0):
        return None
    is_smooth = successive <= between * max(0.5, 1 - _DEVIATIONS_FOR_AN_ORDER / math.sqrt(n_steps))
    return "amounts" if is_smooth or steps.min() >= 0 or steps.max() <= 0 else "codes"
