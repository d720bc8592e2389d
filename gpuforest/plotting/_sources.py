"""What a plot is given: the result of an analysis, or the model and the analysis's arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from gpuforest._arrays import Array

T = TypeVar("T")


def result_of(source: Any, kind: type[T], analysis: Callable[..., T], **data: Any) -> T:
    """`source` if it is a result, or else the analysis of the model `source` on `data`."""
    given = [name for name, value in data.items() if value is not None]
    if isinstance(source, kind) and not given:
        return source
    if hasattr(source, "fit") and len(given) == len(data):
        return analysis(source, **data)
    raise TypeError(
        f"Pass a fitted model with {' and '.join(data)}, or only the result of "
        f"gpuforest.inspection.{analysis.__name__}. Got {type(source).__name__} "
        + (f"with {' and '.join(given)}." if given else "alone.")
    )


def chosen_output(names: Sequence[str], output: Any, sizes: Array) -> int:
    """The named output. By default the second of two, or else the one that moves most."""
    if output is None:
        return 1 if len(names) == 2 else int(np.argmax(sizes))
    if str(output) in names:
        return names.index(str(output))
    if f"output {output}" in names:
        return names.index(f"output {output}")
    raise ValueError(f"output must be one of {names}, not {output!r}.")


def quantity(name: str) -> str:
    """What an output of an analysis measures, to follow "mean" or "effect on"."""
    is_number = name in ("prediction", "path length") or name.removeprefix("output ").isdigit()
    return name if is_number and not name.isdigit() else f"probability of {name}"
