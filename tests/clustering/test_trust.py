"""Clusters of other shapes, their number, and how sure the answer is."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.cluster.hierarchy import fcluster
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons

from sparsuit import Grid, Groups, Line, SubspaceClustering
from sparsuit.clustering.agreement import adjusted_rand
from sparsuit.clustering.hierarchy import agglomerate, cut_tree
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy


def table(data_folder, name):
    data = np.load(data_folder / "clusters" / f"{name}.npz")
    return data["X"].astype(float), data["y"]


def test_two_classes_of_embeddings(data_folder):
    X, y = table(data_folder, "stackoverflow_minilm")
    pair = np.isin(y, [4, 5])
    assert clustering_accuracy(y[pair], SubspaceClustering(2).fit_predict(X[pair])) >= 0.95


@pytest.mark.parametrize("make", [make_moons, lambda *given, **named: make_circles(*given, factor=0.5, **named)])
def test_curved_clusters_are_found_and_predicted(make):
    X, y = make(800, noise=0.05, random_state=5)
    model = pickle.loads(pickle.dumps(SubspaceClustering(2).fit(X[:500])))
    assert_array_equal(model.predict(X[:500]), model.labels_)
    assert clustering_accuracy(y, model.predict(X)) > 0.99


def test_a_rare_cluster_is_kept():
    X, y = make_blobs([500, 100, 15], 5, random_state=4)
    assert clustering_accuracy(y, SubspaceClustering(3).fit_predict(X)) == 1


def test_one_subspace_is_one_cluster():
    X, _ = union_of_subspaces(1, 3, n_features=20, n_points=200, noise=0, random_state=0)
    assert SubspaceClustering().fit(X).n_clusters_ == 1


def test_one_cloud_is_one_cluster_and_its_parts_are_unstable(rng):
    cloud = rng.standard_normal((400, 6)) * [4, 2, 1, 1, 1, 1]
    assert SubspaceClustering().fit(cloud).n_clusters_ == 1
    assert SubspaceClustering(3).fit(cloud).stability_ < 0.3
    assert SubspaceClustering(3).fit(make_blobs(400, 6, random_state=0)[0]).stability_ > 0.9


def test_groups_along_one_feature_are_counted(rng):
    values = rng.standard_normal((300, 1))
    assert SubspaceClustering().fit(values).n_clusters_ == 1
    assert SubspaceClustering().fit(values + 12 * (np.arange(300) < 100)[:, None]).n_clusters_ == 2


def test_columns_in_very_different_units(rng):
    y = np.arange(300) < 100
    X = rng.standard_normal((300, 2)) * [1e4, 0.01] + np.outer(y, [0, 1]) + [5e4, 0]
    assert clustering_accuracy(y, SubspaceClustering(2).fit_predict(X)) == 1


def test_repeated_points_are_not_clusters():
    X, _ = union_of_subspaces(3, 3, 20, 30)
    assert SubspaceClustering().fit(np.tile(X, (5, 1))).n_clusters_ == 3


@pytest.mark.parametrize("n_clusters", [10, None])
def test_the_order_of_the_rows_changes_nothing(n_clusters, rng):
    X, order = load_digits().data[:400], rng.permutation(400)
    model = SubspaceClustering(n_clusters)
    assert_array_equal(model.fit_predict(X)[order], model.fit_predict(X[order]))


@pytest.mark.parametrize("move", [lambda X: np.column_stack([X, np.full(len(X), 1e7)]), lambda X: X + 1e6])
def test_a_far_origin_changes_nothing(move):
    X, y = union_of_subspaces(4, 4, 20, 60, noise=0.1)
    model = SubspaceClustering(4).fit(move(X)[:200])
    assert clustering_accuracy(y, model.predict(move(X))) == 1


@pytest.mark.parametrize("noise", [0.5, 0.9])
def test_confidence_is_the_chance_of_being_right(noise):
    X, y = union_of_subspaces(4, 4, 25, 300, noise=noise, random_state=11)
    model = SubspaceClustering(4).fit(X[:600])
    assert model.confidence_.mean() == pytest.approx(clustering_accuracy(y[:600], model.labels_), abs=0.05)
    assert model.assess(X[600:])[0].mean() == pytest.approx(model.confidence_.mean(), abs=0.05)


def test_a_doubtful_fit_is_not_confident(data_folder):
    X, _ = table(data_folder, "ecoli")
    model = SubspaceClustering(8).fit(X[::2])
    assert model.confidence_.mean() < 0.85
    assert model.assess(X[1::2])[0].mean() == pytest.approx(model.confidence_.mean(), abs=0.1)


def test_counts_candidates_and_hierarchy_are_shown():
    centres = [[0, 0, 0], [6, 0, 0], [40, 40, 0], [40, 46, 0]]
    X, y = make_blobs(400, centers=centres, cluster_std=0.6, random_state=0)
    model = SubspaceClustering().fit(X)
    assert next(iter(model.count_scores_.items())) == (4, 1)
    assert sorted(model.count_scores_.values(), reverse=True) == list(model.count_scores_.values())
    assert model.candidates_["affinity"][0] == model.affinity_[0]
    assert clustering_accuracy(y, model.candidates_["labels"][0]) == 1
    assert clustering_accuracy(y // 2, fcluster(model.hierarchy_, 2, "maxclust")[model.labels_]) == 1


def test_a_structure_counts_as_far_as_it_is_true(rng):
    X, y = union_of_subspaces(4, 3, 12, 150, noise=0.8)
    plain = clustering_accuracy(y, SubspaceClustering(4).fit_predict(X))
    in_runs, at_random = np.argsort(y), rng.permutation(600)
    model = SubspaceClustering(4, structure=Line(600))
    assert plain < 0.97 < 0.99 < clustering_accuracy(y[in_runs], model.fit_predict(X[in_runs]))
    assert clustering_accuracy(y[at_random], model.fit_predict(X[at_random])) > plain - 0.01
    assert model.structure_strength_ < 0.5


def test_a_cube_with_masked_pixels(data_folder):
    data = np.load(data_folder / "salinas_a.npz")
    is_known = data["y"] > 0
    model = SubspaceClustering(6, structure=Grid((83, 86))).fit(np.where(is_known[:, None], data["X"], np.nan))
    assert (model.labels_[~is_known] == -1).all()
    assert clustering_accuracy(data["y"][is_known], model.labels_[is_known]) > 0.95


@pytest.mark.parametrize(("structure", "message"), [(Line(7), "each of X's 9 rows"), (Groups([0] * 9), "Grid, Line")])
def test_a_wrong_structure_is_named(structure, message):
    with pytest.raises(ValueError, match=message):
        SubspaceClustering(2, structure=structure).fit(np.eye(9))


def test_the_hierarchy_is_the_greedy_one(rng):
    from scipy import sparse

    weights = np.triu(rng.random((30, 30)) * (rng.random((30, 30)) < 0.4), 1)
    weights, labels = weights + weights.T, np.arange(30)
    tree = agglomerate(sparse.csr_array(weights))
    for count in range(29, 1, -1):
        names = np.unique(labels)
        members = (labels == names[:, None]).astype(float)
        links = members @ weights @ members.T
        closeness = np.triu(links / np.outer(links.sum(axis=1), links.sum(axis=1)), 1)
        first, second = names[list(np.unravel_index(closeness.argmax(), closeness.shape))]
        labels[labels == second] = first
        assert_allclose(adjusted_rand(labels, cut_tree(tree, count)), 1)


@pytest.mark.parametrize("seed", range(3))
def test_yes_or_no_answers_are_grouped_round_their_common_patterns(seed):
    rng = np.random.default_rng(seed)
    patterns, y = linalg.hadamard(8)[1:7] > 0, rng.integers(6, size=800)
    X = patterns[y] ^ (rng.random((800, 8)) < 0.07)
    assert clustering_accuracy(y, SubspaceClustering(6).fit_predict(X)) > 0.9


def test_many_noisy_points_on_subspaces_need_no_graph_beyond_the_sample():
    X, y = union_of_subspaces(5, 6, 9, 4000, noise=0.05)
    model = SubspaceClustering(5).fit(X)
    assert clustering_accuracy(y, model.labels_) > 0.998
    assert np.count_nonzero(model.affinity_matrix_.sum(axis=1)) <= 4000
