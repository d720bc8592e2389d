"""Remove cells from real tables, and compare how ForestImputer and R's missForest fill them.

    python -m gpuforest.benchmarks.imputation --rscript Rscript

GPUFOREST_DATA names the folder of tables. Both run on one thread, and times are CPU seconds.
"""

import argparse
import io
import subprocess
import time
from typing import Any

import numpy as np
import pandas as pd

import gpuforest
from gpuforest.benchmarks.arguments import Options
from gpuforest.benchmarks.tables import load_table

TABLES = ("adult", "california_housing", "diamonds", "letter", "soybean", "breast_cancer")
REMOVALS = ("at random", "by value")
_REMOVED = 0.2
_CALL_MISSFOREST = """
    X <- read.csv(file("stdin"), stringsAsFactors = TRUE, na.strings = "")
    invisible(lapply(c("missForest", "ranger"), loadNamespace))
    set.seed(0)
    seconds <- system.time(filled <- missForest::missForest(X, num.threads = 1)$ximp)
    cat(seconds[1] + seconds[2], "\n")
    write.csv(filled, row.names = FALSE)
"""


def complete_table(name: str, n_rows: int) -> Any:
    """A sample of a table's complete rows, as floats and text."""
    data = load_table(name, raw=True)
    X = (pd.DataFrame(data.X) if data.frame is None else data.frame).dropna()
    X = X.sample(min(n_rows, len(X)), random_state=0).reset_index(drop=True)
    columns = [
        own.astype(float) if own.dtype.kind in "iuf" else "c" + own.astype(str)
        for _, own in X.items()
    ]
    return pd.DataFrame({f"x{at}": own for at, own in enumerate(columns) if own.nunique() > 1})


def remove_cells(X: Any, removal: str) -> Any:
    """By value, a cell's chance rises from 0 to 40% with its rank in its column."""
    chance = _REMOVED if removal == "at random" else 2 * _REMOVED * X.rank(pct=True).to_numpy()
    return X.mask(np.random.default_rng(0).random(X.shape) < chance)


def errors(truth: Any, holed: Any, filled: Any) -> tuple[float, float]:
    """The NRMSE, with each column in units of its standard deviation, and the wrong categories."""
    numbers, text = truth.select_dtypes(float), truth.select_dtypes(exclude=float)
    squares = ((filled[numbers.columns] - numbers) / numbers.std()) ** 2
    wrong = filled[text.columns] != text
    means = [
        own.to_numpy(float)[holed[own.columns].isna().to_numpy()].mean() if own.size else np.nan
        for own in (squares, wrong)
    ]
    return float(np.sqrt(means[0])), float(means[1])


def run_gpuforest(holed: Any) -> tuple[Any, float]:
    model = gpuforest.ForestImputer(n_jobs=1, device="cpu", random_state=0)
    gpuforest.ForestImputer(1, n_jobs=1, device="cpu").fit_transform(holed)  # Loads the kernels.
    start = time.process_time()
    return model.fit_transform(holed), time.process_time() - start


def run_missforest(rscript: str, holed: Any) -> tuple[Any, float]:
    command, table = [rscript, "-e", _CALL_MISSFOREST], holed.to_csv(index=False)
    output = io.StringIO(subprocess.check_output(command, input=table, text=True))
    seconds = float(output.readline())
    return pd.read_csv(output), seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options = Options(parser)
    options.names("--tables", f"default: {' '.join(TABLES)}")
    options.positive("--rows", "the most rows of each table (default: 1000)", 1000)
    options.add("--rscript", metavar="PATH", help="an Rscript that has missForest 1.6 or later")
    given = parser.parse_args(arguments)
    print("| Table | Removed | Imputer | NRMSE | Wrong categories | Seconds |")
    print("| --- " * 6 + "|")
    for name in given.tables or TABLES:
        truth = complete_table(name, given.rows)
        for removal in REMOVALS:
            holed = remove_cells(truth, removal)
            results = {"gpuforest": run_gpuforest(holed)}
            if given.rscript:
                results["missForest"] = run_missforest(given.rscript, holed)
            for imputer, (filled, seconds) in results.items():
                scores = [f"{own:.3f}".replace("nan", "") for own in errors(truth, holed, filled)]
                cells = name, removal, imputer, *scores, f"{seconds:.2f}"
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
