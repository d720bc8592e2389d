"""skops, and MLflow which uses it, need to trust only a model's public class."""

import pytest

from tests.storage import samples
from tests.storage.files import assert_same, results

skops = pytest.importorskip("skops.io")
ROWS = samples.frame(20)


@pytest.fixture(scope="module")
def models():
    fitted = samples.models()
    del fitted["tree"].note
    return fitted


def test_skops(models):
    for model in [*models.values(), models["classifier"].estimators_[0]]:
        content, path = skops.dumps(model), f"gpuforest.{type(model).__name__}"
        trusted = [path]
        if path == "gpuforest.ForestImputer":
            forests = [f"gpuforest.ExtraTrees{task}" for task in ("Classifier", "Regressor")]
            trusted = [*forests, path]
        assert skops.get_untrusted_types(data=content) == trusted
        assert_same(results(skops.loads(content, trusted=trusted), ROWS), results(model, ROWS))


@pytest.mark.filterwarnings("ignore")  # MLflow's own imports warn.
@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
def test_mlflow(form, models, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow, model = pytest.importorskip("mlflow"), models["classifier"]
    mlflow.sklearn.save_model(
        model,
        tmp_path / "model",
        serialization_format=form,
        skops_trusted_types=["gpuforest.RandomForestClassifier"],
        pip_requirements=["gpuforest"],
    )
    served = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    assert served.predict(ROWS).tolist() == model.predict(ROWS).tolist()
