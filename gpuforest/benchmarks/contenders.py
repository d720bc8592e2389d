"""The forests to compare, and how each is given the same job."""

import os
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gpuforest._arrays import gpu

# cuML's default is 128. oneDAL and gpuforest both search 256 bins.
CUML_BINS = 256

SAME_FOREST_PEERS = ("sklearn", "onedal")
"""The CPU peers that take our settings. fastforest grows another kind of forest, with its own."""

# The name of each kind of estimator, without "Classifier" or "Regressor".
ESTIMATORS = {
    "forest": "RandomForest",
    "extra": "ExtraTrees",
    "bagged": "BaggedTrees",
    "tree": "DecisionTree",
    "isolation": "IsolationForest",
}


@dataclass(frozen=True)
class Contender:
    name: str
    module: str  # the module that holds its forests
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    on_gpu: bool = False
    takes_nan: bool = True
    takes_sparse: bool = True
    takes_depth: bool = True
    estimators: tuple[str, ...] = tuple(ESTIMATORS)

    @property
    def is_peer(self) -> bool:
        return self.module != "gpuforest"

    @property
    def is_restarted(self) -> bool:
        """Whether each table gets a new process, as oneDAL's allocator keeps what it has used.

        The others would compile or start CUDA again, so they only release their free memory.
        """
        return self.is_peer and not self.on_gpu

    def build(self, estimator: str, is_classification: bool, **parameters: Any) -> Any:
        """An unfitted estimator, from the parameters of scikit-learn's random forest.

        Pass `max_depth` even when it is None: some releases of cuML default to 16.
        """
        if self.name == "fastforest":  # It starts its threads once, at the process's first fit.
            os.environ["RAYON_NUM_THREADS"] = str(parameters["n_jobs"])
            name = "FastForestClassifier" if is_classification else "FastForest"
            own = {"n_trees": parameters["n_estimators"], "seed": parameters["random_state"]}
            return getattr(import_module(self.module), name)(**own, **self.options)
        if self.name == "cuml":
            parameters.pop("n_jobs", None)
            parameters["max_features"] = "sqrt" if is_classification else 1.0
        module, name = self.module, ESTIMATORS[estimator]
        if estimator == "bagged" and self.is_peer:  # The same trees as Bagging, and faster.
            name, parameters["max_features"] = ESTIMATORS["forest"], 1.0
        if estimator == "tree":
            del parameters["n_estimators"]
            if self.is_peer:
                module = module.replace("ensemble", "tree")
                del parameters["n_jobs"]
        if estimator == "isolation":
            del parameters["max_depth"]
        else:
            name += "Classifier" if is_classification else "Regressor"
        return getattr(import_module(module), name)(**parameters, **self.options)

    def check_fitted(self, model: Any) -> None:
        """Raise if some other library or device did the work, as sklearnex lets happen silently."""
        if self.name == "onedal" and not hasattr(model, "_onedal_estimator"):
            raise RuntimeError("sklearnex fell back to scikit-learn")
        if self.on_gpu and not self.is_peer and model.device_ == "cpu":
            raise RuntimeError("gpuforest fitted on the CPU")


def _gpuforest(name: str, device: str, kernels: str) -> Contender:
    options = {"device": device, "kernels": kernels}
    return Contender(name, "gpuforest", options, on_gpu=device == "cuda")


_FORESTS = ("forest", "bagged")
_dense_only = partial(Contender, takes_nan=False, takes_sparse=False)
_ALL = (
    Contender("sklearn", "sklearn.ensemble"),
    _dense_only("onedal", "sklearnex.ensemble", estimators=(*_FORESTS, "extra")),
    _dense_only("fastforest", "fastforest", takes_depth=False, estimators=("forest",)),
    _dense_only("cuml", "cuml.ensemble", {"n_bins": CUML_BINS}, on_gpu=True, estimators=_FORESTS),
    _gpuforest("gpuforest-cpu", "cpu", "compiled"),
    _gpuforest("gpuforest-cuda", "cuda", "compiled"),
    _gpuforest("gpuforest-cuda-portable", "cuda", "portable"),
)
CONTENDERS = {contender.name: contender for contender in _ALL}
CPU = CONTENDERS["gpuforest-cpu"]


def available() -> list[Contender]:
    """The contenders that are installed and have the hardware they need."""
    has_gpu = gpu.problem() is None
    installed = [each for each in _ALL if find_spec(each.module.partition(".")[0])]
    return [each for each in installed if has_gpu or not each.on_gpu]
