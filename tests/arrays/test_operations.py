import numpy as np
import pytest

from gpuforest._arrays import operations
from gpuforest._arrays.backend import to_host

# array-api-strict has no scatter of its own, so it takes the standard form.
pytestmark = pytest.mark.only_on("numpy", "strict", "cupy")


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize(
    ("how", "combine", "dtype", "fill"),
    [
        ("add", sum, np.int64, 0),
        ("minimum", min, np.int64, 2**53),
        ("maximum", max, np.int64, 2**53),
        ("minimum", min, np.float64, np.inf),
        ("maximum", max, np.float64, -np.inf),
    ],
)
def test_scatter_combines_repeated_indices(backend, how, combine, dtype, fill, count):
    rng = np.random.default_rng(0)
    index = rng.choice([1, 2, 5, 6, 7], count)
    values = rng.integers(0, 2**54, count) if dtype is np.int64 else rng.normal(size=count)
    got = operations.scatter(how, backend.array(index), backend.array(values), 9, fill)
    expected = [combine([fill, *values[index == slot].tolist()]) for slot in range(9)]
    assert to_host(got).tolist() == expected


@pytest.mark.parametrize(("how", "fill"), [("minimum", np.inf), ("maximum", -np.inf)])
def test_scatter_tells_neighbouring_floats_apart_at_every_size(backend, how, fill):
    values = np.array([5e-324, 1e-300, 0.1, 1e300])
    values = np.concatenate([values, -values])
    pairs = np.stack([values, np.nextafter(values, -fill)], axis=1)
    index = backend.array(np.arange(8).repeat(2))
    got = operations.scatter(how, index, backend.array(pairs.ravel()), 8, fill)
    assert to_host(got).tolist() == pairs[:, 1].tolist()


def test_owners_passes_over_empty_segments(backend):
    sizes = backend.array(np.array([0, 2, 0, 0, 1, 3, 0], np.int32))
    assert to_host(operations.owners(sizes)).tolist() == [1, 1, 4, 5, 5, 5]


def test_a_running_total_does_not_wrap_at_the_width_of_its_input(backend):
    totals = operations.running_total(backend.array(np.full(2, 2**31 - 1, np.int32)))
    assert to_host(totals).tolist() == [0, 2**31 - 1, 2**32 - 2]


def test_float32_is_widened_through_its_bits_for_cupy(monkeypatch):
    values = np.float32([1e-45, -1e-40, 1.1754942e-38, 1.1754944e-38, -0.0, 3.5, np.inf, np.nan])
    monkeypatch.setattr("array_api_compat.is_cupy_array", lambda _: True)
    assert operations.as_float64(values).tobytes() == values.astype(np.float64).tobytes()


def test_tiny_float32_values_stay_apart(backend):
    X, y = np.float32([[-1e-40], [0], [1e-40], [1]]), np.arange(4.0)
    model = backend.regressor(1, bootstrap=False).fit(backend.array(X), y)
    assert to_host(model.predict(backend.array(X))).tolist() == y.tolist()
