"""Figures that are well known for random forests on real tables."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from gpuforest.benchmarks.tables import load_table
from tests.backends import CPU

needs_tables = pytest.mark.skipif(
    not os.environ.get("GPUFOREST_DATA"), reason="GPUFOREST_DATA names no folder of real tables"
)


def read_csv(name):
    return pytest.importorskip("pandas").read_csv(Path(os.environ["GPUFOREST_DATA"], name))


def test_iris():
    X, X_test, y, y_test = train_test_split(*load_iris(return_X_y=True), random_state=1)
    assert CPU.classifier(100).fit(X, y).score(X_test, y_test) == pytest.approx(0.974, abs=5e-4)


@needs_tables
def test_titanic():
    people = read_csv("titanic.csv")
    columns = [people.pclass, people.sex == "male", people.age.fillna(people.age.mean())]
    X = np.column_stack([*columns, people.embarked == "Q", people.embarked == "S"])
    model = CPU.classifier(300, oob_score=True).fit(X, people.survived.to_numpy())
    assert model.oob_score_ == pytest.approx(0.80, abs=0.015)
    assert model.feature_importances_ == pytest.approx([0.16, 0.37, 0.43, 0.01, 0.03], abs=0.025)


@needs_tables
@pytest.mark.parametrize(("max_features", "error"), [("sqrt", 0.049), (None, 0.054)])
def test_spam(max_features, error):
    mail = read_csv("spam.csv")
    is_test, y = mail.pop("test").to_numpy() == 1, mail.pop("spam").to_numpy()
    X = mail.to_numpy()
    model = CPU.classifier(300, max_features=max_features).fit(X[~is_test], y[~is_test])
    assert error - 0.01 < 1 - model.score(X[is_test], y[is_test]) < error + 0.004


@needs_tables
def test_covertype():
    pytest.importorskip("pandas")
    table = load_table("covertype_binary")
    X, X_test, y, y_test = train_test_split(table.X, table.y, test_size=0.2, random_state=0)
    # The default of 100 trees only does better.
    assert CPU.classifier(40).fit(X, y).score(X_test, y_test) >= 0.973
