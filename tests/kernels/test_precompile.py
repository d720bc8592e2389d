import pytest

from gpuforest import __main__ as command
from tests.kernels.test_warm_up import run_python

ORDINARY_USES = """
import pickle, numpy as np, pandas as pd, gpuforest as g
from scipy import sparse
from gpuforest import inspection
from gpuforest.__main__ import main
from gpuforest._kernels import caching

only_predict = {}
assert main(["precompile", *["--only-predict"] * only_predict]) == 0

def load(entry):
    raise AssertionError(entry._name)
caching.Entry.load = load

rng = np.random.default_rng(1)
numbers = rng.normal(size=(500, 5))
y = numbers[:, 0] + rng.normal(size=500)
frame = pd.DataFrame({{"number": numbers[:, 0], "text": rng.choice(list("abcdefghijkl"), 500)}})
thin = numbers * (numbers > 1)
tables = [numbers, np.asfortranarray(numbers, np.float32), numbers > 0, frame]
tables += [sparse.csr_matrix(thin), sparse.csc_array(thin.astype(np.float32))]
tables += [sparse.csr_array(np.tile(thin, 210))]
settings = dict(n_estimators=3, kernels="portable" if only_predict else "compiled", n_jobs=2)
for X in tables:
    for model, target in [
        (g.RandomForestClassifier(class_weight="balanced", **settings), y > 0),
        (g.ExtraTreesRegressor(bootstrap=True, **settings), np.c_[y, y]),
        (g.RandomForestQuantileRegressor(min_samples_leaf=5, **settings), y),
        (g.ExtraTreesClassifier(max_leaf_nodes=9, bootstrap=True, **settings), y > 0),
        (g.IsolationForest(**settings), None),
    ]:
        g.save(model.fit(X, target).set_params(kernels="compiled"), "model")
        for each in model, g.load("model"), pickle.loads(pickle.dumps(model)):
            each.predict(X), each.predict(X[:1])
            if target is not None and not only_predict:
                inspection.shap_values(each, X[:3])
                inspection.partial_dependence(each, X[:50], 0)
                inspection.oob_permutation_importance(each, X, target)
                inspection.proximity(each, X[:50])
"""


@pytest.mark.parametrize("only_predict", [True, False])
def test_ordinary_uses_need_no_other_kernel(tmp_path, only_predict):
    assert "are compiled" in run_python(ORDINARY_USES.format(only_predict), tmp_path).stdout


def test_the_command_fails_if_it_could_store_nothing(monkeypatch):
    monkeypatch.setattr(command, "cache_folder", lambda: None)
    with pytest.raises(SystemExit, match="Set NUMBA_CACHE_DIR"):
        command.main(["precompile"])
