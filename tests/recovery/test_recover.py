import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sparsuit as ss
from sparsuit import datasets
from sparsuit.metrics import relative_error
from sparsuit.recovery.passing import setting
from sparsuit.recovery.passing.field import PairField
from tests.structures.examples import structures

LINE = ss.Line(512)


def line_problem(rng, m, noise, kind="gaussian", n_nonzero=64):
    A, x = (
        datasets.measurement_matrix(m, 512, kind, random_state=rng),
        datasets.strongly_sparse_line(512, n_nonzero, random_state=rng),
    )
    return A, A @ x + noise * np.std(A @ x) * rng.standard_normal(m), x


def test_the_papers_line_from_ninety_measurements(rng):
    trials = [line_problem(rng, 90, 0.03) for _ in range(20)]
    assert sum(relative_error(x, ss.recover(A, y, LINE).coef) < 0.1 for A, y, x in trials) >= 18


def test_strong_noise_is_not_fitted(rng):
    for A, y, x in (line_problem(rng, 192, 0.3) for _ in range(15)):
        assert relative_error(x, ss.recover(A, y, LINE).coef) < 0.3


def test_probabilities_and_noise_are_reported(rng):
    A, y, x = line_problem(rng, 200, 0.05)
    fit = ss.recover(A, y, LINE)
    assert_array_equal(fit.support, np.flatnonzero(x))
    assert fit.noise == pytest.approx(np.std(y - A @ x), rel=0.2)
    assert fit.residual_norm == pytest.approx(np.linalg.norm(y - A @ fit.coef))
    assert (fit.method, fit.stop_reason) == ("pursuit", "converged")


@pytest.mark.parametrize("name", [*structures(64), None])
def test_every_structure_is_a_prior(name, rng):
    A, x = rng.standard_normal((40, 64)), np.zeros(64)
    x[:8] = rng.uniform(1, 3, 8) * rng.choice([-1, 1], 8)
    assert_allclose(ss.recover(A, A @ x, structures(64).get(name)).coef, x, atol=1e-3)


def test_overlapping_groups_need_fewer_measurements_than_none(rng):
    groups = [rng.choice(600, 12, replace=False) for _ in range(120)]
    A, x = rng.standard_normal((75, 600)), np.zeros(600)
    x[np.concatenate(groups[:3])] = rng.standard_normal(36)
    assert relative_error(x, ss.recover(A, A @ x, ss.Groups(groups)).coef) < 0.01
    assert relative_error(x, ss.recover(A, A @ x).coef) > 0.3


def test_beliefs_on_a_tree_are_exact(rng):
    tree = ss.Tree([3, 3, 0, -1, 0])
    shares = np.array([[0.7, 0.1, 0.1, 0.1]])
    field, likelihood = (
        PairField(tree.adjacency, np.zeros(5, int), np.zeros(5), 5, shares, 0.9),
        rng.random((5, 4), np.float32),
    )
    joint = field._joint[0] / field._joint.sum()
    lift, expected = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)), np.zeros((5, 4))
    for states in map(np.array, itertools.product(range(4), repeat=5)):
        links = lift[states[[0, 1, 2, 4]], states[[3, 3, 0, 0]]]
        expected[range(5), states] += np.prod(shares[0, states] * likelihood[range(5), states]) * links.prod()
    assert_allclose(field.infer(likelihood, None), expected / expected.sum(axis=1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("kind", datasets.MATRIX_KINDS)
@pytest.mark.parametrize("is_scattered", [False, True])
@pytest.mark.parametrize("step", ["exact", "spectral"])
def test_never_much_worse_than_the_pursuits(kind, is_scattered, step, rng, monkeypatch):
    if step == "spectral":
        monkeypatch.setattr(setting, "_EXACT_WORK", 0)
    errors = []
    for _ in range(12):
        A, _, x = line_problem(rng, 160, 0, kind, 20)
        x = (rng.permutation(x) if is_scattered else x) * rng.uniform(0.5, 2, 512)
        y = A @ x + 0.03 * np.std(A @ x) * rng.standard_normal(160)
        errors.append(
            [relative_error(x, fit.coef) for fit in (ss.recover(A, y, LINE), ss.struct_omp(A, y, LINE), ss.omp(A, y))]
        )
    ours, *pursuits = np.mean(errors, axis=0)
    assert ours <= 1.1 * min(pursuits)


@pytest.mark.parametrize("shape", [(60, 200), (300, 40)])
def test_pure_noise_gives_a_small_answer(rng, shape):
    A = rng.standard_normal(shape)
    fit = ss.recover(A, rng.standard_normal(len(A)), ss.Line(shape[1]))
    assert fit.prediction_error > 0.7
    assert np.linalg.norm(fit.coef) < 1


@pytest.mark.parametrize("matrices", ["one", "one each", "complex"])
def test_channels_share_a_support(matrices, rng):
    x = np.abs(datasets.strongly_sparse_line(n_nonzero=40, random_state=rng))[:, None] * (
        rng.standard_normal((512, 1)) + 0.3 * rng.standard_normal((512, 3))
    )
    A = rng.standard_normal((3, 70, 512))
    if matrices == "complex":
        A, x = A + 1j * rng.standard_normal(A.shape), x * np.exp(1j * rng.uniform(0, 7, (512, 1)))
    y = np.einsum("cij,jc->ic", A, x) if matrices == "one each" else A[0] @ x
    assert (
        relative_error(x, ss.recover(list(A) if matrices == "one each" else A[0], y, LINE, shared_support=True).coef)
        < 1e-3
    )


def test_units_zero_columns_and_zero_signals(rng):
    A, y, x = line_problem(rng, 130, 0)
    units = 10 ** rng.uniform(-6, 6, 512)
    units[np.flatnonzero(x == 0)[:3]] = 0
    fit = ss.recover(sparse.csr_array(A * units), np.column_stack([y * 1e-12, 0 * y, y * 1e12]), LINE)
    assert_allclose(fit.coef * units[:, None] * [1e12, 1, 1e-12], np.column_stack([x, 0 * x, x]), atol=1e-3)
    assert not fit.coef[units == 0].any()


def test_small_square_cases():
    assert_allclose(ss.recover(2 * np.eye(3), [2, 0, 0]).coef, [1, 0, 0], atol=1e-4)
    assert_allclose(ss.recover(np.eye(3), [2, 1, 0], ss.Groups([[0, 1], [1, 2]])).coef, [2, 1, 0], atol=1e-4)


def test_bad_values_are_named():
    with pytest.raises(ValueError, match=r"y\[1\] is nan"):
        ss.recover(np.eye(2), [0, np.nan])
    with pytest.raises(ValueError, match="has 3 features, but the data has 2"):
        ss.recover(np.eye(2), [0, 1], ss.Line(3))


def test_scattered_features_under_coherent_columns_are_not_left_to_the_structure():
    errors = []
    for rng in map(np.random.default_rng, range(20)):
        A = datasets.measurement_matrix(160, 512, "binary", random_state=rng)
        x = rng.permutation(datasets.strongly_sparse_line(512, 24, 2, random_state=rng)) * rng.standard_normal(512)
        y = A @ x + 0.05 * np.std(A @ x) * rng.standard_normal(160)
        errors.append(relative_error(x, ss.recover(A, y, ss.Line(512)).coef))
    assert np.mean(errors) < 0.027
