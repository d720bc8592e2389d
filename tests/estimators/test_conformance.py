"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import RandomForestClassifier, RandomForestRegressor

# A bootstrap draws a repeated row more often, but a weighted row no more often.
MAY_FAIL = "check_sample_weight_equivalence"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
def test_only_the_equivalence_of_weights_and_repeats_fails(estimator):
    results = check_estimator(estimator(5), on_fail=None, on_skip=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed" and not result["check_name"].startswith(MAY_FAIL)
    }
    assert failures == {}
    assert sum(result["status"] == "passed" for result in results) > 40
