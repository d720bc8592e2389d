import pytest


@pytest.fixture(scope="module")
def client():
    """Workers in this process, which start at once and share the compiled kernels."""
    from tests.dask.clusters import local_client

    with local_client(2, processes=False, threads_per_worker=2) as client:
        yield client
