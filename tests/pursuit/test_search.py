"""The search's own moves, its code length, and the objectives that Python fits for it."""

import itertools
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsuit as ss
from sparsuit import datasets, imaging
from sparsuit.metrics import relative_error
from sparsuit.pursuit.code_length import prior_bits
from sparsuit.pursuit.dictionary import make_dictionary, with_rounded
from sparsuit.pursuit.search.on_demand import on_demand
from sparsuit.structures.growth import Growth
from tests.structures.examples import structures

BUMPS = np.exp(-((np.linspace(0, 1, 100)[:, None] - np.linspace(0, 1, 300)) ** 2) / 0.01)
CODED = [name for name, each in structures(8).items() if not isinstance(each, ss.Blocks | ss.RandomField)]


def bits_of(growth):
    totals, costs = growth.support.totals, growth.support.costs
    return prior_bits(*totals[["bits", "size", "n_pieces", "n_cut"]].item(), costs.n_places, costs.grows_freely)


@pytest.mark.parametrize("structure", [ss.Unstructured(12), ss.Line(12), ss.Grid((3, 4)), structures(8)["graph"]])
def test_the_code_length_obeys_krafts_inequality(structure):
    growth, total = Growth(structure.pricing()), 0.0
    for mask in itertools.islice(itertools.product([False, True], repeat=structure.n_features), 1, None):
        growth.move_to(np.flatnonzero(mask).tolist())
        total += 2 ** -bits_of(growth)
    assert 0.05 < total <= 1


@pytest.mark.parametrize("name", [*CODED, "random field"])
def test_drops_leave_the_totals_and_prices_of_a_fresh_support(name, rng):
    structure = structures(32)[name]
    growth = Growth(structure.pricing())
    for _ in range(40):
        blocks = rng.choice(growth.blocks.n_sets, rng.integers(12)).tolist()
        fresh = Growth(structure.pricing())
        growth.move_to(blocks), fresh.move_to(blocks)
        assert growth.complexity == pytest.approx(structure.complexity(growth.covered), abs=1e-9)
        assert bits_of(growth) == pytest.approx(bits_of(fresh), abs=1e-9)
        assert_allclose(growth.prices, fresh.prices, atol=1e-4)


@pytest.mark.parametrize(
    "solve",
    [
        lambda y: ss.struct_omp(BUMPS, y, ss.Line(300)),
        lambda y: ss.struct_omp(BUMPS, y, ss.Line(300), budget=100),
        lambda y: ss.struct_omp(BUMPS, y, ss.Groups(np.arange(300) // 10), gain="projected"),
        lambda y: ss.omp(BUMPS, y, 30, rule="ols"),
        lambda y: ss.omp(BUMPS, y, 60),
    ],
)
def test_nearly_dependent_columns_give_their_true_residual(solve, rng):
    y = BUMPS[:, [50, 150, 240]].sum(axis=1, keepdims=True) + 0.01 * rng.standard_normal((100, 20))
    fit = solve(y)
    assert_allclose(fit.residual_norm, np.linalg.norm(y - BUMPS @ fit.coef, axis=0), rtol=1e-6)
    assert 0.05 < fit.residual_norm.min() < fit.residual_norm.max() < 0.2
    assert "exact_fit" not in fit.stop_reason


def test_swaps_undo_an_early_mistake(rng):
    y = BUMPS[:, [50, 150, 240]].sum(axis=1, keepdims=True) + 0.01 * rng.standard_normal((100, 5))
    fit = ss.struct_omp(BUMPS, y, ss.Line(300), path=True)
    assert np.abs(fit.coef).max() < 2
    assert np.median(fit.n_nonzero) == 3
    assert_allclose(fit.path[..., -1], fit.coef, atol=1e-8)


@pytest.mark.parametrize("solve", [ss.omp, lambda A, y: ss.struct_omp(A, y, ss.Line(300)), ss.recover])
def test_a_matrix_and_its_operator_agree(solve, rng):
    A, x = rng.standard_normal((100, 300)), np.zeros(300)
    x[rng.choice(300, 15, replace=False)] = rng.choice([-1, 1], 15)
    y = A @ x + rng.standard_normal(100)
    assert_allclose(solve(aslinearoperator(A), y).coef, solve(A, y).coef, atol=1e-9)


@pytest.mark.parametrize("solve", [ss.omp, lambda A, y: ss.struct_omp(A, y, ss.Unstructured(3000))])
def test_a_large_operator_stops_where_its_matrix_does(solve, rng):
    A, x = rng.standard_normal((1500, 3000)), np.zeros(3000)
    x[rng.choice(3000, 200, replace=False)] = rng.choice([-1, 1], 200)
    y = A @ x + 2 * rng.standard_normal(1500)
    by_matrix, by_operator = solve(A, y), solve(aslinearoperator(A), y)
    assert relative_error(x, by_matrix.coef) < 0.08
    assert relative_error(by_matrix.coef, by_operator.coef) < 0.03
    assert by_operator.residual_norm == pytest.approx(np.linalg.norm(y - A @ by_operator.coef))


@pytest.mark.parametrize("name", ["unstructured", "groups", "overlapping groups", "line", "grid", "graph", "wavelets"])
def test_many_signals_are_each_searched_as_if_alone(name, rng):
    structure, A = structures(64)[name], rng.standard_normal((48, 64))
    x = np.transpose([datasets.structured_signal(structure, 2, random_state=seed) for seed in range(60)])
    y = A @ x + 0.02 * rng.standard_normal((48, 60))
    for options in {}, {"budget": 25}:
        together = ss.struct_omp(A, y, structure, **options)
        assert_allclose(together.coef.T, [ss.struct_omp(A, each, structure, **options).coef for each in y.T], atol=0.03)
        for blocks, support in zip(together.blocks, together.support, strict=True):
            assert_array_equal(np.unique(np.concatenate([support[:0], *blocks])), support)


def test_a_tree_keeps_its_roots(rng):
    tree, A = ss.Tree((np.arange(127) - 1) // 2), rng.standard_normal((60, 127))
    fit = ss.struct_omp(A, A[:, 100] + 0.01 * rng.standard_normal(60), tree)
    assert fit.support.tolist() == [0, 2, 5, 11, 24, 49, 100]


def test_a_support_larger_than_the_first_memory(rng):
    A = rng.standard_normal((600, 500))
    fit = ss.struct_omp(A, A @ np.ones((500, 2)), ss.Line(500), budget=1e4)
    assert_allclose(fit.coef, 1)


@pytest.mark.parametrize("options", [{}, {"rule": "ols"}, {"observed": np.arange(400).reshape(40, 10) % 7 > 0}])
@pytest.mark.parametrize("n_nonzero", [3, None])
def test_non_negative_codes_share_a_support(options, n_nonzero, rng):
    A, x = rng.standard_normal((40, 90)), np.zeros((90, 10))
    x[[4, 50, 70]] = rng.uniform(0, 2, (3, 10)) * (rng.random((3, 10)) < 0.8)
    y = A @ x - A[:, [20]] * 0.3 + 0.05 * rng.standard_normal((40, 10))
    fit = ss.omp(A, y, n_nonzero, positive=True, shared_support=True, **options)
    support, observed = fit.support[0], options.get("observed", np.ones(y.shape, bool))
    assert {4, 50, 70} <= set(support)
    assert 20 not in support
    assert n_nonzero in (None, len(support))
    expected = [nnls(A[rows][:, support], signal[rows])[0] for signal, rows in zip(y.T, observed.T, strict=True)]
    assert_allclose(fit.coef[support].T, expected, atol=1e-9)


def test_a_shared_non_negative_search_ends_where_no_atom_helps(rng):
    y = BUMPS @ rng.random((300, 3))
    fit = ss.omp(BUMPS, y, 90, positive=True, shared_support=True)
    assert fit.coef.min() >= 0
    assert relative_error(y, BUMPS @ fit.coef) < 1e-4


def test_errors_in_a_users_code_reach_the_user(rng):
    class Broken(ss.Structure):
        def coding_length(self, support):
            return 1 / (2 - len(support))

    with pytest.raises(ZeroDivisionError):
        ss.struct_omp(np.eye(4), [1, 2, 3, 4], Broken(4), budget=99)
    fast, calls = imaging.random_sampling(9000, 900), itertools.count()
    failing = LinearOperator(fast.shape, lambda x: fast @ x * [1][next(calls) // 12], fast.rmatvec, dtype=float)
    with pytest.raises(IndexError):
        ss.struct_omp(failing, rng.standard_normal(900), ss.Line(9000), budget=500)


def test_a_structure_that_is_changed_is_priced_again():
    field = ss.RandomField(ss.Line(4), field=-1, coupling=0)
    for field.coupling in 0.0, 2.0:
        fit = ss.struct_omp(np.eye(4), [0, 1, 0, 0], field, budget=9)
        assert fit.complexity == pytest.approx(field.complexity(fit.support))


def test_a_stored_fit_holds_only_its_own_blocks(rng):
    A = rng.standard_normal((30, 20_000))
    fit = ss.struct_omp(A, A[:, 7], ss.Line(20_000))
    assert len(stored := pickle.dumps(fit)) < 5000
    assert [block.tolist() for block in pickle.loads(stored).blocks] == [[7]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_rows", [255, 288])
def test_columns_copied_on_demand_give_the_answer_of_a_whole_copy(rng, order, n_rows):
    A = np.array(rng.standard_normal((n_rows, 1101)) * 10 ** rng.uniform(-3, 3, 1101), order=order)
    x = np.zeros(1101)
    x[[*range(5, 15), *range(1091, 1101)]] = rng.choice([-1, 1], 20)
    y = A / np.linalg.norm(A, axis=0) @ x + 0.01 * rng.standard_normal(n_rows)
    dictionary, _ = on_demand(A)
    whole = with_rounded(make_dictionary([A]))
    assert np.abs(dictionary.rounded - whole.rounded).max() <= 1
    for rule in {}, {"budget": 45}:
        alone = ss.struct_omp(A, y, ss.Line(1101), path=True, **rule)
        together = ss.struct_omp(A, np.column_stack([y, y]), ss.Line(1101), **rule)
        np.testing.assert_allclose(alone.coef, together.coef[:, 0], rtol=1e-9)
        assert set(np.flatnonzero(x)) <= set(alone.support)


def test_a_large_matrix_of_alike_columns_gets_a_steady_fit(rng):
    A = np.exp(-((np.linspace(0, 1, 400)[:, None] - np.linspace(0, 1, 700)) ** 2) / 0.01)
    y = A[:, [100, 300, 550]].sum(axis=1) + 0.01 * rng.standard_normal(400)
    fit = ss.struct_omp(A, y, ss.Line(700))
    assert np.abs(fit.coef).max() < 3
    assert np.linalg.norm(y - A @ fit.coef) < 0.25


@pytest.mark.parametrize("value", [0.0, 1e-200, 1e200])
def test_a_large_matrix_may_have_a_column_of_any_size(rng, value):
    A = rng.standard_normal((256, 1024))
    y = A[:, 3] + A[:, 4] * (value > 0)
    A[:, 4] *= value
    assert ss.struct_omp(A, y, ss.Line(1024)).support.tolist() == ([3, 4] if value else [3])


def test_a_long_search_among_decays_stays_finite():
    """Rounding can make columns look independent of a nearly singular support."""
    problem = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "random_problems.py"))["random_problem"](
        672
    )
    fit = ss.struct_omp(problem.A, problem.y, problem.structure)
    assert problem.name.startswith("decay")
    assert np.linalg.norm(problem.A @ fit.coef - problem.y) < 0.005 * np.linalg.norm(problem.y)
