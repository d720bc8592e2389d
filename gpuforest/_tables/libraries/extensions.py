"""pandas' periods and intervals, which Arrow and Polars store as bare integers and structs."""

import json
from typing import Any

NAMES = ("pandas.period", "pandas.interval")


def restored(name: str, metadata: str | bytes, stored: list[Any]) -> list[Any]:
    """The cells of an Arrow extension type, one of `NAMES`, from those of its storage."""
    import pandas as pd

    details = json.loads(metadata)
    if name == "pandas.period":
        periods = {n: pd.Period(ordinal=n, freq=details["freq"]) for n in set(stored) - {None}}
        return list(map(periods.get, stored))
    ends = (pd.Series([cell and cell[end] for cell in stored]) for end in ("left", "right"))
    return list(pd.arrays.IntervalArray.from_arrays(*ends, details["closed"]))
