"""Two Dask workers grow the same forest as one machine, without gathering the table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.base import clone

import gpuforest.dask
from gpuforest import RandomForestClassifier


def read_part(number):
    """Generate a partition, in place of one file of `dd.read_parquet`."""
    rng = np.random.default_rng(number)
    port, wind = rng.choice(["Oban", "Mull", "Islay"], 5000), rng.gamma(4, 5, 5000)
    late = wind + 10 * (port == "Mull") + rng.normal(0, 4, 5000) > 28
    return pd.DataFrame({"port": port, "wind": wind, "late": late})


if __name__ == "__main__":  # With processes=True, each worker imports this file.
    trips = dd.from_map(read_part, range(4))
    X, y = trips[["port", "wind"]], trips["late"]

    # With max_samples, a worker receives only the rows that its trees draw.
    model = RandomForestClassifier(50, max_samples=0.1, oob_score=True, random_state=0)

    # Workers in this process start quickly. For a running cluster: Client("tcp://scheduler:8786").
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, processes=False, **loopback)
    with cluster, Client(cluster):
        gpuforest.dask.fit(model, X, y)
        fraction_late = gpuforest.dask.predict(model, X).mean().compute()
    print(f"Out-of-bag accuracy: {model.oob_score_:.3f}. Predicted late: {fraction_late:.1%}")

    X, y = X.compute(), y.compute()
    on_one_machine = clone(model).fit(X, y)
    assert (model.apply(X) == on_one_machine.apply(X)).all()
    print("One machine grows the same trees.")
