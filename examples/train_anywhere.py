"""A GPU training script that falls back to the CPU, and grows the same forest there."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gpuforest import RandomForestClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# The default, device="auto", falls back by itself, but keeps a table this small on the CPU.
model = RandomForestClassifier(device="cuda", oob_score=True, random_state=0)
try:
    model.fit(X_train, y_train)
except RuntimeError as reason:
    print(f"Falling back to the CPU: {reason}")
    model.set_params(device="cpu").fit(X_train, y_train)

print(f"Trained on {model.device_} with the {model.kernels_} kernels")
print(f"Out-of-bag accuracy: {model.oob_score_:.3f}")
print(f"Test accuracy:       {model.score(X_test, y_test):.3f}")
