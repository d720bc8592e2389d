import json

import numpy as np
import pytest

from gpuforest.benchmarks import accuracy


def test_the_losses_of_known_probabilities():
    found = accuracy.losses(np.tile([0.8, 0.2], (20, 1)), np.arange(20) % 2)
    expected = {"loss": (0.08 + 1.28) / 2, "log_loss": -np.log(0.16) / 2, "calibration": 0.3}
    assert found == pytest.approx(expected)


def test_earlier_results_are_kept_and_compared(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gpuforest._auto.boosting.MOST_ROUNDS", 2)
    path, chart = tmp_path / "results.json", tmp_path / "chart.png"
    earlier = [{"seconds": 1.0, "loss": 0.5}]
    path.write_text(json.dumps({"breast_cancer": {"catboost": earlier}}))
    options = ["--json", str(path), "--chart", str(chart), "--models", "auto", "forest"]
    accuracy.main(["--tables", "breast_cancer", *options])
    results = json.loads(path.read_text())["breast_cancer"]
    assert results["catboost"] == earlier
    ratio = np.mean([each["loss"] for each in results["auto"]]) / 0.5
    assert ratio < 0.2
    assert f"{ratio:.3f}" in capsys.readouterr().out
    assert chart.stat().st_size
