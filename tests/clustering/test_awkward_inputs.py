import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sparsuit import SubspaceClustering, self_express
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy

SETTINGS = {
    "default": {},
    "omp": {"affinity": "omp"},
    "paper": {"affinity": "omp", "refine": False, "laplacian": "unnormalized"},
    "unrefined": {"affinity": "omp", "refine": False},
}


@pytest.fixture(params=SETTINGS)
def fit(request):
    return lambda k, X, **options: SubspaceClustering(k, **SETTINGS[request.param], **options).fit(X)


@pytest.mark.parametrize("seed", range(4))
def test_a_perfect_graph_is_cut_perfectly(fit, seed):
    X, y = union_of_subspaces(10, 5, 100, 40, random_state=seed)
    assert clustering_accuracy(y, fit(10, X, random_state=seed).labels_) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_in_many_pieces(fit, seed):
    X, y = union_of_subspaces(3, 2, 30, 60, random_state=seed)
    assert sparse.csgraph.connected_components(self_express(X))[0] > 6
    assert clustering_accuracy(y, fit(3, X).labels_) == 1


@pytest.mark.parametrize("dimension", [2, 5])
@pytest.mark.parametrize("kind", ["exact", "negated", "rescaled", "noisy"])
def test_copies_change_nothing(fit, kind, dimension, rng):
    X, y = union_of_subspaces(4, dimension, 30, 40)
    noisy = X + 1e-3 * rng.standard_normal(X.shape)
    copies = {"exact": X, "negated": -X, "rescaled": X * rng.uniform(0.1, 10, (160, 1)), "noisy": noisy}[kind]
    assert clustering_accuracy(np.tile(y, 2), fit(4, np.vstack([X, copies])).labels_) == 1


def test_scale_changes_nothing(fit, rng):
    X, _ = union_of_subspaces(4, 4, 12, 50, noise=0.3)
    labels = fit(4, X).labels_
    for scale in 1e-7, 1e30, 10 ** rng.uniform(-2, 2, (200, 1)):
        assert_array_equal(fit(4, X * scale).labels_, labels)


def test_zero_rows_are_left_out(fit):
    X, _ = union_of_subspaces(3, 3, 10, 40, noise=0.3)
    expected = np.insert(fit(3, X).labels_, [0, 50, 50], -1)
    assert_array_equal(fit(3, np.insert(X, [0, 50, 50], 0, axis=0)).labels_, expected)


def test_orthogonal_points_have_no_links(fit):
    model = fit(2, np.eye(4))
    assert not model.affinity_matrix_.diagonal().any()
    assert set(model.labels_) == {0, 1}


def test_a_new_point_on_an_axis(fit):
    model = fit(2, [[0, 1], [0, 2], [0, -3], [1, 0], [2, 0], [-1, 0]])
    assert clustering_accuracy([0, 0, 0, 1, 1, 1], model.labels_) == 1
    assert model.predict([[-5, 0], [0, 0]]).tolist() == [model.labels_[3], -1]


def test_more_clusters_than_distinct_points(fit):
    with pytest.raises(ValueError, match="n_clusters is 3, but X has only 2 distinct"):
        fit(3, [[1, 0], [0, 1]] * 5)


def test_the_same_seed_gives_the_same_labels_on_any_number_of_threads(fit):
    X, _ = union_of_subspaces(5, 4, 10, 80, noise=0.5)
    assert_array_equal(fit(5, X, random_state=3, n_jobs=1).labels_, fit(5, X, random_state=3, n_jobs=3).labels_)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"affinity": "precomputed"}, [[0, -1], [-1, 0]], "must be at least 0"),
        ({"affinity": "precomputed"}, np.ones((2, 3)), "must be square"),
        ({"affinity": "rbf"}, np.eye(3), "affinity must be one of"),
        ({}, np.zeros((5, 3)), "every row"),
        ({}, [[1, np.inf], [1, 2]], "infinity"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        SubspaceClustering(2, **options).fit(X)
