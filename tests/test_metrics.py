import pytest

from sparsuit import metrics


def test_accuracy_matches_labels_one_to_one():
    assert metrics.clustering_accuracy([0, 0, 0, 1, 1, 2], [5, 5, 9, 7, 7, 7]) == pytest.approx(4 / 6)


def test_a_point_left_out_is_right_only_if_it_is_an_outlier():
    assert metrics.clustering_accuracy([0, 0, 1, 1], [0, 0, -1, -1]) == 0.5
    assert metrics.clustering_accuracy([0, 0, -1, -1], [0, 0, -1, -1]) == 1


def test_exact_feature_selection_is_all_or_nothing():
    codes = [[0, 1, 0, 0], [1, 0, 1e-9, 0], [0, 0, 0, -2], [0, 0, 0, 0]]
    assert metrics.exact_feature_selection(codes, list("aabb")).tolist() == [True, False, True, False]
    assert metrics.exact_feature_selection_rate(codes, list("aabb")) == 0.5


def test_lengths_that_disagree():
    with pytest.raises(ValueError, match="3 entries, but labels has 2"):
        metrics.clustering_accuracy([0, 1, 1], [0, 1])
