"""A survival forest finds curves that cross, from times of which a third are censored."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

from gpuforest import RandomSurvivalForest
from gpuforest.plotting import plot_survival

# Cheap pumps often fail early, and sealed pumps wear out together.
SHAPES = {"cheap": 0.7, "sealed": 4.0}
rng = np.random.default_rng(0)
X = pd.DataFrame({"pump": rng.choice(list(SHAPES), 6000), "load": rng.uniform(0.5, 1.5, 6000)})
lifetime = 5 / X["load"] * rng.weibull(X["pump"].map(SHAPES))
watched = rng.uniform(2, 12, 6000)
y = pd.DataFrame({"failed": lifetime <= watched, "years": np.minimum(lifetime, watched)})

model = RandomSurvivalForest(200, min_samples_leaf=50, oob_score=True, random_state=0).fit(X, y)
print(f"{1 - y['failed'].mean():.0%} censored. Harrell's C out of bag: {model.oob_score_:.2f}")

ax = plot_survival(model, pd.DataFrame({"pump": list(SHAPES), "load": 1.0}), labels=list(SHAPES))
years = np.linspace(0, 12, 200)
for shape in SHAPES.values():
    ax.plot(years, np.exp(-((years / 5) ** shape)), ":", color="black", linewidth=1)
ax.set(xlabel="Years", title="Predicted curves, and the true ones (dotted)")

pyplot.show()
