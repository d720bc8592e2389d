"""Print what the cuda kernels execute for one more fully grown tree, for each row of its table.

    python -m tests.stub_driver -- python -m tests.kernels.cuda.count_work [--checkout FOLDER]

The counts are of PTX instructions, and a float64 division counts as eight float64 instructions.
A warp's instruction is given as 32, which is what its threads would count if none were idle.
"""

import argparse
import re
import sys
from collections import defaultdict

import numpy as np

from tests.stub_driver import machine
from tests.stub_driver.launching import Work

N_ROWS = {"two classes": 20_000, "100 classes": 5_000, "regression": 5_000}
_SCALE = np.array([32 if field.startswith("warp") else 1 for field in Work._fields])


def make_table(job):
    rng, n_rows = np.random.default_rng(0), N_ROWS[job]
    X = rng.normal(size=(n_rows, 28)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    if job == "100 classes":
        return X, signal.argsort().argsort() * 100 // n_rows
    return X, signal > 0 if job == "two classes" else signal


def short_name(mangled):
    """The module and function of a name such as `_ZN9gpuforest8_kernels4cuda5large4fillB2v1...`."""
    parts, rest = [], mangled.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return ".".join(parts[-2:])


def work_of(function, *arguments):
    """The `Work` of one call, as an array for each kernel."""
    machine.work, by_kernel = {}, defaultdict(lambda: np.zeros(len(Work._fields)))
    try:
        function(*arguments)
        for mangled, work in machine.work.items():
            by_kernel[short_name(mangled)] += work
    finally:
        machine.work = None
    return by_kernel


def work_of_one_more_tree(job):
    from gpuforest import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestRegressor if job == "regression" else RandomForestClassifier
    settings = {"device": "cuda", "kernels": "compiled", "random_state": 0}
    one, two = (work_of(kind(n_trees, **settings).fit, *make_table(job)) for n_trees in (1, 2))
    return {name: (two[name] - one[name]) * _SCALE / N_ROWS[job] for name in two}


def print_table(job, by_kernel):
    headings = [job.capitalize(), *(field.replace("_", " ").capitalize() for field in Work._fields)]
    print("|", " | ".join(headings), "|\n| --- |" + " --: |" * len(Work._fields))
    rows = sorted(by_kernel.items(), key=lambda item: -item[1][0])
    for name, counts in [*rows, ("All", sum(by_kernel.values()))]:
        if counts[0] >= 0.5:
            print(f"| {name} |", " | ".join(f"{count:,.0f}" for count in counts), "|")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--checkout", help="count the kernels of the gpuforest in this folder")
    parser.add_argument("--job", action="append", choices=N_ROWS, help="the default is all three")
    options = parser.parse_args()
    if not machine.gpus:
        parser.error("run this on the stub driver: python -m tests.stub_driver -- python -m ...")
    if options.checkout:
        sys.path.insert(0, options.checkout)
    import gpuforest

    print(f"The kernels of {gpuforest.__path__[0]}, for sm_{machine.gpus[0].capability}:\n")
    for job in options.job or N_ROWS:
        print_table(job, work_of_one_more_tree(job))


if __name__ == "__main__":
    main()
