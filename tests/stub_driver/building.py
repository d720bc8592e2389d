"""Build libraries with gcc, and keep them on disk under a digest of all that went into them."""

import functools
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_RUNTIME = _HERE / "runtime"
CACHE = Path(os.environ.get("GPUFOREST_STUB_CACHE") or _HERE.parents[1] / "build" / "stub_driver")

_GCC = ["gcc", "-shared", "-fPIC", "-pipe", "-w", "-march=x86-64-v2", "-fno-plt"]
_GCC += ["-fno-strict-aliasing", "-fwrapv"]


def cached(kind, inputs, make):
    """The path of a file that holds the bytes that `make()` returns. Processes may race here."""
    digest = hashlib.sha256("\0".join(map(str, inputs)).encode()).hexdigest()[:32]
    path = CACHE / kind / digest
    if not path.exists():
        content = make()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        os.replace(file.name, path)
    return path


@functools.cache
def _sources(pattern):
    texts = [file.read_bytes() for file in sorted(_HERE.glob(pattern))]
    return hashlib.sha256(b"".join(texts)).hexdigest()


def _library(source, options, depends_on):
    def compile_source():
        with tempfile.NamedTemporaryFile() as output:
            command = [*_GCC, f"-I{_RUNTIME}", "-xc", "-", *options, "-o", output.name]
            subprocess.run(command, input=source, text=True, check=True)
            return Path(output.name).read_bytes()

    return cached("libraries", [source, _GCC, options, _sources(depends_on)], compile_source)


def driver_library(entry_names):
    """The path of libcuda.so.1, which also holds the runtime that kernels call."""
    lines = [f'#include "{file.name}"' for file in sorted(_RUNTIME.glob("*.c"))]
    lines += ['#include "entries.h"', *(f"ENTRY({name})" for name in entry_names)]
    options = ["-O2", "-fno-semantic-interposition", "-Wl,-soname,libcuda.so.1"]
    return _library("\n".join(lines), options, "runtime/*.[ch]")


def module_library(ptx, counted):
    """The path of the library for a PTX module, and the module's description."""

    def translate_and_compile():
        from tests.stub_driver.ptx.modules import translate

        source, description = translate(ptx, counted)
        options = ["-Og", "-ffp-contract=off", "-fno-math-errno", "-lm"]
        library = _library(source, options, "runtime/*.h")
        return json.dumps([library.name, description]).encode()

    inputs = [ptx, counted, *map(_sources, ["building.py", "ptx/*.py", "runtime/*.h"])]
    name, description = json.loads(cached("modules", inputs, translate_and_compile).read_bytes())
    return CACHE / "libraries" / name, description
