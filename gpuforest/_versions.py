"""What a bug report needs to know of a machine, and why a GPU is not used."""

import platform
import re
from importlib import metadata

import joblib

from gpuforest._arrays import gpu
from gpuforest._arrays.threads import thread_count

_PACKAGES = re.compile(
    r"array-api-compat|joblib|llvmlite|narwhals|numba|numpy|safetensors|scikit-learn|scipy|tqdm"
    r"|platformdirs|threadpoolctl|tzdata"
    r"|(cupy|cudf)(-cu\w+)?|numba-cuda|cuda-(bindings|core|toolkit)|nvidia-(cuda-|nvjitlink|nvvm).*"
    r"|jax|pandas|polars|pyarrow|torch|dask|dask-cuda|distributed|matplotlib|onnx|treelite"
)


def show_versions() -> None:
    """Print the system, the GPUs and the installed libraries that gpuforest can use.

    Where a GPU or its compiler does not work, the report says why, and what to install.
    """
    from gpuforest import __version__

    system = [
        ("gpuforest", __version__),
        ("Python", platform.python_version()),
        ("Platform", platform.platform()),
        ("Threads", f"{thread_count(None)} by default, of {joblib.cpu_count()}"),
    ]
    sections = {"System": system, "GPU": _gpus(), "Packages": installed(_PACKAGES)}
    for title, facts in sections.items():
        print(title)
        for name, value in facts:
            print(f"  {name + ':':<18} {value}")


def _gpus() -> list[tuple[str, str]]:
    problems = [gpu.problem(index) for index in range(gpu.count())] or [gpu.problem()]
    if all(problems):
        return [("Status", f"Only the CPU will be used. {problems[0]}")]
    runtime, problem = gpu.cuda().runtime, gpu.compiler_problem()
    facts = [
        ("Status", f"Only the slower, portable kernels work. {problem}" if problem else "Ready"),
        ("CUDA driver", _cuda_version(runtime.driverGetVersion())),
        ("CUDA runtime", _cuda_version(runtime.runtimeGetVersion())),
    ]
    for index, own_problem in enumerate(problems):
        facts.append((f"cuda:{index}", own_problem or gpu.describe(index)))
    return facts


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def installed(names: re.Pattern[str]) -> list[tuple[str, str]]:
    """The versions of the matching packages. Metadata also lists one that fails to import."""
    found = {
        (name, package.version)
        for package in metadata.distributions()
        if names.fullmatch(name := (package.name or "").lower().replace("_", "-"))
    }
    return sorted(found)
