import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from sparsuit import omp, plot


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_affinity_is_sorted_by_cluster(ax):
    labels = np.array([1, 0, 1, 0])
    assert_array_equal(
        plot.affinity(labels[:, None] == labels, labels, ax=ax).images[0].get_array(),
        np.kron(np.eye(2), np.ones((2, 2))),
    )


def test_a_pursuits_path(ax):
    lines = plot.selection_path(omp(np.eye(3), [1, 0, 2], 2, path=True), ax=ax).lines
    assert [line.get_ydata().tolist() for line in lines] == [[0, 0, 1], [0, 2, 2]]


def test_tracks_are_pairs_of_coordinates(ax):
    assert_array_equal(plot.tracks([[0, 1, 2, 3]], [-1], ax=ax).collections[0].get_segments(), [[[0, 1], [2, 3]]])


def test_names_with_dollar_signs_are_drawn_as_typed(ax):
    plot.cross_spectra({r"$\oops$": [1, 0.5]}, ax=ax).figure.draw_without_rendering()
    assert_array_equal(ax.lines[0].get_ydata(), [1, 0.5])


def test_a_phase_diagram_marks_one_half(ax):
    assert_allclose(
        plot.phase_diagram([0, 1], [0, 1], [[1, 0], [1, 0]], ax=ax).collections[1].get_paths()[0].vertices[:, 0], 0.5
    )
