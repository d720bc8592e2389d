"""A disk cache of compiled kernels that notices an edit to any file they were built from."""

import contextlib
import functools
import gc
import hashlib
import logging
import os
import re
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

if hasattr(os, "register_at_fork"):  # Or a child could wait for ever on its parent's compiling.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (gpuforest[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _read(file: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files of this package that it imports names from."""
    source = file.read_text(encoding="utf-8")
    imported = set()
    for module, names in _IMPORT.findall(source):
        stem = _ROOT.joinpath(*module.split("."))
        for name in re.findall(r"\w+", names):
            homes = stem / f"{name}.py", stem / name / "__init__.py", stem / "__init__.py"
            imported.add(next(filter(Path.is_file, homes), stem.with_suffix(".py")))
    return hashlib.sha256(source.encode()).digest(), imported


@functools.cache
def _sources_digest(first: Path) -> str:
    files, unread = set(), {first}
    while unread:
        files |= unread
        unread = {imported for file in unread for imported in _read(file)[1]} - files
    return hashlib.sha256(b"".join(_read(file)[0] for file in sorted(files))).hexdigest()


def cuda_sources_digest() -> str:
    """It changes whenever an upgrade or an edit makes the CUDA kernels compile again."""
    return _sources_digest(Path(__file__).parent / "cuda" / "__init__.py")


@functools.cache
def cache_folder() -> Path | None:
    """A folder among numba's caches of this package, or None if none can be written."""
    try:
        return Path(FunctionCache(cache_on_disk).cache_path)
    except RuntimeError:
        return None


@functools.cache
def _explain_the_wait() -> None:
    logging.getLogger("gpuforest").warning(
        "gpuforest is compiling its kernels for this machine and this kind of data, which takes "
        "some seconds. They are kept on disk if it is writable, so that later runs do not wait."
    )


class _CheckedFiles:
    """numba's files for one function, where a damaged or mixed-up entry is a miss.

    numba numbers its entries without a lock, and lists each before writing it. So processes that
    compile at once can leave one signature's code, or stale code, under the name of another.
    """

    def __init__(self, files: Any, digest: str) -> None:
        self._files, self._digest = files, digest
        files._source_stamp = digest
        self.flush = files.flush

    def save(self, key: Any, code: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk is no reason to fail a fit.
            self._files.save(key, (self._digest, key, code))

    def load(self, key: Any) -> Any:
        try:
            entry = self._files.load(key)
        except Exception:  # Unpickling a damaged file may raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None
        return entry[2] if entry and entry[:2] == (self._digest, key) else None


def cache_on_disk(dispatcher: Any) -> Any:
    """Turn on a numba function's cache. numba itself watches only the function's own file."""
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
        file = Path(dispatcher.py_func.__code__.co_filename)
        dispatcher._cache._cache_file = _CheckedFiles(
            dispatcher._cache._cache_file, _sources_digest(file)
        )
    load, build = dispatcher._cache.load_overload, dispatcher.compile

    def load_or_explain(*arguments: Any) -> Any:
        if (found := load(*arguments)) is None:
            _explain_the_wait()
        return found

    def build_without_collecting(signature: Any) -> Any:
        """The compiler makes so many objects that seeking cycles takes a seventh of its time."""
        if not gc.isenabled():
            return build(signature)
        gc.disable()
        try:
            return build(signature)
        finally:
            gc.enable()

    dispatcher._cache.load_overload, dispatcher.compile = load_or_explain, build_without_collecting
    return dispatcher
