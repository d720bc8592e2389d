"""Tune, explain and test a forest on numbers, text, dates and missing values."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.special import expit
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import RocCurveDisplay
from sklearn.model_selection import train_test_split

from gpuforest import RandomForestClassifier, plotting

# The customers are generated. Their town and their number say nothing about who leaves.
rng, n_rows = np.random.default_rng(0), 4000
days = rng.integers(0, 1500, n_rows)
X = pd.DataFrame(
    {
        "plan": rng.choice(["monthly", "yearly", "family"], n_rows),
        "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
        "bill": rng.gamma(6, 8, n_rows).round(2),
        "complaints": rng.poisson(1, n_rows),
        "rating": rng.choice([1, 2, 3, 4, 5, np.nan], n_rows),
        "town": rng.choice([f"town {number}" for number in range(40)], n_rows),
        "number": rng.permutation(n_rows),
    }
)
risk = (X.plan == "monthly") * X.bill / 15 + X.complaints + days / 500 - 0.7 * X.rating.fillna(1)
y = np.where(rng.random(n_rows) < expit(risk - 2.5), "left", "stayed")
X, X_test, y, y_test = train_test_split(X, y, train_size=2000, stratify=y, random_state=0)

figure, axes = pyplot.subplots(2, 3, figsize=(12, 7), layout="constrained")
curve, tuning, importances, proximities, roc, calibration = axes.flat

# Out-of-bag scores tune max_features with one fit for each value, and no validation set.
settings = {"min_samples_leaf": 5, "oob_score": "neg_brier_score", "random_state": 0}
forests = {
    count: RandomForestClassifier(150, max_features=count, **settings).fit(X, y)
    for count in (1, 2, 3, 5, 7)
}
model = max(forests.values(), key=lambda forest: forest.oob_score_)
print(f"Best max_features: {model.max_features}. Test accuracy: {model.score(X_test, y_test):.3f}")
tuning.plot(list(forests), [-forest.oob_score_ for forest in forests.values()], "o-")
tuning.set(title="Tuning", xlabel="max_features", ylabel="Out-of-bag Brier score")

plotting.plot_oob_curve(model, X, y, ax=curve).set_title("Enough trees?")
plotting.plot_importances(model, X, y, ax=importances).set_title("Which columns matter?")
plotting.plot_proximity(model, X, y, ax=proximities).set_title("Which rows are alike?")

# The test rows had no part in any choice above.
test = {"X": X_test, "y": y_test, "pos_label": "left", "name": "Forest"}
RocCurveDisplay.from_estimator(model, **test, plot_chance_level=True, ax=roc)
CalibrationDisplay.from_estimator(model, **test, n_bins=10, strategy="quantile", ax=calibration)
roc.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate", aspect="auto")
calibration.set(title="Calibration", xlabel="Predicted probability", ylabel="Fraction who left")

pyplot.show()
