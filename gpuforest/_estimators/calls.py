"""What surrounds a public call: a snapshot of the model, GPU memory, and a progress bar."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from gpuforest._arrays import pool

Function = TypeVar("Function", bound=Callable[..., Any])

_TRIMMING = pool.Trimming(keep_some=True)
_SECONDS_BEFORE_PROGRESS = 5.0


def on_snapshot(function: Function) -> Function:
    """Give `function` a snapshot of its model, and free the GPU memory that it leaves unused.

    A fit in another thread then never shows it parts of two models.
    """

    @functools.wraps(function)
    def call(model: Any, *arguments: Any, **options: Any) -> Any:
        if hasattr(type(model), "_snapshot"):  # The function has its own error for other objects.
            model = model._snapshot()
        with _TRIMMING:
            return function(model, *arguments, **options)

    return cast(Function, call)


def put_methods_on_snapshots(kind: type) -> None:
    """Apply `on_snapshot` to each public method and property that a class defines, but `fit`."""
    for name, member in list(vars(kind).items()):
        if name.startswith("_") or name == "fit":
            continue
        if isinstance(member, property) and member.fget:
            setattr(kind, name, member.getter(on_snapshot(member.fget)))
        elif inspect.isfunction(member):
            setattr(kind, name, on_snapshot(member))


@contextlib.contextmanager
def progress_bar(
    total: int | None, unit: str, shown: bool | None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that is told of finished units. With None, only a long job shows a bar."""
    if shown is not None and not shown:
        yield lambda _: None
        return
    from tqdm import tqdm

    delay = 0 if shown else _SECONDS_BEFORE_PROGRESS
    with tqdm(total=total, unit=unit, delay=delay, leave=bool(shown)) as bar:
        yield bar.update
