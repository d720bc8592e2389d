"""Tables as people really load them give the same forest and the same messages on a cluster."""

import datetime as dt
import time
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuforest.dask
from tests.backends import CPU
from tests.dask.clusters import assert_same_fit, check_against_one_machine, cut, of_partitions
from tests.tables.dated import calendar_names, rides

RNG = np.random.default_rng(0)
LINE = pd.DataFrame({"key": np.arange(200), "x": RNG.random(200)}).assign(y=lambda own: own["x"])


def test_text_is_read_as_on_one_machine(client):
    age, shop = RNG.integers(0, 40, (2, 600))
    X = pd.DataFrame({"age": age, "shop": shop, "price": RNG.random(600).round(3)}).astype(str)
    X["day"] = (np.datetime64("2020-01-01") + age).astype(str)
    X["depth"] = RNG.random(600).astype("f4")
    X.loc[0, ["price", "day"]] = "unit"
    y, weights = age / 10 + RNG.normal(size=40)[shop], np.arange(1, 601) % 7
    with pytest.warns(UserWarning, match="missing: 'unit'") as caught:
        model = check_against_one_machine(
            client, CPU.regressor(2), (X, y, weights), (cut(X, 1, 250), y, weights)
        )
    assert len(caught) == 4  # Each of the two fits names two columns.
    assert model.is_categorical_.tolist() == [False, True, False, False, False]


def test_partitions_that_found_their_own_types(client):
    code = RNG.integers(0, 9, 300)
    parts = [pd.DataFrame({"code": code[:200]}), pd.DataFrame({"code": code[200:].astype(str)})]
    X, y = pd.concat(parts), code * 5 % 9
    model = check_against_one_machine(client, CPU.regressor(2), (X, y), (of_partitions(parts), y))
    assert model._schema.columns[0].categories == tuple("012345678")


def test_columns_that_dask_turns_into_text(client):
    X = pd.DataFrame(
        {
            "flag": [True, False, None] * 9,
            "day": [dt.date(2020, 1, 5), None, dt.date(2021, 1, 1)] * 9,
        }
    )
    lazy, y = dd.from_pandas(X, npartitions=2), np.arange(27) % 3
    assert lazy["flag"].compute()[0] == "True"
    model = check_against_one_machine(client, CPU.regressor(2), (X, y), (lazy, y))
    predicted = client.compute(gpuforest.dask.predict(model, lazy)).result()
    np.testing.assert_array_equal(predicted, model.predict(X))


def test_a_float32_array_and_a_dict_of_dicts(client):
    for X in (LINE.to_numpy("f4"), LINE.to_dict()):
        check_against_one_machine(client, CPU.regressor(2), (X, LINE["y"]))


def test_a_warm_start_extends_the_schema_as_on_one_machine(client):
    first, y = LINE.assign(key="a", x=np.nan), LINE["y"]
    second = LINE.assign(key=["b", "a"] * 100).iloc[:, ::-1]
    ours = CPU.regressor(1, warm_start=True)
    theirs = clone(ours).fit(first, y).set_params(n_estimators=3).fit(second, y)
    gpuforest.dask.fit(ours, cut(first, 70), y, client=client).set_params(n_estimators=3)
    assert_same_fit(gpuforest.dask.fit(ours, cut(second, 90), y, client=client), theirs)
    assert ours._schema.columns[0].categories == ("a", "b")
    assert ours._schema.columns[1].is_plain


def test_an_index_in_another_order_is_named(client):
    X, y = LINE[["x"]], LINE["y"]
    gpuforest.dask.fit(CPU.regressor(1), cut(X, 50), cut(y, 120, 130), client=client)
    for pair in ((cut(X, 50), cut(y[::-1], 120)), (cut(X, 50), y[::-1]), (X, y[::-1])):
        with pytest.warns(UserWarning, match="same index as X, but in another order"):
            gpuforest.dask.fit(CPU.regressor(1), *pair, client=client)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
def test_arrays_that_each_repeat_a_shuffle_are_refused(client, method):
    lazy = dd.from_pandas(LINE, npartitions=3)
    merged = lazy[["key", "x"]].merge(lazy[["key", "y"]], shuffle_method=method, broadcast=False)
    for X, y in ((merged[["x"]].values, merged["y"].values), (merged[["x"]], merged["y"].values)):
        with pytest.raises(ValueError, match="rows may come in different orders"):
            gpuforest.dask.fit(CPU.regressor(1), X, y, client=client)


def test_arrays_that_each_repeat_a_function_get_a_warning(client):
    lazy = dd.from_pandas(LINE, npartitions=3).map_partitions(lambda part: part.sample(frac=1))
    with pytest.warns(UserWarning, match="compute the step 'lambda' again.*same order"):
        gpuforest.dask.fit(CPU.regressor(1), lazy[["x"]].values, lazy["y"].values, client=client)


def test_what_those_messages_advise_is_right_and_silent(client, tmp_path):
    lazy = dd.from_pandas(LINE, npartitions=3)
    merged = lazy[["key", "x"]].merge(lazy[["key", "y"]], shuffle_method="tasks", broadcast=False)
    mixed = merged.map_partitions(lambda part: part.sample(frac=1))
    LINE.to_csv(tmp_path / "line.csv")
    LINE.to_parquet(tmp_path / "line.parquet")
    files = dd.read_csv(tmp_path / "line.csv"), dd.read_parquet(tmp_path / "line.parquet")
    plain = [client.persist(mixed), lazy[lazy["key"] > 5].dropna(), *files]
    for X, y in [(mixed[["x"]], mixed["y"])] + [(f[["x"]].values, f["y"].values) for f in plain]:
        model = gpuforest.dask.fit(CPU.regressor(2), X, y, client=client)
        assert (
            model.score(LINE[["x"]] if hasattr(X, "loc") else LINE[["x"]].to_numpy(), LINE["y"])
            > 0.99
        )


def test_a_partitions_warning_is_sent_to_the_client(client):
    model = CPU.regressor(1).fit(LINE[["x"]], LINE["y"])
    lazy = cut(pd.DataFrame({"x": ["0.5", "?"]}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        client.compute(gpuforest.dask.predict(model, lazy)).result()
        deadline = time.monotonic() + 30
        while len(caught) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
    # One is the worker's own, since it runs in this process.
    assert [str(each.message)[:24] for each in caught] == ["Column 'x' holds numbers"] * 2


@pytest.mark.parametrize(
    "model", [CPU.regressor(3), gpuforest.IsolationForest(n_estimators=5, random_state=0)]
)
def test_new_categories_and_missing_values(client, model):
    rng = np.random.default_rng(1)
    names = np.array([None, *(f"port {n}" for n in range(40))])
    X = pd.DataFrame({"port": names[rng.integers(-9, 41, 600).clip(0)], "x": rng.random(600)})
    y, weights = 100.0 * X["port"].isna().to_numpy() + rng.random(600), X["port"] != "port 7"
    local = X, y, weights.to_numpy(float)
    model = check_against_one_machine(client, model, local, (cut(X, 100, 350), *local[1:]))
    rows = pd.DataFrame({"port": ["new", "port 7", None], "x": 0.5})
    run = getattr(gpuforest.dask, "score_samples" if hasattr(model, "offset_") else "predict")
    new, weightless, missing = run(model, cut(rows, 1)).compute().tolist()
    assert new == weightless < missing


@pytest.mark.parametrize(("n_rows", "dtype"), [(9000, None), (900, "string")])
def test_the_calendar_is_chosen_as_on_one_machine(client, n_rows, dtype):
    X, y = rides(n_rows)
    X, weights = X.astype({"time": dtype} if dtype else {}), np.arange(1, n_rows + 1) % 20
    model = check_against_one_machine(
        client, CPU.regressor(2), (X, y, weights), (cut(X, 1, 250), y, weights)
    )
    assert calendar_names(model) == ["hour of time", "weekday of time"]
    found = gpuforest.dask.predict(model, cut(X, 250))
    np.testing.assert_array_equal(client.compute(found).result(), model.predict(X))
