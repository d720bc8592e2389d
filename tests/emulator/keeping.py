"""Keep what is built from gpuforest's kernels on disk, for the next check that needs it."""

import functools
import gc
import os
from importlib.metadata import version
from pathlib import Path

from joblib import Memory

from gpuforest._kernels.caching import _sources_digest

_HERE = Path(__file__).parent
_FOLDER = Path(os.environ.get("NUMBA_CACHE_DIR") or _HERE / "__pycache__", "emulator")
_TOOLS = (
    [file.read_bytes() for file in sorted(_HERE.glob("*.py")) if not file.match("test_*")],
    [version(package) for package in ("numba", "numba-cuda", "llvmlite")],
)


@Memory(_FOLDER, compress=1, verbose=0).cache(ignore=["build"])
def _from_disk(key, build):
    return build()


def kept(function):
    """Cache a function of a kernel and its signature, until a file behind either changes."""

    @functools.cache
    @functools.wraps(function)
    def cached(kernel, *arguments):
        source = kernel.py_func
        build = functools.partial(_without_collecting, function, kernel, *arguments)
        if not source.__module__.startswith("gpuforest."):
            return build()
        sources = _sources_digest(Path(source.__code__.co_filename))
        names = function.__name__, source.__module__, source.__qualname__, repr(arguments)
        return _from_disk((names, sources, _TOOLS), build)

    return cached


def _without_collecting(function, *arguments):
    """The compiler leaves millions of objects that last, and each collection would visit them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return function(*arguments)
    finally:
        gc.collect()
        gc.freeze()
        if was_enabled:
            gc.enable()
