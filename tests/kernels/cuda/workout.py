"""Fits and predictions that between them launch every kernel, in each of its signatures."""

import pkgutil
from importlib import import_module
from pathlib import Path

import numpy as np

from tests.cases import make_case


def all_kernels():
    from numba.cuda.dispatcher import CUDADispatcher

    from gpuforest._kernels import cuda

    names = [module.name for module in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}.")]
    return {
        value
        for name in names
        for value in vars(import_module(name)).values()
        if isinstance(value, CUDADispatcher) and not value.targetoptions.get("device")
    }


def name_of(kernel):
    return f"{kernel.py_func.__module__.rpartition('.')[2]}.{kernel.py_func.__name__}"


def work_out(backend, n_rows):
    """`n_rows` must be enough for a root to count as a large node."""
    min_split = max(2, n_rows // 2000)
    for criterion, n_classes, dtype in [
        ("gini", 3, np.float32),
        ("gini", 60, np.float64),
        ("squared_error", 0, np.float64),
    ]:
        # The plain variants take numeric columns, and the general one takes categories.
        for last in ("few", "few_levels"):
            case = make_case(0, criterion, n_rows, ["gappy", "binary", last], n_classes=n_classes)
            case.X = case.X.astype(dtype)
            model = case.train(backend, 1, min_samples_split=min_split)
            model.predictions(case.X[:50])
            model.apply(case.X[:50])
    for file in sorted(Path(__file__).parent.glob("workout_*.py")):
        import_module(f"{__package__}.{file.stem}").work_out(backend)
