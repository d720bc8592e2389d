import shutil
import subprocess
import sys
from pathlib import Path

import gpuforest

KERNEL = """
import numba
from gpuforest._kernels.caching import cache_on_disk
from gpuforest._rules.draws import max_columns_searched

rule = numba.njit(max_columns_searched)

@cache_on_disk
@numba.njit
def kernel(value):
    return rule(value)

print(kernel(1), "read" if kernel.stats.cache_hits else "compiled")
"""


def test_the_disk_cache_notices_an_edit_to_a_rule_in_another_file(tmp_path):
    package = tmp_path / "gpuforest"
    shutil.copytree(
        Path(gpuforest.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "__init__.py").write_text("")  # Spares each process the import of scikit-learn.
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run():
        done = subprocess.run(
            [sys.executable, "kernel.py"], cwd=tmp_path, capture_output=True, text=True
        )
        assert ("is compiling" in done.stderr) == ("compiled" in done.stdout)
        return done.stdout.strip()

    assert [run(), run()] == ["8 compiled", "8 read"]
    (package / "_kernels" / "slices.py").write_text("# Not among the kernel's imports.")
    assert run() == "8 read"
    with (package / "_rules" / "draws.py").open("a") as rules:
        rules.write("\n\ndef max_columns_searched(max_features):\n    return 11\n")
    assert run() == "11 compiled"
