import json

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import rankdata

from gpuforest.benchmarks.tables import BUNDLED, GENERATED, load_table, real_table_names


@pytest.mark.parametrize("name", sorted({*GENERATED, *BUNDLED} - {"text"}))
def test_built_in_tables_are_repeatable_float32(name):
    table = load_table(name, scale=0.01)
    assert table.X.dtype == np.float32
    assert table.X.flags.c_contiguous
    assert table.is_classification == (table.y.dtype == np.int32) == (name != "regression")
    np.testing.assert_array_equal(table.X, load_table(name, scale=0.01).X)


def test_text_is_sparse_with_about_a_hundred_words_a_row():
    table = load_table("text", scale=0.01)
    assert (table.X.format, table.X.dtype, table.X.shape) == ("csr", np.float32, (200, 100_000))
    assert table.X.nnz / 200 == pytest.approx(100, rel=0.1)
    np.testing.assert_allclose(sparse.linalg.norm(table.X, axis=1), 1, rtol=1e-5)
    assert len(np.unique(table.y)) == 8


def test_strings_sort_as_their_codes():
    assert load_table("strings", scale=0.01).frame is None
    table = load_table("strings", scale=0.01, raw=True)
    assert table.frame.select_dtypes("number").shape == (1000, 10)
    np.testing.assert_array_equal(table.frame.rank(), rankdata(table.X, axis=0))


def test_scale_multiplies_rows():
    assert load_table("tall", scale=0.01).X.shape == (2000, 28)


def test_no_real_tables_without_the_folder(monkeypatch):
    monkeypatch.delenv("GPUFOREST_DATA", raising=False)
    assert real_table_names() == []
    with pytest.raises(ValueError, match="No table is called 'spam'"):
        load_table("spam")


def test_real_columns_become_ordinal_codes(monkeypatch, tmp_path):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    columns = {
        "text": ["b", None, "a"],
        "category": pd.Categorical(["low", "high", None], categories=["low", "high"]),
        "date": pd.to_datetime(["2020-02-01", "2020-01-01", None]),
        "count": pd.array([None, 7, 5], dtype="Int64"),
        "flag": [0, 1, 0],
        "label": ["yes", "no", "yes"],
    }
    pd.concat([pd.DataFrame(columns)] * 20).to_parquet(tmp_path / "mixed.parquet", index=False)
    entry = {"task": "classification", "target": "label", "non_feature_columns": ["flag"]}
    catalog = [entry | {"name": "mixed.parquet", "rows": 60}, entry | {"name": "a.csv", "rows": 3}]
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))
    monkeypatch.setenv("GPUFOREST_DATA", str(tmp_path))

    assert real_table_names() == ["mixed"]
    table = load_table("mixed")
    nan = np.nan
    np.testing.assert_array_equal(table.X[:3], [[1, 0, 1, nan], [nan, 1, 0, 7], [0, nan, nan, 5]])
    np.testing.assert_array_equal(table.y[:3], [1, 0, 1])
    assert table.frame is None
    loaded = pd.read_parquet(tmp_path / "mixed.parquet").iloc[:, :4]
    pd.testing.assert_frame_equal(load_table("mixed", raw=True).frame, loaded)
