"""A majority beats its members, as long as they make different mistakes."""

import numpy as np
from matplotlib import pyplot
from scipy.stats import binom
from sklearn.datasets import load_digits
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuforest import BaggedTreesClassifier, DecisionTreeClassifier, RandomForestClassifier
from gpuforest.inspection import tree_correlation

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")

print(f"Five independent voters, each right 70% of the time: {binom.sf(2, 5, 0.7):.0%}")
voters = np.arange(1, 26, 2)
for skill in (0.7, 0.6, 0.45):
    left.plot(voters, 100 * binom.sf(voters // 2, voters, skill), ".-", label=f"{skill:.0%}")
left.set(xlabel="Independent voters", ylabel="The majority is right (%)", ylim=(0, 100))
left.legend(title="Each is right", ncols=3, loc="lower center")

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, train_size=600, random_state=0)
models = {
    "One tree": DecisionTreeClassifier(random_state=0),
    "Bagging": BaggedTreesClassifier(random_state=0),  # Each tree gets its own rows,
    "Forest": RandomForestClassifier(random_state=0),  # and each node its own columns too.
    "Linear": make_pipeline(StandardScaler(), LogisticRegression()),
    "Neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
}
members = [(name, models[name]) for name in ("Forest", "Linear", "Neighbours")]
models["Vote of the last three"] = VotingClassifier(members, voting="soft")

errors = [100 * (1 - model.fit(X, y).score(X_test, y_test)) for model in models.values()]
for name, error in zip(models, errors, strict=True):
    print(f"{name:<23}{error:5.1f}% wrong")
right.bar_label(right.barh(list(models), errors), fmt="%.1f", padding=3)
right.set(xlabel="Digits misread (%)", xmargin=0.17)
right.invert_yaxis()

# The forest's trees are weaker than bagged ones, but less alike, and that matters more here.
for name in ("Bagging", "Forest"):
    trees = tree_correlation(models[name], X, y)
    print(f"{name}: trees of strength {trees.strength:.2f} and correlation {trees.correlation:.2f}")

pyplot.show()
