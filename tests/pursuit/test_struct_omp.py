import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsuit as ss
from sparsuit.datasets import gaussian_matrix, strongly_sparse_line
from sparsuit.metrics import relative_error
from tests import oracles
from tests.structures.examples import structures

I3 = np.eye(3)


@pytest.mark.parametrize(
    "name", [name for name in structures(16) if name not in ("overlapping groups", "groups and singletons", "blocks")]
)
@pytest.mark.parametrize("gain", ["cheap", "projected"])
def test_matches_the_papers_algorithm(name, gain, rng):
    structure = structures(16)[name]
    A, y = rng.standard_normal((30, 16)) + 0.5, rng.standard_normal((30, 2))
    blocks = [np.flatnonzero(row) for row in structure.blocks().toarray()]
    fit = ss.struct_omp(A, y, structure, budget=13, gain=gain, shared_support=True)
    assert_allclose(fit.coef, oracles.struct_omp(A, y, structure, blocks, 13, gain), atol=1e-10)
    assert fit.complexity[0] == pytest.approx(structure.complexity(fit.support[0]))


@pytest.mark.parametrize("gain", ["cheap", "projected"])
def test_complex_data_and_the_papers_blocks(gain, rng):
    A, y = rng.standard_normal((25, 30, 2)) @ [1, 1j], rng.standard_normal((25, 2)) @ [1, 1j]
    blocks = [range(max(i - 1, 0), min(i + 2, 30)) for i in range(30)]
    fit = ss.struct_omp(A, y, ss.Line(30), budget=20, gain=gain, blocks=blocks)
    assert_allclose(fit.coef, oracles.struct_omp(A, y, ss.Line(30), blocks, 20, gain), atol=1e-10)


def test_singleton_blocks_give_omp(rng):
    A, y = rng.standard_normal((200, 256)), rng.standard_normal((200, 2))
    fit, plain = (ss.struct_omp(A, y, ss.Unstructured(256), budget=1495, path=True), ss.omp(A, y, 150, path=True))
    assert_allclose(fit.path, plain.path, atol=1e-9)
    assert_array_equal(fit.order, plain.order)


def test_a_block_that_joins_two_runs_comes_before_any_gain():
    y = np.zeros(16)
    y[[2, 4, 12]] = 9, 8, 1
    fit = ss.struct_omp(np.eye(16), y, ss.Line(16), budget=99, blocks=[[j] for j in range(16)])
    assert fit.order.tolist() == [2, 4, 3, 12]


def test_the_block_that_passes_the_budget_is_kept(rng):
    fit = ss.struct_omp(np.eye(8), np.arange(8.0), ss.Groups(np.arange(8) // 2), budget=5)
    assert ([block.tolist() for block in fit.blocks], fit.complexity, fit.stop_reason) == (
        [[6, 7], [4, 5]],
        10,
        "budget",
    )


@pytest.mark.parametrize("penalty", [0.05, 0.5, 1e4])
def test_a_penalty_keeps_the_best_fit_on_the_path(penalty, rng):
    A, line = rng.standard_normal((60, 40)), ss.Line(40)
    y = A[:, 5:9].sum(axis=1) + 0.3 * A[:, 30] + 0.2 * rng.standard_normal(60)
    steps = np.column_stack([np.zeros(40), ss.struct_omp(A, y, line, budget=999, path=True).path]).T
    best = min(steps, key=lambda x: np.sum((y - A @ x) ** 2) + penalty * line.complexity(x != 0))
    fit = ss.struct_omp(A, y, line, penalty=penalty)
    assert_allclose(fit.coef, best)
    assert fit.stop_reason == "penalty"


def test_only_the_group_that_is_needed_is_named():
    fit = ss.struct_omp(I3, [2, 1, 0], ss.Groups({"first": [0, 1], "second": [1, 2]}))
    assert (fit.coef.tolist(), fit.groups) == ([2, 1, 0], ["first"])


def test_a_feature_in_no_group_can_be_chosen_alone():
    assert ss.struct_omp(I3, [0, 0, 5], ss.Groups([[0, 1]])).support.tolist() == [2]


def test_blocks_of_ones_own_are_widened_to_whole_groups():
    fit = ss.struct_omp(np.eye(4), [0, 0, 1, 2], ss.Groups([0, 0, 1, 1]), budget=9, blocks=[[0], [3]])
    assert (fit.coef.tolist(), fit.complexity) == ([0, 0, 1, 2], 4)


def test_a_hub_isolated_nodes_and_self_loops(rng):
    graph = nx.star_graph(10_000).to_directed()
    graph.add_edges_from([(5, 5), (10_001, 10_001), (7, 8)])
    A, x = rng.standard_normal((300, 10_002)), np.zeros(10_002)
    x[[0, 7, 8, 900, 10_001]] = 1
    assert_allclose(ss.struct_omp(A, A @ x, ss.Graph(graph), budget=60).coef, x, atol=1e-9)


def test_more_features_than_measurements_ends_in_an_exact_fit(rng):
    fit = ss.struct_omp(rng.standard_normal((10, 50)), rng.standard_normal(10), ss.Line(50), budget=999)
    assert (fit.stop_reason, np.count_nonzero(fit.coef)) == ("exact_fit", 10)


def test_a_zero_signal_has_no_blocks():
    fit = ss.struct_omp(I3, np.column_stack([np.zeros(3), [0, 2, 0]]), ss.Line(3), budget=9, path=True)
    assert fit.path.tolist() == [[[0], [0]], [[0], [2]], [[0], [0]]]


def test_a_structure_of_the_wrong_size():
    with pytest.raises(ValueError, match="has 4 features, but the data has 3"):
        ss.struct_omp(I3, [1, 2, 3], ss.Line(4))


def test_the_papers_line(rng):
    errors = []
    for _ in range(20):
        A, x = gaussian_matrix(192, 512, random_state=rng), strongly_sparse_line(random_state=rng)
        y = A @ x + 0.01 * rng.standard_normal(192)
        errors.append(relative_error(x, ss.struct_omp(A, y, ss.Line(512), budget=136).coef))
    assert np.mean(errors) < 0.038


def test_with_no_budget_backward_steps_leave_the_true_support(rng):
    A, x = gaussian_matrix(192, 512, random_state=rng), strongly_sparse_line(random_state=rng)
    fit = ss.struct_omp(A, A @ x + 0.01 * rng.standard_normal(192), ss.Line(512), path=True)
    assert_array_equal(fit.support, np.flatnonzero(x))
    assert_allclose(fit.path[:, -1], fit.coef, atol=1e-10)
    assert fit.stop_reason == "code_length"


def test_with_no_budget_a_thin_shape_is_found_and_noise_is_not(rng):
    image, A = np.zeros((30, 30)), rng.standard_normal((220, 900))
    image[5, 4:25] = image[5:24, 24] = 1
    fit = ss.struct_omp(A, np.column_stack([A @ image.ravel(), rng.standard_normal(220)]), ss.Grid((30, 30)))
    assert [each.tolist() for each in fit.support] == [np.flatnonzero(image).tolist(), []]
