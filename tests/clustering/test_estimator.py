import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from sparsuit import SubspaceClustering
from sparsuit.clustering import span
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy, relative_error
from sparsuit.pursuit.batched import forms


def accuracy(X, y, **options):
    return clustering_accuracy(y, SubspaceClustering(len(np.unique(y)), **options).fit_predict(X))


@pytest.mark.parametrize("affinity", ["auto", "whitened", "ridge", "omp", "l1", "neighbors"])
@pytest.mark.parametrize("assign", ["spectral", "consensus"])
def test_every_graph_and_assignment(affinity, assign):
    assert accuracy(*union_of_subspaces(4, 3, 20, 50, noise=0.05), affinity=affinity, assign=assign) > 0.97


@pytest.mark.parametrize("n_each", [60, 6000])
def test_subspaces_that_intersect(n_each):
    assert accuracy(*union_of_subspaces(5, 6, 9, n_each)) >= 0.995


def test_clusters_that_differ_only_in_distance_from_the_origin():
    X, y = make_blobs(300, centers=[[3, 3], [9, 9], [18, 18]], cluster_std=0.7, random_state=0)
    assert accuracy(X, y) == 1


def test_a_large_curved_set_gets_a_graph_of_its_own(rng):
    X, y = load_digits(return_X_y=True)
    X, y = np.vstack([X, X, X]) + rng.normal(0, 3, (3 * len(X), 64)), np.tile(y, 3)
    model = SubspaceClustering(10).fit(X)
    assert (model.affinity_matrix_.sum(axis=1) > 0).all()
    assert clustering_accuracy(y, model.labels_) > 0.8


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("offset", [0, 2])
def test_the_subspaces_are_recovered(noise, offset):
    X, y = union_of_subspaces(3, [2, 4, 6], 30, 90, noise=noise, offset=offset)
    clean, _ = union_of_subspaces(3, [2, 4, 6], 30, 90, offset=offset)
    model = SubspaceClustering().fit(X[:200])
    assert (sorted(model.dimensions_), model.affine_) == ([2, 4, 6], bool(offset))
    labels = np.append(model.labels_, model.predict(X[200:]))
    assert clustering_accuracy(y, labels) == 1
    distances = model.transform(X)
    for cluster, (basis, centre) in enumerate(zip(model.bases_, model.offsets_, strict=True)):
        members = clean[labels == cluster]
        assert linalg.subspace_angles(basis, linalg.orth((members - members[0]).T, 1e-9)).max() < 1e-6 + 2 * noise
        assert_allclose(
            distances[:, cluster], np.linalg.norm((X - centre) @ linalg.null_space(basis.T), axis=1), atol=1e-6
        )


@pytest.mark.parametrize("count", [1, 2, 7, 20])
def test_the_number_of_clusters_is_found(count):
    assert SubspaceClustering().fit(union_of_subspaces(count, 4, 40, 50, noise=0.1)[0]).n_clusters_ == count


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("n_clusters", [5, None])
def test_outliers_are_found_without_a_fraction(noise, n_clusters):
    X, y = union_of_subspaces(noise=noise, outliers=0.2)
    model = SubspaceClustering(n_clusters, reject_outliers=True).fit(X)
    assert roc_auc_score(y < 0, model.outlier_score_) > 0.99
    assert clustering_accuracy(y, model.labels_) > 0.99
    assert_array_equal(model.predict(X), model.labels_)
    assert model.confidence_[y < 0].max() < model.confidence_[y >= 0].min()


def test_a_true_cluster_of_high_dimension_is_not_taken_for_outliers():
    assert accuracy(*union_of_subspaces(4, [3, 3, 3, 30], 50, 90, noise=0.02)) > 0.99


def test_missing_entries_are_completed():
    X, y = union_of_subspaces(n_points=60, missing=0.3)
    X[7], y[7] = np.nan, -1
    before = X.copy()
    model = SubspaceClustering(5).fit(X)
    assert clustering_accuracy(y, model.labels_) == 1
    assert relative_error(union_of_subspaces(n_points=60)[0][y >= 0], model.complete(X)[y >= 0]) < 0.01
    assert_array_equal(X, before)


def peak_bytes(call):
    call()
    tracemalloc.start()
    result, peak = call(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def test_word_counts_stay_sparse(rng):
    y = rng.integers(4, size=1500)
    words = np.where(
        rng.random((1500, 40)) < 0.5,
        y[:, None] * 300 + rng.integers(300, size=(1500, 40)),
        rng.integers(100_000, size=(1500, 40)),
    )
    X = sparse.csr_matrix((np.ones(words.size, int), words.ravel(), np.arange(1501) * 40), (1500, 100_000))
    score, peak = peak_bytes(lambda: accuracy(X, y))
    assert score > 0.98
    assert peak < 0.5 * 8 * np.prod(X.shape)


def test_no_square_matrix_is_held_beyond_the_budget(monkeypatch):
    monkeypatch.setattr(forms, "GRAM_BYTES", 1 << 20)
    X, y = union_of_subspaces(3, 4, 20, 3000)
    score, peak = peak_bytes(lambda: accuracy(X, y, affinity="omp", refine=False))
    assert score == 1
    assert peak < len(X) ** 2


def test_the_choice_can_be_passed_back():
    X, _ = union_of_subspaces(4, 4, 10, 60, noise=0.4)
    model = SubspaceClustering(4).fit(X)
    assert_array_equal(SubspaceClustering(4, affinity=model.affinity_).fit_predict(X), model.labels_)


def test_in_a_pickled_pipeline():
    X, y = union_of_subspaces(3, 3, 15, 40)
    pipeline = pickle.loads(pickle.dumps(make_pipeline(Normalizer(), SubspaceClustering()).fit(X)))
    assert clustering_accuracy(y, pipeline.predict(X)) == 1


@pytest.mark.parametrize(("name", "floor"), [("yaleb", 0.95), ("coil20", 0.86), ("orl", 0.82)])
def test_public_images(data_folder, name, floor):
    data = np.load(data_folder / f"{name}.npz")
    assert accuracy(data["X"], data["y"]) >= floor


@pytest.mark.parametrize("n_clusters", [3, None])
def test_a_line_among_larger_subspaces_is_not_one_point(n_clusters):
    X, y = union_of_subspaces(3, [1, 3, 5], 20, 50)
    assert clustering_accuracy(y, SubspaceClustering(n_clusters).fit_predict(X)) == 1


def test_lines_are_counted(rng):
    X = np.vstack([np.outer(rng.standard_normal(20), direction) for direction in rng.standard_normal((12, 8))])
    assert SubspaceClustering().fit(X).dimensions_.tolist() == [1] * 12


def test_few_points_in_many_features_do_not_make_a_subspace_of_themselves(data_folder):
    data = np.load(data_folder / "yaleb.npz")
    model = SubspaceClustering(4).fit(data["X"][data["y"] < 4])
    assert (model.dimensions_ <= 0.55 * np.bincount(model.labels_)).all()


@pytest.mark.parametrize("offset", [0, 1])
def test_few_points_in_many_dimensions_get_the_same_model_in_their_span(monkeypatch, offset):
    X, truth = union_of_subspaces(3, [2, 3, 4], 1000, 30, noise=0.05, offset=offset)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    found = SubspaceClustering(3).fit(X)
    monkeypatch.setattr(span, "_FEATURES_EACH", np.inf)
    expected = SubspaceClustering(3).fit(X)
    assert clustering_accuracy(truth, found.labels_) == 1
    assert_allclose(found.transform(X), expected.transform(X), atol=1e-8)
    assert_allclose(found.complete(holed), expected.complete(holed), atol=1e-8)


def test_only_obvious_clusters_skip_the_search():
    obvious, doubtful = (union_of_subspaces(3, 3, 30, 60, noise=noise)[0] for noise in (0.02, 0.6))
    assert len(SubspaceClustering(3).fit(obvious).candidates_["score"]) == 1
    assert len(SubspaceClustering(3).fit(doubtful).candidates_["score"]) > 10
