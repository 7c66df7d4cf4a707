import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.linear_model import lars_path
from sklearn.preprocessing import normalize

from sparsuit import SubspaceClustering, self_express
from sparsuit._runtime.hardware import Hardware
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.basis_pursuit import l1_express
from sparsuit.clustering.neighbors import most_similar
from sparsuit.clustering.spectral import embed
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy


def communities(rng, sizes):
    blocks = [
        sparse.random_array((size, size), density=min(8 / size, 1), rng=rng) + sparse.eye_array(size, k=1)
        for size in sizes
    ]
    graph = sparse.block_diag(blocks, "csr")
    return graph + graph.T, np.repeat(np.arange(len(sizes)), sizes)


@pytest.mark.parametrize("normalized", [True, False])
def test_repeated_eigenvalues_are_all_found(rng, normalized):
    graph, _ = communities(rng, [50] * 20)
    values, vectors = embed(graph, 21, normalized=normalized, seed=0)
    expected = np.linalg.eigh(sparse.csgraph.laplacian(graph.toarray(), normed=False))[1][:, :20]
    assert values[19] < 1e-5 < 1e-2 < values[20]
    scale = np.sqrt(graph.sum(axis=1))[:, None] if normalized else 1
    assert linalg.subspace_angles(vectors[:, :20], expected * scale).max() < 0.02


@pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
@pytest.mark.parametrize("bridge", [0, 1e-6])
def test_stray_pairs_do_not_take_the_clusters(rng, laplacian, bridge):
    graph, labels = communities(rng, [100] * 3 + [2] * 10)
    graph = graph.tolil()
    graph[0, 100] = graph[101, 200] = 0.5
    graph[range(10), range(300, 320, 2)] = bridge
    found = SubspaceClustering(3, affinity="precomputed", laplacian=laplacian).fit_predict(graph.tocsr())
    assert clustering_accuracy(labels[:300], found[:300]) == 1


def test_a_precomputed_graph_gives_its_number_of_clusters(rng):
    graph, labels = communities(rng, [40, 90, 60, 5])
    assert clustering_accuracy(labels, SubspaceClustering(affinity="precomputed").fit_predict(graph.toarray())) == 1


def test_the_papers_graph_is_the_symmetric_sum_of_the_codes():
    X, _ = union_of_subspaces(2, 4, 10, 30, noise=0.2)
    codes = abs(self_express(normalize(X), 3)).toarray()
    model = SubspaceClustering(2, affinity="omp", n_nonzero=3, refine=False).fit(X)
    assert_allclose(model.affinity_matrix_.toarray(), codes + codes.T)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("absolute", [True, False])
def test_neighbors_are_exact_across_tiles(rng, container, absolute):
    X = rng.standard_normal((1300, 7))
    products = np.abs(X @ X.T) if absolute else X @ X.T
    np.fill_diagonal(products, -np.inf)
    found, _ = most_similar(container(X), container(X), 6, absolute=absolute, skip_self=True, hardware=Hardware(2))
    assert_array_equal(found, np.argsort(-products)[:, :6])


def test_l1_codes_lie_on_scikit_learns_lasso_path(rng):
    X = normalize(rng.standard_normal((60, 10)) + 1.5)
    for i, code in enumerate(l1_express(X, 6, n_jobs=1).toarray()):
        path = lars_path(np.delete(X, i, axis=0).T, X[i], method="lasso")[2]
        too_many = np.argmax((np.abs(path[:, 1:] + path[:, :-1]) > 1e-12).sum(axis=0) > 6)
        assert_allclose(np.delete(code, i), path[:, too_many], atol=1e-8)


@pytest.mark.parametrize("shape", [(200, 30), (20, 300), (1500, 1100)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_principal_axes_by_every_route(rng, shape, container):
    X = rng.standard_normal((shape[0], 5)) @ rng.standard_normal((5, shape[1])) + 3
    axes, energies = principal_axes(container(X), 5, centre=X.mean(axis=0))
    centred = X - X.mean(axis=0)
    assert_allclose(centred @ axes @ axes.T, centred, atol=1e-4)
    assert_allclose(energies, np.sum((centred @ axes) ** 2, axis=0))


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("n_points", [5, 128, 700])
def test_a_device_finds_the_same_neighbors(device, rng, monkeypatch, absolute, n_points):
    monkeypatch.setattr(type(device), "block_bytes", 10**6)
    X, options = rng.standard_normal((n_points, 6)), {"absolute": absolute, "skip_self": True}
    found = most_similar(X, X, 7, **options, hardware=Hardware(device=device))
    expected = most_similar(X, X, 7, **options, hardware=Hardware())
    assert np.array_equal(found[0], expected[0])
    assert np.allclose(found[1], expected[1])
