"""A causal forest finds who gains from a discount that loyal customers were likelier to get."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

from gpuforest import CausalForest


def true_effect(age):
    return 10 / (1 + np.exp((age - 40) / 5))


rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(18, 70, 6000), "loyalty": rng.uniform(size=6000)})
discount = rng.random(6000) < 0.2 + 0.6 * X["loyalty"]
spend = 50 + 30 * X["loyalty"] + discount * true_effect(X["age"]) + rng.normal(0, 8, 6000)

model = CausalForest(1000, min_samples_leaf=50, random_state=0).fit(X, spend, treatment=discount)
average = model.average_effect()
print(f"Difference of the means: {spend[discount].mean() - spend[~discount].mean():.1f}")
print(f"Average effect: {average.estimate:.1f} ± {1.96 * average.std_error:.1f}")
print(f"True average effect: {true_effect(X['age']).mean():.1f}")

ages = np.linspace(18, 70, 100)
effect, error = model.predict(pd.DataFrame({"age": ages, "loyalty": 0.5}), return_std=True)
figure, ax = pyplot.subplots(figsize=(6.5, 3.6), layout="constrained")
ax.plot(ages, effect, label="Estimate")
ax.fill_between(
    ages, effect - 1.96 * error, effect + 1.96 * error, alpha=0.25, label="95% interval"
)
ax.plot(ages, true_effect(ages), ":", color="black", label="Truth")
ax.set(xlabel="Age", ylabel="Effect of the discount on spending")
ax.legend()

pyplot.show()
