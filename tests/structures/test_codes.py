import itertools
from math import log2

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sparsuit as ss
from sparsuit.structures import random_field
from sparsuit.structures.blocks import Blocks
from sparsuit.structures.growth import Growth
from tests.structures.examples import structures


def kraft_sum(structure):
    masks = itertools.islice(itertools.product([False, True], repeat=structure.n_features), 1, None)
    return sum(2.0 ** -structure.coding_length(np.flatnonzero(mask)) for mask in masks)


@pytest.mark.parametrize("name", structures(8))
def test_krafts_inequality(name):
    structure = structures(8)[name]
    assert 0 < kraft_sum(structure) <= 1 + 1e-12
    assert structure.coding_length([]) == structure.complexity([]) == 0


@pytest.mark.parametrize("name", ["forest", "leaf tree", "wavelets"])
def test_tree_codes_waste_nothing(name):
    assert kraft_sum(structures(8)[name]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("graph", "is_forest"), [(ss.Graph([(0, 1), (1, 2), (1, 3), (5, 6)]), True), (ss.Grid((2, 4)), False)]
)
def test_a_large_random_field_is_exact_on_forests_and_bounded_elsewhere(graph, is_forest, monkeypatch):
    field = ss.RandomField(graph, field=-0.5, coupling=1.0)
    exact = field.coding_length([1, 2])
    monkeypatch.setattr(random_field, "_ENUMERABLE", 0)
    excess = field.coding_length([1, 2]) - exact
    assert abs(excess) < 1e-12 if is_forest else excess > 0


def test_the_papers_formulas():
    assert ss.Unstructured(16).coding_length([1, 5, 9]) == pytest.approx(3 * log2(32))
    assert ss.Groups([0] * 3 + [1] * 4 + [2, 3, 4, 5]).coding_length(range(7)) == pytest.approx(2 * log2(12))
    assert ss.Groups([0, 0, 1, 1]).coding_length([0]) == np.inf
    assert ss.Groups([0, 0, 1, 1]).complexity([0]) == 2 + 2
    assert ss.Grid((4, 5)).coding_length([0, 1, 5, 19]) == pytest.approx(2 * log2(40) + 2 * log2(5) * 4)
    assert ss.Line(512).complexity([3, 4, 5, 9]) == 2 * 9 + 4
    leaves = ss.Tree((np.arange(15) - 1) // 2, variables="leaves")
    assert leaves.coding_length([0, 1, 7]) == pytest.approx(5 * log2(3))
    independent = ss.RandomField([], n_features=40, field=-np.log(39), coupling=0)
    assert independent.coding_length([2, 3]) == pytest.approx(2 * log2(40) - 38 * log2(1 - 1 / 40))


def test_the_cheapest_cover_is_found_where_greed_fails():
    blocks = ss.Blocks([[1, 2, 3, 4], [0, 1, 2], [3, 4, 5], [0], [5], [0, 5, 6]])
    assert blocks.coding_length(range(6)) == pytest.approx(2 * (1 + log2(6)))
    assert blocks.complexity([0, 5]) == pytest.approx(3 + 1 + log2(6))


@pytest.mark.parametrize("name", [name for name, each in structures(16).items() if not isinstance(each, Blocks)])
@pytest.mark.parametrize("own_blocks", [True, False])
def test_updated_prices_are_those_computed_afresh(name, own_blocks, rng):
    structure = structures(16)[name]
    growth = Growth(structure.pricing(None if own_blocks else [rng.choice(16, 3) for _ in range(20)]))
    while np.isfinite(growth.prices).any():
        growth.add(rng.choice(np.flatnonzero(growth.prices <= np.median(growth.prices[growth.prices < np.inf]))))
        support = np.flatnonzero(growth.covered)
        unions = [np.union1d(support, growth.blocks.at(block)) for block in range(len(growth.prices))]
        totals = [structure.complexity(union) if len(union) > len(support) else np.inf for union in unions]
        assert_allclose(growth.complexity + growth.prices.astype(float), totals, rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [[0, 1, 0, 1], list("abab"), [7, 30, 7, 30], pd.Series(list("xyxy"), dtype="category")]
)
def test_equal_labels_form_a_group_wherever_they_stand(labels):
    assert_array_equal(ss.Groups(labels).blocks().toarray(), [[1, 0, 1, 0], [0, 1, 0, 1]])


def test_features_without_a_label_stand_alone():
    assert ss.Groups([1.0, np.nan, 1.0, np.nan, None]).names == [1.0, None, None, None]


def test_every_way_to_give_a_graph():
    edges = [(0, 1), (2, 1), (3, 3), (3, 0), (0, 1)]
    matrix = sparse.coo_array((np.full(5, -0.5), np.transpose(edges)), (4, 4))
    expected = nx.to_numpy_array(nx.Graph([(0, 1), (1, 2), (0, 3)]), range(4))
    for given in (edges, np.array(edges), pd.DataFrame(edges), matrix, matrix.toarray(), nx.MultiDiGraph(edges[::-1])):
        assert_array_equal(ss.Graph(given).adjacency.toarray(), expected)
    assert (ss.Graph(nx.grid_2d_graph(3, 4)).adjacency != ss.Grid((3, 4)).adjacency).nnz == 0
    assert ss.Graph(edges).bind(9).adjacency.shape == (9, 9)


def test_a_hub_does_not_blow_up_the_blocks():
    assert ss.Graph(nx.star_graph(10_000)).blocks().nnz < 50_000


@pytest.mark.parametrize("shape", [(32,), (16, 8), (8, 8, 8), (11, 14)])
def test_an_impulse_lights_a_rooted_wavelet_subtree(shape):
    tree, signal = ss.WaveletTree(shape), np.zeros(shape)
    signal[(5,) * len(shape)] = 1
    coef = pywt.coeffs_to_array(pywt.wavedecn(signal, "haar", "periodization"), padding=np.nan)[0].ravel()
    assert_array_equal(np.isnan(coef), tree.is_padding)
    assert np.isfinite(tree.coding_length(np.abs(coef) > 1e-12))
    assert tree.coding_length([np.flatnonzero(np.abs(coef) > 1e-12)[-1]]) == np.inf


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ss.Tree([-1, 2, 3, 2]), "cycle through node 2"),
        (lambda: ss.Tree([-1, 0, 7]), "node 2 has the parent 7"),
        (lambda: ss.Groups([[0, 9]], n_features=5), "index 9.*5 features"),
        (lambda: ss.Groups([[0, 9]]).bind(5), "index 9.*5 features"),
        (lambda: ss.Groups([[0, -1]]), "index -1"),
        (lambda: ss.Groups([0, 0, 1]).bind(5), "has 3 features, but the data has 5"),
        (lambda: ss.Graph([(0, 9)]).bind(5), "index 9.*5 features"),
        (lambda: ss.Graph(np.ones((3, 4))), r"square.*\(3, 4\)"),
        (lambda: ss.Line(4).complexity([4]), "index 4"),
        (lambda: ss.Grid((3, 0)), "each side"),
        (lambda: ss.Unstructured(4, costs=[1, 1, 1, 1]), "add 1 or more"),
        (lambda: ss.WaveletTree(16, level=9), "too deep"),
    ],
)
def test_bad_structures_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
