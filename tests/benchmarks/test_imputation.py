import numpy as np
import pandas as pd

from gpuforest.benchmarks import imputation


def test_errors_count_only_the_removed_cells():
    truth = pd.DataFrame({"x": [0.0, 2.0, 4.0], "word": ["a", "b", "c"]})
    holed = pd.DataFrame({"x": [np.nan, 2.0, 4.0], "word": [None, None, "c"]})
    filled = pd.DataFrame({"x": [3.0, 2.0, 4.0], "word": ["a", "c", "c"]})
    assert imputation.errors(truth, holed, filled) == (1.5, 0.5)


def test_the_command_prints_a_row_for_each_removal(capsys):
    imputation.main(["--tables", "breast_cancer", "--rows", "40"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[1] for row in rows] == ["at random", "by value"]
    assert 0.3 < float(rows[0][3]) < 0.9


def test_a_missing_score_is_blank_and_the_tables_name_stays_whole(capsys, monkeypatch):
    numbers = imputation.complete_table("breast_cancer", 40).iloc[:, :3]
    monkeypatch.setattr(imputation, "complete_table", lambda *_: numbers)
    imputation.main(["--tables", "finance"])
    cells = capsys.readouterr().out.splitlines()[2].split(" | ")
    assert (cells[0], cells[4]) == ("| finance", "")
