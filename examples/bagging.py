"""Bagged regression trees on ten rows: their bootstrap samples and out-of-bag predictions."""

import numpy as np
from matplotlib import pyplot

from gpuforest import BaggedTreesRegressor

hours = np.arange(1.0, 11.0)
marks = np.array([32, 41, 38, 55, 61, 58, 74, 71, 85, 83])
X, grid = hours[:, None], np.linspace(0.5, 10.5, 400)[:, None]
model = BaggedTreesRegressor(5, oob_score=True, random_state=5).fit(X, marks)

counts = np.array([np.bincount(rows, minlength=10) for rows in model.estimators_samples_])
is_out = counts == 0  # (trees, rows)
for number, rows in enumerate(model.estimators_samples_):
    print(f"Tree {number} drew rows {rows} and left out {np.flatnonzero(is_out[number])}")

# A row's out-of-bag prediction is the mean over the trees that never saw it.
by_hand = np.mean(model.predict_trees(X).T, axis=0, where=is_out)
assert np.allclose(by_hand, model.oob_prediction_)
print(f"Marks:      {marks}\nOut of bag: {by_hand.round().astype(int)}")
print(f"R² is {model.score(X, marks):.2f} on the training rows, {model.oob_score_:.2f} out of bag")

figure, axes = pyplot.subplots(2, 3, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
*panels, last = axes.flat
for number, (ax, tree, out) in enumerate(zip(panels, model.estimators_, is_out, strict=True)):
    ax.plot(grid, tree.predict(grid))
    ax.scatter(hours, marks, s=30 * counts[number], color="C0", label="Drawn (area: how often)")
    ax.scatter(hours[out], marks[out], marker="x", color="C1", label="Out of bag")
    ax.set_title(f"Tree {number}")
panels[0].legend(fontsize="small", loc="lower right")
last.plot(grid, model.predict(grid))
last.scatter(hours, marks, s=15, color="black")
last.set_title("Their mean")
figure.supxlabel("Hours of study")
figure.supylabel("Mark")

pyplot.show()
