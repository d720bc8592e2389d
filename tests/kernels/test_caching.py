import shutil
import subprocess
import sys
from pathlib import Path

import gpuforest
from gpuforest._kernels import caching

KERNEL = """
from gpuforest._kernels.cpu.compiler import kernel
from gpuforest._rules.draws import max_columns_searched

@kernel
def apply_rule(value):
    return max_columns_searched(value)

print(apply_rule(1))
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
        return f"{done.stdout.strip()} {'compiled' if 'is compiling' in done.stderr else 'read'}"

    assert [run(), run()] == ["8 compiled", "8 read"]
    (package / "_kernels" / "slices.py").write_text("# Not among the kernel's imports.")
    assert run() == "8 read"
    with (package / "_rules" / "draws.py").open("a") as rules:
        rules.write("\n\n@rule\ndef max_columns_searched(max_features):\n    return 11\n")
    assert run() == "11 compiled"


def test_a_mixed_up_or_damaged_entry_is_a_miss_and_is_replaced(monkeypatch, tmp_path):
    monkeypatch.setattr(caching, "_folders", lambda: ([tmp_path], tmp_path))
    floats, integers = (caching.Entry(caching.cache_folder, key) for key in ("floats", "integers"))
    floats.save("code for floats")
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    integers.save("code for integers")
    (other,) = set(tmp_path.iterdir()) - {file}
    for damaged in (b"", whole[:-9], whole.replace(b"floats", b"flaots"), other.read_bytes()):
        file.write_bytes(damaged)
        assert [floats.load(), integers.load()] == [None, "code for integers"]
        floats.save("new code")
        assert floats.load() == "new code"


def test_a_cache_that_cannot_be_written_is_still_read(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise PermissionError  # File modes would not stop root.

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching, "_folders", caching._folders.__wrapped__)
    entry = caching.Entry(caching.cache_folder, "key")
    entry.save("code")
    monkeypatch.setattr(Path, "write_bytes", refuse)  # It turns read-only while in use.
    entry.save("new code")
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # A later process finds it so.
    assert caching.cache_folder() is None
    assert caching.has_entry("cache_folder")
    assert entry.load() == "code"
    assert len([file for file in tmp_path.rglob("*") if file.is_file()]) == 1
