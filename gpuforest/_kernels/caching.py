"""A disk cache of compiled kernels that notices an edit to any file they were built from."""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any


@functools.cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    folders = ("_rules", "_model", "_kernels")
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cache_on_disk(dispatcher: Any) -> Any:
    """Turn on a numba function's cache. numba itself watches only the function's own file."""
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
        dispatcher._cache._cache_file._source_stamp = _sources_digest()
    return dispatcher
