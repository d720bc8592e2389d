"""The arguments that a causal forest takes beside its outcome."""

from typing import Any

import numpy as np

from gpuforest._arrays import Array
from gpuforest._tables.targets import on_host, read_numbers


def _read_column(name: str, values: Any, n_rows: int) -> Array:
    column = on_host(values)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.shape != (n_rows,):
        raise ValueError(f"{name} has the shape {column.shape}, but X has {n_rows:,} rows.")
    try:
        return read_numbers(column)
    except ValueError as error:
        raise ValueError(
            f"{name} must hold a finite number or a boolean in every row, with none missing. For "
            "labels, pass a comparison, such as arm == 'treated'."
        ) from error


def read_treatment(treatment: Any, n_rows: int, kept: Any) -> tuple[Array, list[float] | None]:
    """The treatment as float64; and its two values, if the `kept` rows have only two."""
    if treatment is None:
        raise ValueError("A causal forest needs each row's treatment: pass treatment=.")
    treatment = _read_column("treatment", treatment, n_rows)
    values = np.unique(treatment[kept])
    if len(values) == 1:
        raise ValueError(
            f"treatment is constant: every row has {values[0]}, so it shows no effect."
        )
    return treatment, values.tolist() if len(values) == 2 else None


def read_propensity(
    propensity: Any, treatment: Array, two_values: list[float] | None, kept: Any
) -> Array | None:
    if propensity is None:
        return None
    given = np.full(len(treatment), on_host(propensity)) if np.ndim(propensity) == 0 else propensity
    propensity = _read_column("propensity", given, len(treatment))
    least, greatest = propensity[kept].min(), propensity[kept].max()
    if two_values and not two_values[0] < least <= greatest < two_values[1]:
        raise ValueError(
            f"propensity must lie strictly between {two_values[0]:g} and {two_values[1]:g}, but "
            f"ranges from {least:g} to {greatest:g}. A row whose treatment was certain has no "
            "effect to estimate, so leave such rows out."
        )
    if np.ptp((treatment - propensity)[kept]) == 0:
        raise ValueError("propensity determines the treatment, so no effect can be estimated.")
    return propensity


def read_subset(subset: Any, n_rows: int) -> Array:
    mask = np.ones(n_rows, bool) if subset is None else on_host(subset)
    if mask.dtype != bool or mask.shape != (n_rows,):
        raise ValueError(f"subset must hold a boolean for each of the {n_rows:,} training rows.")
    return mask
