"""Every check, each in an environment of its own. `nox --list` describes them."""

import os
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2025.10.14"
nox.options.download_python = "never"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = bool(os.environ.get("CI"))

ROOT = Path(__file__).parent
PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
PYTHONS = ["3.11", "3.13"]
CUDA_PYTHON = "3.13"  # Python 3.11 gets an older NumPy, which hides a fault in numba-cuda.
GPU_BACKENDS = ["--backend=cuda", "--backend=cupy"]
MACHINE_CODE_TESTS = "tests/kernels/cuda/test_machine_code.py"
FALLBACK_TESTS = "tests/stress/test_fallback.py"
EACH_KIND_OF_WORK = [
    "tests/estimators/test_family.py",
    "tests/inspection",
    "tests/prediction",
]
TESTS_WITH_EXTRAS = [
    "tests/dask",
    "tests/estimators/test_causal_forest.py",
    "tests/estimators/test_covertype.py",
    "tests/estimators/test_dates.py",
    "tests/estimators/test_frames.py",
    "tests/estimators/test_groups.py",
    "tests/estimators/test_honest_forest.py",
    "tests/estimators/test_imputer.py",
    "tests/estimators/test_new_categories.py",
    "tests/estimators/test_ordinary_tables.py",
    "tests/estimators/test_survival_forest.py",
    "tests/export/test_runtimes.py",
    "tests/plotting",
    "tests/storage",
    f"{FALLBACK_TESTS}::test_a_dask_worker_outlives_its_gpu",
]

KERNEL_TESTS = [
    "tests/inspection/test_partial_dependence.py",
    "tests/inspection/test_permutation.py",
    "tests/inspection/test_proximity.py",
    "tests/prediction",
    "tests/training/test_categories.py",
    "tests/training/test_levels.py",
    "tests/training/test_sparse_codes.py",
]
TESTS_OF_EACH_DEPENDENCY = [
    "tests/dask/test_predicting.py",
    "tests/estimators/test_family.py",
    "tests/export/test_sklearn.py",
    "tests/kernels/test_numba_internals.py",
    "tests/plotting/test_tree.py",
    "tests/prediction",
    "tests/storage/test_versions.py",
    "tests/tables/test_features.py",
    "tests/tables/test_text.py",
]

# pyenv's shims refuse to start a version that is installed but not selected.
_PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
for _python in PYTHONS:
    for _folder in sorted(_PYENV.glob(f"versions/{_python}.*/bin")):
        os.environ["PATH"] = f"{_folder}{os.pathsep}{os.environ['PATH']}"

FIRST_USE = """
import time
began = time.perf_counter()

from importlib.resources import files
from sklearn.datasets import load_breast_cancer
from gpuforest import RandomForestClassifier

X, y = load_breast_cancer(return_X_y=True)
model = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
assert model.score(X, y) > model.oob_score_ > 0.9
assert files("gpuforest").joinpath("py.typed").is_file()
print(f"First import, fit and predict: {time.perf_counter() - began:.1f} s")
"""


def group(name):
    return nox.project.dependency_groups(PYPROJECT, name)


@nox.session(python=PYTHONS)
def tests(session):
    """Run the tests on the cpu kernels, and on the portable ones in NumPy and array-api-strict."""
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session(python=PYTHONS[0], venv_backend="uv")
def oldest(session):
    """Test the oldest Python, with the oldest version of each dependency that is allowed."""
    session.install("--resolution=lowest-direct", "-e", ".[dask,export,plot]")
    session.install("polars", "pytest")
    session.run("pytest", "-k", "not strict", *TESTS_OF_EACH_DEPENDENCY, *session.posargs)


@nox.session(python=PYTHONS[-1])
@nox.parametrize(
    "setting",
    [
        nox.param({"NUMBA_CPU_NAME": "generic"}, id="generic"),
        nox.param({"NUMBA_BOUNDSCHECK": "1"}, id="bounds"),
    ],
)
def kernels(session, setting):
    """Test the cpu kernels compiled for a processor without AVX, and with bounds checks."""
    session.install("-e", ".", "pytest")
    session.run("pytest", "--backend=cpu", *KERNEL_TESTS, *session.posargs, env=setting)


@nox.session(python=PYTHONS[0], venv_backend="venv")
def other_arrays(session):
    """Test PyTorch and JAX input. pip's own settings may point it to PyTorch's CPU builds."""
    session.install("--no-compile", "-e", ".", "pytest", *group("arrays"))
    session.run("python", "-c", "import jax, torch")  # The tests would skip without them.
    session.run("pytest", "tests/tables/test_other_arrays.py", *session.posargs)


def pytest_on_stub(session, *arguments, driver=()):
    """Run pytest on the stub driver, which needs gcc and no GPU."""
    stub = ("python", "-m", "tests.stub_driver", *driver, "--")
    session.run(*stub, "python", "-m", "pytest", *arguments, *session.posargs)


@nox.session(python=CUDA_PYTHON)
def stub_gpus(session):
    """From the documented install, test on the stub driver: two GPUs, a small one, and one."""
    session.install("-e", ".[cuda13]", "pytest")
    on_two = [
        *EACH_KIND_OF_WORK,
        "tests/arrays/test_gpu_memory.py::test_memory_on_a_second_gpu_is_used_where_it_is",
        f"{FALLBACK_TESTS}::test_only_the_gpu_that_was_asked_for_is_probed",
    ]
    pytest_on_stub(session, *GPU_BACKENDS, "--gpu=1", *on_two, driver=["--gpus=2"])
    pytest_on_stub(session, *GPU_BACKENDS, *EACH_KIND_OF_WORK, driver=["--memory=64e6"])
    pytest_on_stub(session, *GPU_BACKENDS, f"--ignore={MACHINE_CODE_TESTS}")


@nox.session(python=CUDA_PYTHON)
def stub_extras(session):
    """Run the GPU tests that need other packages on the stub driver: Dask, covertype, frames."""
    session.install("-e", ".[cuda13,test]")
    pytest_on_stub(session, *GPU_BACKENDS, *TESTS_WITH_EXTRAS)


@nox.session(python=CUDA_PYTHON)
def cuda_compile(session):
    """Compile every kernel for sm_75 to sm_120, and look for spills and fused multiply-adds."""
    session.install("-e", ".[cuda13]", "pytest")
    pytest_on_stub(session, "--backend=cuda", MACHINE_CODE_TESTS)


@nox.session(default=False)
def gpu(session):
    """Run the tests on a real GPU, or fail. For a CUDA 12 driver, set GPUFOREST_EXTRA=cuda12."""
    session.install("-e", f".[test,{os.environ.get('GPUFOREST_EXTRA', 'cuda13')}]")
    session.run("pytest", *GPU_BACKENDS, *session.posargs)


@nox.session
def lint(session):
    """Check the style, the formatting and the layers."""
    session.install(*group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session):
    """Check the type hints."""
    session.install("-e", ".", *group("types"))
    session.run("mypy")


@nox.session
def docs(session):
    """Run the manual's code, and build it into build/docs. `-- --draw` redraws its pictures."""
    session.install("-e", ".[test]", *group("docs"))
    session.run("python", "docs/run_code.py", *sorted(ROOT.glob("docs/*.md")), *session.posargs)
    session.run("sphinx-build", "--fail-on-warning", "--fresh-env", "--quiet", "docs", "build/docs")


@nox.session
def examples(session):
    """Run every example, with no window. `-- --draw` redraws their pictures."""
    session.install("-e", ".[dask,plot]")
    session.run("python", "docs/run_code.py", *sorted(ROOT.glob("examples/*.py")), *session.posargs)


@nox.session
def package(session):
    """Install from a wheel and from the last commit, and use each outside the checkout."""
    session.install("build", "pip")
    with tempfile.TemporaryDirectory() as folder:
        session.run("python", "-m", "build", "--outdir", folder, silent=True)
        (wheel,) = Path(folder).glob("*.whl")
        session.install(str(wheel))  # Brings the dependencies.
        with session.chdir(folder):
            for source in (str(wheel), f"git+{ROOT.as_uri()}"):
                reinstall = ("install", "--force-reinstall", "--no-deps", source)
                session.run("python", "-m", "pip", *reinstall, silent=True)
                Path("first_use.py").write_text(FIRST_USE)
                cold_cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
                session.run("python", "-I", "first_use.py", env=cold_cache)


@nox.session(default=False)
def benchmarks(session):
    """Time gpuforest beside its peers. Arguments after `--` go to the benchmark."""
    session.install("-e", ".[test]", *group("peers"))
    session.run("python", "-m", "gpuforest.benchmarks", *session.posargs)


@nox.session(python=PYTHONS[-1])
def other_tools(session):
    """Give fitted models to shap, dtreeviz, eli5, MLflow and skops."""
    session.install("-e", ".[test]", *group("tools"))
    session.env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # The tests would skip a tool that cannot be imported.
    session.run("python", "-c", "import dtreeviz, mlflow, shap, skops")
    session.run("pytest", "tests/other_tools", *session.posargs)
    session.install("scikit-learn<1.10")  # eli5 0.16 cannot be imported with a later one.
    session.run("python", "-c", "import eli5")
    session.run("pytest", "tests/other_tools/test_eli5.py", *session.posargs)


@nox.session(python=PYTHONS[-1])
def sklearn_suite(session):
    """Run scikit-learn's own tests of its forests, with gpuforest's classes swapped in."""
    # The known failures are those of this release's tests. It does not run on Python 3.11.
    session.install("-e", ".[test]", "polars", "scikit-learn==1.10.*")
    session.run("python", "-m", "tests.sklearn_suite", *session.posargs)
