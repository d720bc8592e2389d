"""The tests of scikit-learn 1.10 that gpuforest fails, and why."""

from fnmatch import fnmatchcase

PRIVATE = "private detail"
DIFFERENCE = "documented difference"
CHANCE = "bound that depends on the seed"

OUT_OF_SCOPE = (PRIVATE,)
"""These do not count against the pass rate."""

_INNER_VALUES = "an inner node's value is the mean of its leaves"

# Patterns for a test's name and parameters, with "(" in place of "[". The first match counts.
KNOWN_FAILURES = {
    PRIVATE: {
        "test_backend_respected": "counts the tasks that reach joblib",
        "test_categorical_from_dtype_propagated_to_trees(*": "reads _preprocessor",
        "test_class_weights_forest(*": "reads _sample_weight",
        "test_fit_categorical_raw_labels_are_reencoded(*": "reads _categorical_encoder",
        "test_forest_multioutput_integral_regression_target(*": "redraws samples by its own code",
        "test_iforest_chunks_works*": "counts calls to get_chunk_n_rows",
        "test_max_samples_consistency": "reads _max_samples",
        "test_max_samples_geq_one(*": "reads _n_samples_bootstrap",
        "test_mse_criterion_object_segfault_smoke_test(*": "passes a Cython criterion",
        "test_oob_not_computed_twice(*": "patches _set_oob_score_and_attributes",
        "test_validate_y_class_weight(*": "calls _validate_y_class_weight",
    },
    DIFFERENCE: {
        "test_1d_tree_nodes_values(*absolute_error*--1-*-DecisionTreeRegressor)": _INNER_VALUES,
        "test_1d_tree_nodes_values(*absolute_error*-1-True-DecisionTreeRegressor)": _INNER_VALUES,
        "test_categorical_absolute_error_unsupported(*": "absolute_error takes categories",
        "test_importances(RandomForestRegressor-absolute_error-*": (
            "other splits leave a weak column 0.06 of the exact decrease, for at least 0.1"
        ),
        "test_class_weight_errors(*": "a warm start refuses another number of outputs",
        "test_distribution": "nodes are numbered level by level",
        "test_extratrees_high_cardinality_categorical(*": "there is no cap on categories",
        "test_fit_categorical_missing_and_unknown_values(*": "a new category is not a missing one",
        "test_iforest_warm_start": "estimators_ builds a new object at each access",
        "test_max_samples_bootstrap(*": "max_samples also applies without bootstrap",
        "test_no_sparse_with_categorical(*": "a model with categories can predict sparse rows",
        "test_nd_tree_nodes_values(*-DecisionTreeRegressor)": _INNER_VALUES,
        "test_warm_start_with_categorical_features_raises(*": "a warm start takes categories",
    },
    CHANCE: {
        "test_forest_classifier_oob(True-X1-y1-*-ExtraTreesClassifier)": "0.64 for at least 0.65",
        "test_forest_regressor_oob(True-X0-y0-*-RandomForestRegressor)": "0.699 for at least 0.7",
        "test_iforest_sparse_input_float_contamination(*": "five trees tie two rows at the offset",
        "test_importances_asymptotic": "an error of 0.0107 for at most 0.01, with 500 trees",
    },
}


def known_failure(name):
    """The kind of reason and the reason, or None for a test that must pass."""
    name = name.translate(str.maketrans("[]", "()"))
    for kind, reasons in KNOWN_FAILURES.items():
        for pattern, reason in reasons.items():
            if fnmatchcase(name, pattern):
                return kind, reason
    return None
