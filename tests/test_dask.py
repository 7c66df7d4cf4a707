import contextlib
import pickle

import dask.array as da
import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import sparsuit
from sparsuit._runtime import chunks
from sparsuit.cli import main
from sparsuit.clustering import cluster, graphs
from sparsuit.datasets import union_of_subspaces
from sparsuit.learning import sums


@contextlib.contextmanager
def start(n_workers):
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **local) as workers,
        Client(workers, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with start(2) as connected:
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


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_worker_that_dies_changes_nothing(client, problem, tmp_path, monkeypatch, is_alone):
    monkeypatch.setattr(chunks, "_REMOTE_SECONDS", 1e-4)
    A, y = problem
    fatal = da.from_array(y, (32, 700)).map_blocks(die_once, tmp_path / "died", meta=y[:0, :0])
    with start(1) if is_alone else contextlib.nullcontext(client) as connected:
        assert_array_equal(sparsuit.omp(A, fatal, 4, client=connected).coef, sparsuit.omp(A, y, 4).coef)
    assert (tmp_path / "died").exists()


def test_learning_gives_the_local_atoms_though_a_worker_dies(problem, tmp_path, monkeypatch):
    X, chunk_sums = problem[1].T, sums._chunk_sums
    local = sparsuit.DictionaryLearner(20, 3, max_iter=8).fit(X)

    def fatal(*given):
        return chunk_sums(*die_once(given, tmp_path / "died", (0, 2)))

    monkeypatch.setattr(sums, "_chunk_sums", fatal)
    with start(2) as connected:
        remote = sparsuit.DictionaryLearner(20, 3, max_iter=8, client=connected).fit(da.from_array(X, 500))
    assert_allclose(remote.components_, local.components_, atol=1e-9)  # the copy's layout changes the rounding
    assert (tmp_path / "died").exists()


def test_each_chunk_of_a_light_job_is_read_once(problem, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 10_000)
    (A, y), reads = problem, []
    lazy = da.from_array(y, (32, 100)).map_blocks(lambda block: reads.append(1) or block, meta=y[:0, :0])
    sparsuit.omp(A, lazy, 4)
    assert len(reads) == 30 + 1  # one more to learn the signals' form


@pytest.mark.parametrize("affinity", ["auto", "omp", "neighbors"])
def test_clustering_gives_the_local_answer(client, monkeypatch, affinity):
    monkeypatch.setattr(graphs, "_WORTH_SENDING", 0)
    monkeypatch.setattr(cluster, "GRAPH_POINTS", 300)
    monkeypatch.setattr(cluster, "SPARE_POINTS", 0)
    X, truth = union_of_subspaces(3, 3, 12, 400, noise=0.001)
    X[5] = 0
    local = sparsuit.SubspaceClustering(3, affinity=affinity, n_nonzero=3).fit(X)
    assert sparsuit.metrics.clustering_accuracy(truth, local.labels_) > 0.99
    assert local.labels_[5] == -1
    for given in X, da.from_array(X, (250, 7)):
        remote = clone(sparsuit.SubspaceClustering(3, affinity=affinity, n_nonzero=3, client=client)).fit(given)
        assert_array_equal(remote.labels_, local.labels_)
        assert_allclose(remote.confidence_, local.confidence_, atol=1e-9)
        assert_array_equal(remote.predict(given), local.predict(X))
        assert_allclose(remote.transform(given), local.transform(X), atol=1e-9)


def test_an_adaptive_cluster_with_no_worker_yet(problem):
    with start(0) as connected:
        connected.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert_array_equal(sparsuit.omp(*problem, 4, client=connected).coef, sparsuit.omp(*problem, 4).coef)


def test_sparse_chunks_give_the_answer_of_a_sparse_array(client, rng):
    X = sparse.csr_array(union_of_subspaces(3, 2, 9, 30)[0] * (np.arange(9) < 8))
    lazy = da.from_array(X.toarray(), (40, 5)).map_blocks(sparse.csr_matrix)
    atoms = rng.standard_normal((20, 9))
    assert_allclose(sparsuit.omp(atoms.T, lazy.T, 3, client=client).coef, sparsuit.omp(atoms.T, X.T, 3).coef)
    assert_allclose(sparsuit.OMPCoder(atoms, 3).transform(lazy), sparsuit.OMPCoder(atoms, 3).transform(X))
    assert (sparsuit.self_express(lazy) != sparsuit.self_express(X)).nnz == 0
    assert_array_equal(*(sparsuit.SubspaceClustering(3).fit_predict(each) for each in (lazy, X)))
    assert sparsuit.StructuredRegressor().fit(lazy, X.toarray()[:, 2]).selected_features_ == [2]


def test_infinity_in_a_dask_array_is_refused():
    X = union_of_subspaces(2, 2, 5, 30)[0]
    X[40, 1] = np.inf
    with pytest.raises(ValueError, match="X contains infinity"):
        sparsuit.SubspaceClustering(2).fit(da.from_array(X, 20))


def test_clones_share_the_client_and_pickles_drop_it(client):
    coder = sparsuit.OMPCoder(np.eye(2), 1, client=client)
    assert clone(coder).client is client
    assert pickle.loads(pickle.dumps(coder)).client is None
    assert coder.client is client


def test_commands_take_a_scheduler(client, problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(graphs, "_WORTH_SENDING", 0)
    np.save("A.npy", problem[0].T), np.save("y.npy", problem[1].T[:60])
    for arguments in ["code", "A.npy", "y.npy", "--atoms", "3"], ["cluster", "y.npy", "--clusters", "2"]:
        before = client.run(lambda dask_worker: dask_worker.state.executed_count)
        remote = CliRunner().invoke(main, [*arguments, "--scheduler", client.scheduler.address])
        assert remote.exit_code == 0
        assert client.run(lambda dask_worker: dask_worker.state.executed_count) != before
        assert remote.stdout == CliRunner().invoke(main, arguments).stdout


def test_struct_omp_on_a_cluster_and_from_a_dask_array(client, rng):
    A, y, line = rng.standard_normal((24, 64)), rng.standard_normal((24, 300)), sparsuit.Line(64)
    expected = sparsuit.struct_omp(A, y, line, budget=20)
    for signals, options in (
        (y, {"client": client}),
        (da.from_array(y, (24, 70)), {"client": client}),
        (da.from_array(y), {}),
    ):
        fit = sparsuit.struct_omp(A, signals, line, budget=20, **options)
        assert_array_equal(fit.coef, expected.coef)
        assert_array_equal(fit.complexity, expected.complexity)
