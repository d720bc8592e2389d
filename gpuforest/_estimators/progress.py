"""The progress bar that `verbose` shows."""

import contextlib
from collections.abc import Callable, Iterator

_SECONDS_BEFORE_PROGRESS = 5.0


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
