import numba
import numpy as np
import pytest

from gpuforest._kernels.cpu import compress, vectors


@pytest.mark.parametrize("has_compress", [True, False])
def test_chosen_items_come_first_for_every_mask(monkeypatch, has_compress):
    monkeypatch.setattr(compress, "_HAS_COMPRESS", has_compress)

    @numba.njit
    def store_each(items, stored):
        for bits in range(len(stored)):
            compress.store_compressed(stored[bits], 0, vectors.load(items, 0), bits)

    items, masks = np.arange(compress.ITEMS, dtype=np.int32), np.arange(2**compress.ITEMS)
    stored = np.full((len(masks), 2 * len(items)), -1, np.int32)
    store_each(items, stored)
    is_chosen = (masks[:, None] >> items & 1).astype(bool)
    in_front = items < is_chosen.sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(stored[:, : len(items)][in_front], is_chosen.nonzero()[1])
    assert (stored[:, len(items) :] == -1).all()


def test_a_quad_is_sorted_into_its_two_sides_for_every_mask():
    @numba.njit
    def sort_each(values, stored):
        for bits in range(len(stored)):
            vectors.store(stored[bits], 0, compress.sorted_quad(values, 1, bits))

    values, stored = np.array([0.0, 0.1, -2.0, 1e300, np.pi]), np.zeros((16, 4))
    sort_each(values, stored)
    for bits, quad in enumerate(stored):
        is_left = (bits >> np.arange(4) & 1).astype(bool)
        assert quad.tolist() == [*values[1:][is_left], *values[1:][~is_left][::-1]]
