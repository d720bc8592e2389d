"""One tree, its decision regions, and the three impurities that can choose its splits."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.colors import ListedColormap
from scipy.stats import entropy
from sklearn.datasets import load_iris

from gpuforest import DecisionTreeClassifier
from gpuforest.export import to_text
from gpuforest.plotting import plot_tree

iris = load_iris(as_frame=True)
X, y = iris.data[["sepal length (cm)", "petal width (cm)"]], iris.target_names[iris.target]

for criterion in ("gini", "entropy", "misclassification"):
    tree = DecisionTreeClassifier(criterion=criterion, max_depth=2, random_state=0).fit(X, y)
    print(f"{criterion}: {tree.tree_.impurity[0]:.3f} at the root, {tree.score(X, y):.0%} correct")

tree = DecisionTreeClassifier(max_leaf_nodes=4, random_state=0).fit(X, y)
print(to_text(tree))

panels = [["tree", "regions"], ["tree", "impurities"]]
figure, axes = pyplot.subplot_mosaic(panels, figsize=(10, 6), layout="constrained")
plot_tree(tree, ax=axes["tree"])

lengths, widths = np.linspace(4, 8.2, 200), np.linspace(0, 2.7, 200)
grid = pd.MultiIndex.from_product([lengths, widths], names=X.columns).to_frame()
regions = tree.predict_proba(grid).argmax(axis=1).reshape(200, 200).T
colours = ["#e69f00", "#56b4e9", "#009e73"]
axes["regions"].pcolormesh(lengths, widths, regions, cmap=ListedColormap(colours), alpha=0.25)
for name, colour in zip(tree.classes_, colours, strict=True):
    axes["regions"].scatter(*X[y == name].to_numpy().T, s=14, color=colour, label=name)
axes["regions"].set(xlabel=X.columns[0], ylabel=X.columns[1])
axes["regions"].legend(loc="lower right")

# Gini and entropy are concave, so they reward a purer child even when no prediction changes.
fraction = np.linspace(0, 1, 201)
impurities = {
    "entropy": entropy([fraction, 1 - fraction], base=2),
    "gini": 2 * fraction * (1 - fraction),
    "misclassification": np.minimum(fraction, 1 - fraction),
}
for (name, values), style in zip(impurities.items(), ("-", "--", ":"), strict=True):
    axes["impurities"].plot(fraction, values, style, color="black", label=name)
axes["impurities"].set(xlabel="Fraction in the first class", ylabel="Impurity", ylim=(0, 1.3))
axes["impurities"].legend(ncols=3, loc="upper center")

pyplot.show()
