"""A disk cache of compiled kernels that notices an edit to any file they were built from."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import platformdirs

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (gpuforest[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class CompilerError(Exception):
    """numba could not compile a CPU kernel."""

    latest: ClassVar[str | None] = None
    """What went wrong, if this has been raised in this process."""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest(value: object) -> str:
    """A short name for a value, which is the same in every process."""
    return _digest(repr(value).encode())[:32]


@functools.cache
def _read(file: Path) -> tuple[str, set[Path]]:
    """A file's digest, and the files of this package that it imports names from."""
    source = file.read_text(encoding="utf-8")
    imported = set()
    for module, names in _IMPORT.findall(source):
        stem = _ROOT.joinpath(*module.split("."))
        for name in re.findall(r"\w+", names):
            files = stem / f"{name}.py", stem / name / "__init__.py", stem / "__init__.py"
            imported.add(next(filter(Path.is_file, files), stem.with_suffix(".py")))
    return _digest(source.encode()), imported


@functools.cache
def _sources_digest(first: Path) -> str:
    files, unread = set(), {first}
    while unread:
        files |= unread
        unread = {imported for file in unread for imported in _read(file)[1]} - files
    return _digest("".join(_read(file)[0] for file in sorted(files)).encode())


def cuda_sources_digest() -> str:
    """A digest that changes whenever an upgrade or an edit makes the CUDA kernels compile again."""
    return _sources_digest(Path(__file__).parent / "cuda" / "__init__.py")


@functools.cache
def _folders() -> tuple[list[Path], Path | None]:
    """The folders to read, in order, and the first of them that can be written, if any."""
    name = f"gpuforest-{_digest(os.fsencode(_ROOT))[:16]}"
    folders = [Path(__file__).parent / "__pycache__", platformdirs.user_cache_path(name, False)]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        folders.insert(0, Path(chosen, name).absolute())
    for index, folder in enumerate(folders):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folders[: index + 1], folder
    return folders, None


def cache_folder() -> Path | None:
    return _folders()[1]


def has_entry(name: str) -> bool:
    """Whether some kernel whose name starts like this is on disk, even if it is stale."""
    for folder in _folders()[0]:
        with contextlib.suppress(OSError):
            if any(folder.glob(f"{name}*.kernel")):
                return True
    return False


class SpentTime:
    """A sum of seconds. With a name it is kept beside the kernels, and adds up over processes.

    It starts again from zero when the `stamp` changes.
    """

    def __init__(self, name: str | None = None, stamp: str = "") -> None:
        folder = cache_folder() if name else None
        self._file = folder and folder / f"{name}.{sys.implementation.cache_tag}.txt"
        self._prefix, self._seconds = f"{stamp}: ", 0.0

    @property
    def seconds(self) -> float:
        if file := self._file:
            with contextlib.suppress(OSError, ValueError):  # It is missing, damaged or stale.
                if (seconds := float(file.read_text().removeprefix(self._prefix))) >= 0.0:
                    self._seconds = seconds
        return self._seconds

    def add(self, seconds: float) -> None:
        self._seconds = self.seconds + seconds
        if file := self._file:
            try:
                file.write_text(f"{self._prefix}{self._seconds}")
            except OSError:  # This process counts alone from now on.
                self._file = None


class Entry:
    """The file for one compilation of a function, where `key` names the types and the compiler.

    The file starts with a checksum that covers the sources too, so a stale or damaged one misses.
    """

    def __init__(self, function: Callable[..., Any], key: object) -> None:
        key = function.__module__, sys.implementation.cache_tag, key
        self._name = f"{function.__name__}-{digest(key)}.kernel"
        self._stamp = (self._name + _sources_digest(Path(function.__code__.co_filename))).encode()

    def load(self) -> Any:
        for folder in _folders()[0]:
            with contextlib.suppress(OSError):
                checksum, _, content = (folder / self._name).read_bytes().partition(b"\n")
                if checksum == _digest(self._stamp + content).encode():
                    return pickle.loads(content)
        return None

    def save(self, state: Any) -> None:
        if folder := cache_folder():
            content, partial = pickle.dumps(state), folder / f"{uuid.uuid4().hex}.partial"
            with contextlib.suppress(OSError):  # A full disk is no reason to fail a fit.
                try:
                    partial.write_bytes(_digest(self._stamp + content).encode() + b"\n" + content)
                    partial.replace(folder / self._name)
                finally:
                    partial.unlink(missing_ok=True)
