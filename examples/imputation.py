"""Forests fill missing cells from the rest of their rows, where a mean ignores the row."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer

from gpuforest import ForestImputer

wine = load_wine()
truth, names = wine.data, wine.feature_names
is_removed = np.random.default_rng(0).random(truth.shape) < 0.2
X = np.where(is_removed, np.nan, truth)

filled = {
    "Column mean": SimpleImputer().fit_transform(X),
    "ForestImputer": ForestImputer(random_state=0).fit_transform(X),
}
for method, table in filled.items():
    errors = ((table - truth) / truth.std(axis=0))[is_removed]
    print(f"{method}: error of {np.sqrt(np.mean(errors**2)):.2f} standard deviations")

figure, axes = pyplot.subplots(1, 3, figsize=(9, 3.4), layout="constrained")
for ax, name in zip(axes, ("flavanoids", "color_intensity", "proline"), strict=True):
    column = names.index(name)
    true = truth[is_removed[:, column], column]
    ax.axline((true.mean(), true.mean()), slope=1, color="black", linewidth=0.8)
    for (method, table), color in zip(filled.items(), ("silver", "C0"), strict=True):
        ax.scatter(true, table[is_removed[:, column], column], s=14, color=color, label=method)
    ax.set(title=name, xlabel="True value", ylim=ax.get_xlim())
axes[0].set_ylabel("Filled value")
axes[0].legend(loc="upper left")

pyplot.show()
