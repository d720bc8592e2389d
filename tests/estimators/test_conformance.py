"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import HonestForestRegressor
from tests.estimators.family import ESTIMATORS, TREES

# A bootstrap draws a repeated row more often, but a weighted row no more often.
WEIGHTS_AS_REPEATS = "check_sample_weight_equivalence"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*ESTIMATORS, HonestForestRegressor])
def test_only_estimators_that_sample_may_tell_weights_from_repeats(kind):
    model = kind() if kind in TREES else kind(n_estimators=5)
    results = check_estimator(model, on_fail=None, on_skip=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
        and (kind in TREES or not result["check_name"].startswith(WEIGHTS_AS_REPEATS))
    }
    assert failures == {}
    assert sum(result["status"] == "passed" for result in results) > 40
