"""An honest forest's confidence interval for the mean widens where the target is noisy."""

import numpy as np
from matplotlib import pyplot

from gpuforest import HonestForestRegressor

rng = np.random.default_rng(0)
x = rng.uniform(0, 6, 3000)
y = np.sin(x) + (0.3 + x / 3) * rng.normal(size=3000)
model = HonestForestRegressor(1000, min_samples_leaf=30, random_state=0).fit(x[:, None], y)

grid = np.linspace(0, 6, 200)
mean, error = model.predict(grid[:, None], return_std=True)
figure, ax = pyplot.subplots(figsize=(6.5, 3.6), layout="constrained")
ax.scatter(x, y, s=2, color="silver")
ax.plot(grid, mean, label="Estimate")
ax.fill_between(grid, mean - 1.96 * error, mean + 1.96 * error, alpha=0.3, label="95% interval")
ax.plot(grid, np.sin(grid), ":", color="black", label="True mean")
ax.set(xlabel="x", ylabel="y", ylim=(-3, 3))
ax.legend(loc="lower left")

pyplot.show()
