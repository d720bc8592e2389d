"""A column's real values along an axis: numbers, dates, durations or levels."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from gpuforest._arrays import Array
from gpuforest.export._values import show_number
from gpuforest.plotting._text import PLAIN, wrapped

_UNITS: dict[Any, str] = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}


class Scale(NamedTuple):
    name: str
    is_date: bool = False
    is_whole: bool = False
    unit: Any = None
    """NumPy's code for the unit that durations are shown in."""

    @classmethod
    def of(cls, name: str, values: Array) -> "Scale":
        if values.dtype.kind == "m":
            reach = np.abs(values[~np.isnat(values)]).max(initial=np.timedelta64(0, "D"))
            unit = next((unit for unit in _UNITS if reach >= np.timedelta64(3, unit)), "s")
            return cls(f"{name} ({_UNITS[unit]})", unit=unit)
        if values.dtype.kind == "M":
            return cls(name, is_date=True)
        numbers = values.astype(np.float64)
        return cls(name, is_whole=np.array_equal(numbers, numbers.round(), equal_nan=True))

    def positions(self, values: Array) -> Array:
        """NaN where a value is missing."""
        if self.is_date:
            return dates.date2num(values)
        return values / np.timedelta64(1, self.unit) if self.unit else values.astype(np.float64)

    def label(self, axis: Axis) -> None:
        axis.set_label_text(wrapped(self.name, 44), **PLAIN)
        if self.is_date:
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=self.is_whole))


def level_name(value: Any) -> str:
    if value is None or value != value:
        return "(missing)"
    return show_number(float(value), 6) if isinstance(value, float) else str(value)
