"""The grid of a partial dependence, as the kernels take it."""

from typing import NamedTuple

from gpuforest._arrays import Array


class Grid(NamedTuple):
    """Always two axes. An unused one has a single point, and a column that no split has."""

    column: tuple[int, int]
    is_sorted: tuple[bool, bool]
    """Whether every split cuts the points into a first part and the rest."""
    bounds: tuple[int, int, int]
    """Where each axis starts in `points`, and where the last one stops."""
    points: Array
    """float64"""

    @property
    def shape(self) -> tuple[int, int]:
        return self.bounds[1] - self.bounds[0], self.bounds[2] - self.bounds[1]


NO_COLUMN = -1
