import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from scipy import sparse

import sparsuit
from sparsuit._runtime import blocks


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def problem(rng):
    return rng.standard_normal((32, 70)), rng.standard_normal((32, 3000))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_cluster_gives_the_local_answer(client, problem, rng, is_lazy, container):
    A, y = container(problem[0]), problem[1]
    given = da.from_array(y, (32, 700)) if is_lazy else y
    for options in {}, {"observed": rng.random(y.shape) < 0.8, "path": True}:
        assert_array_equal(
            sparsuit.omp(A, given, 4, client=client, **options).coef, sparsuit.omp(A, y, 4, **options).coef
        )


def test_the_coder_and_self_expression(client, problem):
    coder, X = sparsuit.OMPCoder(problem[0].T, 4), problem[1].T
    assert_array_equal(coder.transform(da.from_array(X, 500), client=client), coder.transform(X))
    assert (sparsuit.self_express(X, client=client) != sparsuit.self_express(X)).nnz == 0


def test_a_dask_array_needs_no_client_and_its_bad_values_are_located(problem):
    A, y = problem
    assert_array_equal(sparsuit.omp(A, da.from_array(y, 700), 4).coef, sparsuit.omp(A, y, 4).coef)
    y[3, 2000] = np.nan
    with pytest.raises(ValueError, match=r"y\[3, 2000\] is nan"):
        sparsuit.omp(A, da.from_array(y, 700), 4)


def die_once(block, marker, block_id=None):
    import os

    if block_id == (0, 2) and not marker.exists():
        marker.touch()
        os._exit(1)
    return block


def test_a_worker_that_dies_changes_nothing(client, problem, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_REMOTE_SECONDS", 1e-4)
    A, y = problem
    fatal = da.from_array(y, (32, 700)).map_blocks(die_once, tmp_path / "died", meta=y[:0, :0])
    assert_array_equal(sparsuit.omp(A, fatal, 4, client=client).coef, sparsuit.omp(A, y, 4).coef)
    assert (tmp_path / "died").exists()
