import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import sparsuit as ss
from sparsuit import datasets
from sparsuit import diagnostics as dg
from sparsuit.diagnostics import covering, guarantees


def test_principal_angles_are_accurate_at_both_ends(rng):
    angles = np.array([1e-9, 0.3, np.pi / 2 - 1e-9])
    U, V = np.eye(6, 3), np.vstack([np.diag(np.cos(angles)), np.diag(np.sin(angles))])
    assert_allclose(dg.principal_angles(U @ rng.random((3, 3)), V), angles, rtol=0, atol=1e-13)


@pytest.mark.parametrize("kind", ["orthoblock", "lorentzian", "exponential"])
def test_generated_subspaces_have_their_spectrum(kind):
    spectrum = datasets.model_spectrum(kind, 10, 6)
    bases = datasets.bases_with_spectrum(spectrum)
    X, y = datasets.points_on_bases(bases, 30, overlap=6, common=0.4)
    assert_allclose(dg.cross_spectrum(X[y == 0].T, X[y == 1].T), spectrum, atol=1e-10)
    assert dg.overlap(*bases) == 6
    assert_allclose(np.linalg.norm(X[y == 1] @ bases[1][:, :6], axis=1), 0.4)


def test_shifted_atoms_have_their_autocorrelation():
    assert_allclose(
        dg.cross_spectrum(*datasets.shifted_atom_bases(np.ones(4), [0, 1, 3, 4])), [1, 0.75, 0.25, 0], atol=1e-12
    )


def test_coherence_and_the_bounded_union_constant():
    assert dg.mutual_coherence([[2, 0], [0, 1]], [[-3, 4]]) == pytest.approx(0.8)
    assert dg.bounded_union_constant([[0.6, 0.8, 0], [0, 1, 0]], [[0.28, 0, 0.96], [0, 0, 1]]) == pytest.approx(0.6)


def test_covering_of_regular_shapes():
    fan = np.column_stack([np.cos(np.arange(6) * np.pi / 6), np.sin(np.arange(6) * np.pi / 6), np.zeros(6)])
    assert dg.covering_radius(fan) == dg.Quantity(pytest.approx(np.sin(np.pi / 12)))
    assert float(dg.covering_diameter(fan)) == pytest.approx(1)
    assert float(dg.covering_radius(np.eye(4))) == pytest.approx(np.sqrt(3) / 2)
    assert float(dg.inradius(np.eye(4))) == 0


def test_estimates_err_on_the_side_that_they_say(rng, monkeypatch):
    points = rng.standard_normal((40, 4))
    radius, ball = dg.covering_radius(points), dg.inradius(points)
    monkeypatch.setattr(covering, "_EXACT_POINTS", {})
    low, high = dg.covering_radius(points), dg.inradius(points)
    assert (radius.kind, ball.kind, low.kind, high.kind) == ("exact", "exact", "underestimate", "overestimate")
    assert 0.98 * radius.value < low.value <= radius.value
    assert ball.value <= high.value < 1.05 * ball.value


def test_an_estimate_never_guarantees():
    X, y = datasets.points_on_bases(datasets.bases_with_spectrum(np.zeros(10)), 100)
    assert {each.verdict for each in dg.coherence_condition(X, y).values()} == {"undecided"}


def two_subspaces(seed):
    rng = np.random.default_rng(seed)
    dimension = rng.integers(2, 4)
    return *datasets.points_on_bases(
        datasets.bases_with_spectrum(rng.random(dimension) ** 2), rng.integers(8, 30), random_state=rng
    ), dimension


@pytest.mark.parametrize("condition", [dg.coherence_condition, dg.disjoint_condition, dg.bounded_union_condition])
def test_omp_succeeds_whenever_a_condition_holds(condition):
    verdicts = []

    @given(st.integers(0, 10_000))
    def check(seed):
        X, y, dimension = two_subspaces(seed)
        is_exact = dg.exact_feature_selection(ss.self_express(X, dimension), y)
        for label, holds in condition(X, y).items():
            verdicts.append(bool(holds))
            assert is_exact[y == label].all() or not holds

    check()
    assert 5 <= sum(verdicts) < len(verdicts)


@pytest.mark.parametrize("condition", [dg.basis_pursuit_angle_condition, dg.basis_pursuit_dual_condition])
def test_basis_pursuit_succeeds_whenever_its_condition_holds(condition):
    verdicts = []
    for X, y, _ in map(two_subspaces, range(12)):
        verdicts.append(bool(condition(X, y)[0]))
        for point in np.flatnonzero(y == 0) if verdicts[-1] else ():
            rest = np.delete(X, point, axis=0).T
            sizes = (
                linprog(np.ones(2 * rest.shape[1]), A_eq=np.hstack([rest, -rest]), b_eq=X[point])
                .x.reshape(2, -1)
                .sum(axis=0)
            )
            assert sizes[np.delete(y, point) == 1].max() < 1e-8
    assert 3 <= sum(verdicts) < len(verdicts)


def test_omp_recovers_whenever_tropps_condition_holds(rng):
    verdicts = []
    for _ in range(60):
        A = rng.standard_normal((50, 60))
        verdicts.append(bool(dg.exact_recovery_condition(A, [0, 1, 2, 3])))
        assert not verdicts[-1] or all(
            each.tolist() == [0, 1, 2, 3] for each in ss.omp(A, A[:, :4] @ rng.standard_normal((4, 30)), 4).support
        )
    assert 5 <= sum(verdicts) < len(verdicts)
    assert not dg.exact_recovery_condition([[1, 2, 0], [0, 0, 1]], [0, 1])


def test_a_vectors_complexity_is_that_of_its_cheapest_superset(monkeypatch):
    groups, coef = ss.Groups(np.arange(12) // 3), np.eye(12)[4]
    assert dg.vector_complexity(coef, groups) == dg.Quantity(3 + 3)
    monkeypatch.setattr(guarantees, "_ENUMERABLE", 0)
    assert dg.vector_complexity(coef, groups) == dg.Quantity(3 + 3, "overestimate")


def test_restricted_eigenvalues(rng, monkeypatch):
    X, groups = rng.standard_normal((30, 8)), ss.Groups(np.arange(8) // 2)
    spectra = [np.linalg.eigvalsh(X[:, at : at + 2].T @ X[:, at : at + 2] / 30) for at in range(0, 8, 2)]
    assert_allclose(list(map(float, dg.restricted_eigenvalues(X, groups, 5))), [np.min(spectra), np.max(spectra)])
    exact = dg.restricted_eigenvalues(X, ss.Line(8), 20)
    monkeypatch.setattr(guarantees, "_ENUMERABLE", 0)
    sampled = dg.restricted_eigenvalues(X, ss.Line(8), 20)
    assert exact.smallest.value <= sampled.smallest.value < sampled.largest.value <= exact.largest.value
    assert (sampled.smallest.kind, sampled.largest.kind) == ("overestimate", "underestimate")


def test_the_bounds_at_values_worked_out_from_the_paper():
    assert dg.measurements_needed(10, distortion=0.5, risk=np.exp(-1)) == 974
    assert_allclose(
        dg.constrained_error_bounds(10, 1, n_samples=100, smallest=0.5, risk=6 * np.exp(-2)),
        [2 + 2 * 83.4**0.5, (428 / 50) ** 0.5],
    )
    assert dg.penalised_error_bound(10, 1, 14.8, risk=6 * np.exp(-2)) == pytest.approx((296 + 44) ** 0.5)
    assert dg.weak_sparsity_budget(10, [0, 1, 3], smallest=0.5, block_largest=2, excess=1) == pytest.approx(
        40 * (3.4 + 1.5 * np.log(2))
    )
    assert dg.compressible_budget(10, 2, smallest=0.5, block_largest=2) == 640


@given(st.integers(0, 1000))
def test_theorem_nines_budget_is_enough(seed):
    rng, groups = np.random.default_rng(seed), ss.Groups(np.arange(10) // 2)
    X, target = rng.standard_normal((200, 10)), datasets.structured_signal(groups, 1, random_state=rng)
    y = X @ target + rng.standard_normal(200)
    residual, spectrum = np.sum((y - X @ target) ** 2), np.linalg.eigvalsh(X.T @ X / 200)
    explained = y @ y - residual
    budget = dg.greedy_budget(
        groups.complexity(target != 0),
        smallest=spectrum[0],
        block_largest=spectrum[-1],
        explained=explained,
        excess=explained / 3,
    )
    assert ss.struct_omp(X, y, groups, budget=budget, gain="projected").residual_norm ** 2 <= residual + explained / 3


def test_the_report_names_the_closest_pair(rng):
    near = datasets.bases_with_spectrum([0.99, 0.98, 0])
    X, y = datasets.points_on_bases([np.pad(basis, [(0, 14), (0, 0)]) for basis in near] + [np.eye(20)[:, 10:12]], 80)
    report = dg.subspace_report(X + 0.02 * rng.standard_normal(X.shape), np.array(list("abc"))[y])
    assert (report.dimensions.tolist(), report.pairs[0].labels) == ([3, 3, 2], ("a", "b"))
    assert "a and b" in str(report)
