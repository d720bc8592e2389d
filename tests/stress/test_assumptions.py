"""What the code takes for granted about other libraries, where no other test would notice."""

import ast
import inspect
from pathlib import Path

import pytest

import gpuforest
from gpuforest._tables.opening import open_table


def array_calls():
    """Each call of `xp.name(...)` in the package."""
    for file in Path(gpuforest.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            if is_method and ast.unparse(node.func.value).rpartition(".")[2] == "xp":
                yield f"{file.name}:{node.lineno}", node


def test_cupy_has_each_array_function_with_the_arguments_used():
    """CuPy imports with no GPU."""
    cupy = pytest.importorskip("cupy")
    xp, refused = pytest.importorskip("array_api_compat.cupy"), []
    for where, call in array_calls():
        function = getattr(xp, call.func.attr)
        if inspect.isfunction(function):
            try:
                inspect.signature(function).bind(*call.args, **{k.arg: 0 for k in call.keywords})
            except TypeError as error:
                refused.append(f"{where}: {error}")
        elif isinstance(function, cupy.ufunc):
            assert (len(call.args), call.keywords) == (function.nin, []), where
    assert refused == []


def test_cupys_errors_and_memory_pool():
    cupy = pytest.importorskip("cupy")
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert {"free_bytes", "used_bytes", "get_limit"} <= {*dir(cupy.get_default_memory_pool())}
    assert {"mem_info", "id", "__enter__"} <= {*dir(cupy.cuda.Device)}
    assert all(hasattr(getattr(cupy, how), "at") for how in ("add", "minimum", "maximum"))


def test_narwhals_knows_cudf_and_tells_lazy_frames():
    import narwhals.stable.v2 as narwhals

    assert narwhals.Implementation.CUDF.is_cudf()
    frame = pytest.importorskip("polars").DataFrame({"a": [1.0, 2.0]})
    assert open_table(frame).names == ("a",)
    with pytest.raises(TypeError, match="lazy"):
        open_table(frame.lazy())
