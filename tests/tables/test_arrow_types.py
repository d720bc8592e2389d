"""What Arrow and Polars do that other libraries do not."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from numpy import nan

from gpuforest import DecisionTreeClassifier
from tests.tables.reading import assert_same, encode, learn

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
X = np.arange(4.0)[:, None]
PANDAS_TYPES = pd.DataFrame(
    {
        "month": pd.PeriodIndex(["2023-01", "2023-02", None], freq="M"),
        "span": pd.arrays.IntervalArray.from_tuples([(2, 3), None, (0, 1)]),
        "band": pd.cut([15, 3, nan], [2, 10, 20]),
    }
)
PANDAS_MATRIX = [[0, 1, 1], [31, nan, 0], [nan, 0, nan]]


def dictionary(*chunks, nulls):
    return pa.chunked_array([pa.array(c).dictionary_encode(null_encoding=nulls) for c in chunks])


@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_chunked_dictionaries_with_nulls(nulls):
    table = pa.table({"c": dictionary(["b", None], ["b", None], [None, "a", "b"], nulls=nulls)})
    assert_same(learn(table)[1], [1, nan, 1, nan, nan, 0, 1])


@pytest.mark.parametrize("nulls", ["mask", "encode"])
@pytest.mark.parametrize("cells", [["a", "b", None, "a"], [1, 2, None, 1]])
def test_a_null_label_is_refused(cells, nulls):
    column = dictionary(cells, nulls=nulls)
    table, two = pa.table({"y": column}), pa.table({"y": column, "z": [1, 2, 1, 2]})
    for y in (column, column.chunk(0), table, table.to_batches()[0], two, pl.from_arrow(two)):
        with pytest.raises(ValueError, match="missing label"):
            DecisionTreeClassifier().fit(X, y)


def test_a_table_of_labels_keeps_each_columns_values():
    y = pa.table({"y": dictionary(["a", "b"], ["b", "c"], nulls="mask"), "z": [1, 2, 1, 2]})
    predicted = DecisionTreeClassifier().fit(X, y).predict(X)
    assert predicted.tolist() == [["a", 1], ["b", 2], ["b", 1], ["c", 2]]


def test_pandas_periods_and_intervals_in_arrow():
    schema, table = learn(PANDAS_TYPES)[0], pa.table(PANDAS_TYPES)
    for other in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
        np.testing.assert_equal(learn(other)[0].to_record(), schema.to_record())
        assert_same(encode(schema, other), PANDAS_MATRIX)


@pytest.mark.skipif(not hasattr(pl, "Extension"), reason="This Polars drops extension types.")
def test_pandas_periods_and_intervals_in_polars():
    schema, _ = learn(PANDAS_TYPES)
    assert_same(encode(schema, pl.from_arrow(pa.table(PANDAS_TYPES))), PANDAS_MATRIX)


def test_pandas_types_in_a_process_that_has_not_registered_them(tmp_path):
    table = pa.table(PANDAS_TYPES)
    with pa.ipc.new_file(tmp_path / "table", table.schema) as file:
        file.write(table)
    program = (
        "import sys, pyarrow; from tests.tables.reading import learn;"
        "print(learn(pyarrow.ipc.open_file(sys.argv[1]).read_all())[1].tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "table"], text=True
    )
    assert printed.strip() == str(np.array(PANDAS_MATRIX).tolist())


def test_polars_names_are_not_patterns():
    columns = {"^x$": ["b", "a"], "x": [1, 2], "*": [3.5, None], "^.*$": [Decimal(2), None]}
    schema, matrix = learn(pl.DataFrame(columns))
    assert schema.names == tuple(columns)
    assert_same(matrix, [[1, 1, 3.5, 2], [0, 2, nan, nan]])
    labels = pl.DataFrame(
        {"^y$": ["b", "a"], "^z$": ["c", "d"]}, {"^y$": pl.Categorical, "^z$": pl.String}
    )
    for y in (labels, labels.to_series()):
        model = DecisionTreeClassifier().fit(pl.DataFrame(columns), y)
        assert model.score(pl.DataFrame(columns), y) == 1
