"""Drag the sliders: deeper trees follow the noise, and more trees average some of it away."""

import numpy as np
from matplotlib import pyplot
from matplotlib.widgets import Slider

from gpuforest import RandomForestRegressor

rng = np.random.default_rng(0)
X, grid = rng.uniform(0, 10, (200, 1)), np.linspace(0, 10, 500)[:, None]
y, truth = np.sin(X[:, 0]) + rng.normal(0, 0.4, 200), np.sin(grid[:, 0])

figure, (ax, above, below) = pyplot.subplots(3, figsize=(8, 5), height_ratios=[14, 1, 1])
figure.subplots_adjust(top=0.92, bottom=0.03, hspace=0.35)
ax.scatter(X, y, s=8, color="silver")
ax.plot(grid, truth, "k--", label="Truth")
(curve,) = ax.plot(grid, truth, label="Forest")
ax.legend(loc="lower left")
trees = Slider(above, "Trees", 1, 100, valinit=20, valstep=1)
depth = Slider(below, "Depth", 1, 12, valinit=4, valstep=1)


def refit(_=None):
    model = RandomForestRegressor(int(trees.val), max_depth=int(depth.val), random_state=0)
    predicted = model.fit(X, y).predict(grid)
    curve.set_ydata(predicted)
    ax.set_title(f"Mean squared distance from the truth: {np.mean((predicted - truth) ** 2):.3f}")
    figure.canvas.draw_idle()


trees.on_changed(refit)
depth.on_changed(refit)
refit()
pyplot.show()
