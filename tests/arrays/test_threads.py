import itertools

import pytest

from gpuforest._arrays import threads


@pytest.mark.parametrize(
    ("n_jobs", "limit", "count"),
    [(None, "", 8), (None, "3", 3), (None, "99", 8), (5, "3", 5), (-1, "", 8), (-2, "", 7)],
)
def test_the_meaning_of_n_jobs(monkeypatch, n_jobs, limit, count):
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads.thread_count(n_jobs) == count


def test_even_ranges_cover_everything_in_parts_of_near_equal_size():
    for total, longest, n_threads in itertools.product([1, 7, 100], [1, 3, 200], [1, 2, 16]):
        parts = threads.even_ranges(total, longest, n_threads)
        sizes = list(map(len, parts))
        assert list(itertools.chain(*parts)) == list(range(total))
        assert 1 <= min(sizes) <= max(sizes) <= min(longest, min(sizes) + 1)
