"""Prediction intervals widen where the target is noisy, and reach the requested coverage."""

import numpy as np
from matplotlib import pyplot

from gpuforest import RandomForestQuantileRegressor

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 8000)
y = 3 * np.sin(x) + (0.2 + x / 5) * rng.gumbel(size=8000)  # The noise grows, and is skewed.
X, X_test, y, y_test = x[:4000, None], x[4000:, None], y[:4000], y[4000:]

# With one column, the trees differ little. Larger leaves keep the quantiles from being ragged.
model = RandomForestQuantileRegressor(min_samples_leaf=50, random_state=0).fit(X, y)

figure, ax = pyplot.subplots(figsize=(8, 4), layout="constrained")
ax.scatter(X_test, y_test, s=3, color="silver", label="New rows")
grid = np.linspace(0, 10, 400)
for coverage, alpha in ((0.9, 0.25), (0.5, 0.5)):
    low, high = model.predict_interval(X_test, coverage=coverage).T
    held = np.mean((low <= y_test) & (y_test <= high))
    label = f"{coverage:.0%} interval: holds {held:.1%}"
    print(label)
    band = model.predict_interval(grid[:, None], coverage=coverage).T
    ax.fill_between(grid, *band, color="C0", alpha=alpha, linewidth=0, label=label)
ax.plot(grid, model.predict(grid[:, None]), color="black", label="Median")
ax.set(xlabel="x", ylabel="y")
ax.legend(loc="upper left")

pyplot.show()
