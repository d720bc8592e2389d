"""The ways to run gpuforest, each as the settings and the arrays that select it."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest._arrays.backend import backend_of, to_host
from gpuforest._kernels.choice import choose_backend, choose_kernels


@dataclass
class BackendUnderTest:
    name: str
    kernels: str
    array: object = np.asarray
    """Puts a NumPy array where this backend's users would hold it."""
    device: str = "cpu"

    def classifier(self, n_estimators=10, **settings):
        return self.estimator(RandomForestClassifier, n_estimators, **settings)

    def regressor(self, n_estimators=10, **settings):
        return self.estimator(RandomForestRegressor, n_estimators, **settings)

    def estimator(self, kind, n_estimators=10, **settings):
        defaults = {"kernels": self.kernels, "device": self.device, "random_state": 0}
        return kind(n_estimators=n_estimators, **defaults | settings)

    def kernel_set(self, n_threads=1):
        array_backend = choose_backend(self.device, backend_of(self.array(np.ones(1))), False)
        return choose_kernels(self.kernels, array_backend, n_threads)

    def fit(self, model, X, y, weights=None):
        """Fit on NumPy arrays, once they are in this backend's place."""
        weights = None if weights is None else self.array(weights)
        return model.fit(self.array(X), self.array(y), weights)

    def call(self, method, X):
        """A fitted model's method on a NumPy array, by way of this backend's place."""
        return to_host(method(self.array(X)))

    def on_gpu(self, index):
        """This GPU backend on a GPU that need not be the current one."""
        return replace(self, array=partial(_on_gpu, index=index), device=f"cuda:{index}")


def _on_strict_device(array):
    strict = import_module("array_api_strict")
    return strict.asarray(array, device=strict.Device("device1"))


def _on_gpu(array, index=None):
    cupy = import_module("cupy")
    with cupy.cuda.Device(index):
        return cupy.asarray(array)


CPU = BackendUnderTest("cpu", "compiled")
BACKENDS = {
    backend.name: backend
    for backend in [
        CPU,
        BackendUnderTest("numpy", "portable"),
        BackendUnderTest("strict", "portable", _on_strict_device),
        BackendUnderTest("cuda", "compiled", _on_gpu, "cuda"),
        BackendUnderTest("cupy", "portable", _on_gpu, "cuda"),
    ]
}
GPU_BACKENDS = {"cuda", "cupy"}


def shrink_cuda_tiers(monkeypatch):
    """Hand over between kernels at small sizes, so that small tables reach them all."""
    from gpuforest._kernels.cuda import CudaKernels

    tuning = CudaKernels.tuning._replace(block_rows=(48, 96), block_threads=(32, 64), chunk_rows=70)
    monkeypatch.setattr(CudaKernels, "tuning", tuning)
