"""numba's private names stay in one module, and losing any of them only makes a fit slower."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuforest

PACKAGE = Path(gpuforest.__file__).parent
INTERNALS = PACKAGE / "_kernels" / "numba_internals.py"
PUBLIC = {
    *("numba.njit", "numba.typeof", "numba.types", "numba.extending", "numba.config"),
    *("numba.__version__", "llvmlite.ir", "llvmlite.__version__"),
}


def private_names(source):
    """The names that some source takes from numba, llvmlite or their objects, but should not."""
    tree, paths, names = ast.parse(source), set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            paths |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            paths |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            paths.add(f"{owner}.{node.attr}")
            is_private = re.fullmatch(r"_(?!_|replace|fields)\w+", node.attr) and owner != "self"
            if is_private or owner in ("context", "_context", "_c"):
                names.add(node.attr)
        elif isinstance(node, ast.Dict | ast.Call):
            names |= set(re.findall(r"\b_nrt\b|\bno_c\w+_wrapper\b", ast.unparse(node)))
    paths = {path for path in paths if path.startswith(("numba.", "llvmlite."))}
    if not re.search(r"import .*(numba|llvmlite)|from (numba|llvmlite)", source):
        return set()
    hidden = {path for path in paths if ".".join(path.split(".")[:2]) not in PUBLIC}
    return names | {path.rpartition(".")[2] for path in hidden}


def test_no_other_module_uses_a_private_name():
    files = {file for file in PACKAGE.rglob("*.py") if file.parent.name != "cuda"} - {INTERNALS}
    found = {file.name: private_names(file.read_text(encoding="utf-8")) for file in files}
    assert {name: own for name, own in found.items() if own} == {}


# Each child sees numba without one name: its copy of the module asks for a name that is not there.
WITHOUT_EACH_NAME = """
import os, re, sys, warnings
from importlib.machinery import SourceFileLoader
import numba, numpy as np, pytest
import gpuforest
from gpuforest._estimators.placement import PREDICTION, Placement
from gpuforest._kernels.portable import PortableKernels
from gpuforest._kernels.warm_up import Workload
from gpuforest._tables.features import learn_features
from gpuforest._tables.opening import open_table
from tests.cases import plain_table

X, y, _ = plain_table(60)
_, features = learn_features(open_table(X), "from_dtype", None, None)
def fit(kernels):
    return gpuforest.RandomForestRegressor(2, random_state=0, kernels=kernels).fit(X, y)
expected = fit("portable").predict(X)
numba.njit(lambda: 0)()  # Starts the compiler once for all the children.

def small_kernel(kernels):
    if not isinstance(kernels, PortableKernels):
        from tests.kernels.small_kernel import check
        check()
    return isinstance(kernels, PortableKernels)

def run_without(name):
    def get_code(self, module, usual=SourceFileLoader.get_code):
        if not module.endswith("numba_internals"):
            return usual(self, module)
        source = re.sub(rf"\\b{name}\\b", f"{name}_gone", self.get_source(module))
        return compile(source, self.path, "exec")
    SourceFileLoader.get_code = get_code
    os.environ["NUMBA_CACHE_DIR"] = os.path.join(sys.argv[1], name)
    with warnings.catch_warnings(record=True) as caught:
        placement = Placement("cpu", "auto", 1, features, PREDICTION, Workload("_route", 9.0))
        fell_back = placement.run(small_kernel)
    if fell_back:
        assert "slower, portable kernels" in str(caught[-1].message)
        model = fit("auto")
        assert model.kernels_ == "portable" and np.array_equal(model.predict(X), expected)
        with pytest.raises(RuntimeError, match="needs a working compiler.*numba"):
            fit("compiled")
    print(name, "portable" if fell_back else "compiled", flush=True)

for name in sys.argv[2:]:
    if not os.fork():
        run_without(name)
        os._exit(0)
    os.wait()
"""
# Methods that the module overrides, and attributes whose names do not show that they are private.
UNMARKED = {"pre_lower", "no_cpython_wrapper", "lowering_class", "define_nopython_pipeline"}
UNMARKED |= {"magic_tuple", "targetctx", "load_overload", "save_overload", "generic"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_numba_without_any_one_private_name_still_fits(tmp_path):
    names = sorted(private_names(INTERNALS.read_text(encoding="utf-8")) | UNMARKED)
    command = [sys.executable, "-c", WITHOUT_EACH_NAME, tmp_path, "nothing", *names]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    outcomes = dict(line.split() for line in done.stdout.splitlines())
    assert list(outcomes) == ["nothing", *names], done.stderr
    assert outcomes["nothing"] == "compiled"
    assert outcomes["compute_fingerprint"] == outcomes["_final_module"] == "portable"
