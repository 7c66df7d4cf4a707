"""Matrices and signals that `recover` does not expect: its answer must be sound, and say how sound."""

import pickle

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator

import sparsuit as ss
from sparsuit import datasets, imaging
from sparsuit.metrics import relative_error


def blur(n, width):
    return linalg.toeplitz(np.exp(-0.5 * (np.arange(n) / width) ** 2))


def noisy(clean, share, rng):
    return clean + share * np.sqrt(np.mean(np.abs(clean) ** 2)) * rng.standard_normal(clean.shape)


def best_ridge_error(A, y, x):
    left, sizes, right = np.linalg.svd(A, full_matrices=False)
    ridges = sizes[0] ** 2 * np.geomspace(1e-16, 10, 80)
    return min(relative_error(x, (sizes / (sizes**2 + ridge) * (y @ left)) @ right) for ridge in ridges)


@pytest.mark.parametrize("width", [3, 4, 5])
@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_runs_under_a_blur(width, wrap, rng):
    A, x = blur(200, width), np.zeros(200)
    x[50:55] = x[130:135] = 1
    y = noisy(A @ x, 0.01, rng)
    fit = ss.recover(wrap(A), y, ss.Line(200))
    assert relative_error(x, fit.coef) < 0.8
    assert fit.residual_norm == pytest.approx(np.linalg.norm(y - A @ fit.coef))
    assert fit.residual_norm == pytest.approx(np.linalg.norm(y - A @ x), rel=0.1)
    assert 0.007 < fit.prediction_error < 0.014
    assert x[fit.probability > 0.95].all()


@pytest.mark.parametrize("structure", [None, ss.Line(600)])
@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_a_solid_object_is_not_made_of_spikes(structure, wrap, rng):
    A, x = blur(600, 3), np.zeros(600)
    x[100:160] = 1
    y = noisy(A @ x, 0.03, rng)
    assert relative_error(x, ss.recover(wrap(A), y, structure).coef) < 1.5 * best_ridge_error(A, y, x)
    assert np.abs(ss.struct_omp(wrap(A), y, ss.Line(600)).coef).max() < 10


def test_a_zero_matrix_and_extreme_noise(rng):
    fit = ss.recover(np.zeros((3, 4)), np.ones(3))
    assert (fit.coef.any(), fit.std.any(), fit.prediction_error, fit.noise) == (False, False, 1, 1)
    A, y = rng.standard_normal((30, 40)), rng.standard_normal((30, 2))
    assert np.abs(ss.recover(A, y, noise=1e160).coef).max() < 1e-2
    fit = ss.recover(A, y, noise=[0, 0.5], shared_support=True)
    assert fit.residual_norm[0] < 1e-9 < 0.3 < fit.residual_norm[1]
    assert fit.std.max() < 2


@pytest.mark.parametrize("m", [150, 200])
@pytest.mark.parametrize("structure", [None, ss.Line(100)])
def test_a_dense_signal_with_measurements_to_spare_is_exact(m, structure, rng):
    A, x = rng.standard_normal((m, 100)), rng.standard_normal(100)
    fit = ss.recover(A, A @ x, structure)
    assert_allclose(fit.coef, x, atol=1e-9)
    assert fit.prediction_error < 1e-9


@pytest.mark.parametrize("shape", [(100, 100), (60, 100)])
def test_no_noise_means_that_the_measurements_are_met(shape, rng):
    A, x = rng.standard_normal(shape), rng.standard_t(2, 100)
    fit = ss.recover(A, A @ x, noise=0)
    assert_allclose(A @ fit.coef, A @ x, atol=1e-7)
    assert fit.noise == 0


def test_a_known_noise_is_left_in_the_residual(rng):
    A, x = np.linalg.qr(rng.standard_normal((200, 200)))[0], rng.standard_normal(200)
    fit = ss.recover(A, np.column_stack([A @ x + rng.standard_normal(200), A @ x]), noise=[1, 1e-3])
    assert relative_error(x, fit.coef[:, 0]) < 0.8  # 1 for least squares, and 0.71 at best
    assert relative_error(x, fit.coef[:, 1]) < 1e-3
    assert_allclose(fit.std.mean(axis=0), [0.71, 1e-3], rtol=0.25)


@pytest.mark.parametrize("large", [1e6, 1e10])
def test_small_coefficients_beside_a_huge_one(large, rng):
    A, x = rng.standard_normal((100, 300)), np.zeros(300)
    x[rng.choice(300, 9, replace=False)] = [large, *[2] * 8]
    fit = ss.recover(A, A @ x)
    assert_allclose(fit.coef, x, atol=1e-3)
    assert_array_equal(fit.support, np.flatnonzero(x))


@pytest.mark.parametrize("m", [2, 5, 10, 20, 40])
def test_too_few_measurements_are_reported(m, rng):
    errors = []
    for _ in range(5):
        A, x = datasets.gaussian_matrix(m, 512, random_state=rng), datasets.strongly_sparse_line(random_state=rng)
        errors.append(ss.recover(A, A @ x, ss.Line(512)).prediction_error)
    assert np.median(errors) > 0.8


def test_many_channels_report_their_noise(rng):
    A, x = rng.standard_normal((80, 256)), np.zeros((256, 50))
    x[40:52] = rng.standard_normal((12, 50))
    fit = ss.recover(A, noisy(A @ x, 0.01, rng), ss.Line(256), shared_support=True)
    assert relative_error(x, fit.coef) < 0.01
    assert 0.008 < np.median(fit.prediction_error) < 0.015


@pytest.mark.parametrize("kind", ["blur", "decay", "offset", "scaled"])
def test_a_smooth_signal_is_not_made_of_spikes(kind, rng):
    places = np.linspace(0, 1, 120)
    A = {
        "blur": blur(120, 4),
        "decay": np.exp(-np.outer(places, np.geomspace(0.3, 100, 120))),
        "offset": rng.standard_normal((150, 120)) + 2,
        "scaled": rng.standard_normal((150, 120)) * 10 ** rng.uniform(-2, 2, 120),
    }[kind]
    x = 1 + np.cos(3 * places)
    y = noisy(A @ x, 0.01, rng)
    fit = ss.recover(A, y, ss.Line(120))
    assert relative_error(x, fit.coef) < 1.5 * best_ridge_error(A, y, x)


@pytest.mark.parametrize("shape", [(144,), (9, 16)])
def test_a_smooth_signal_needs_few_measurements(shape, rng):
    x = np.exp(-np.sum((np.indices(shape).T / shape - 0.4) ** 2, axis=-1).T * 6).ravel() - 0.5
    A = rng.standard_normal((50, 144))
    y = noisy(A @ x, 0.01, rng)
    assert relative_error(x, ss.recover(A, y, ss.Grid(shape)).coef) < 0.2 * best_ridge_error(A, y, x)


def instrument(kind, rng, p=160):
    places = np.linspace(0, 1, p)
    return {
        "integral": np.tril(np.ones((p, p))),
        "abel": np.tril(1 / np.sqrt(np.abs(places[:, None] - places) + 0.5 / p)),
        "samples": np.eye(p)[::3],
        "identity": np.eye(p),
    }[kind]


def best_tikhonov_error(A, y, x, order):
    differences = np.diff(np.eye(len(x)), order, axis=0)
    weights = np.linalg.norm(A, 2) ** 2 * np.geomspace(1e-8, 1e4, 25)
    fits = (np.linalg.solve(A.T @ A + weight * differences.T @ differences, A.T @ y) for weight in weights)
    return min(relative_error(x, fit) for fit in fits)


@pytest.mark.parametrize("kind", ["integral", "abel", "samples", "identity"])
@pytest.mark.parametrize("order", [1, 2], ids=["random walk", "chirp"])
def test_smoothness_is_learned_as_well_as_a_tuned_penalty_does(kind, order, rng):
    A = instrument(kind, rng)
    x = np.cumsum(rng.standard_normal(160)) if order == 1 else np.sin(1 + 20 * np.linspace(0, 1, 160) ** 2)
    y = noisy(A @ x, 0.02, rng)
    assert relative_error(x, ss.recover(A, y, ss.Line(160)).coef) < 1.5 * best_tikhonov_error(A, y, x, order)


@pytest.mark.parametrize("kind", ["integral", "abel", "samples", "identity"])
def test_the_deviations_of_a_smooth_signal_cover_its_errors(kind, rng):
    A, x = instrument(kind, rng), np.exp(-(((np.arange(160) - 70) / 20) ** 2)) - 0.3
    fit = ss.recover(A, noisy(A @ x, 0.01, rng))
    assert np.mean(np.abs(fit.coef - x) < 3 * fit.std) > 0.9


@pytest.mark.parametrize("kind", ["integral", "abel"])
@pytest.mark.parametrize("levels", [(1.0, -0.5, 2.0), (1j, 1, -1 + 1j)], ids=["real", "complex"])
def test_a_few_jumps_are_found_as_such(kind, levels, rng):
    A, x = instrument(kind, rng), np.repeat(levels, (50, 70, 40))
    fit = ss.recover(A, noisy(A @ x, 0.001, rng), ss.Line(160))
    assert fit.method == "steps"
    assert relative_error(x, fit.coef) < 0.005
    assert 0.2 < np.linalg.norm(fit.coef - x) / np.linalg.norm(fit.std) < 3


def test_a_long_smooth_signal_is_filled_in_between_its_samples(rng):
    x = np.sin(150 * np.linspace(0, 1, 6000) ** 2)
    A = sparse.eye_array(6000, format="csr")[np.sort(rng.choice(6000, 1800, replace=False))]
    fit = ss.recover(A, noisy(A @ x, 0.01, rng))
    assert relative_error(x, fit.coef) < 0.01
    assert 0.5 < np.linalg.norm(fit.coef - x) / np.linalg.norm(fit.std) < 2


def test_a_large_blur_as_an_operator_or_a_sparse_matrix(rng):
    offsets = np.arange(-12, 13)
    A = sparse.diags_array(
        np.exp(-0.5 * (offsets / 3) ** 2), offsets=offsets.tolist(), shape=(5000, 5000), format="csr"
    )
    x = np.sin(np.arange(5000) / 20)
    y = noisy(A @ x, 0.01, rng)
    for given in A, aslinearoperator(A):
        fit = ss.recover(given, y)
        assert fit.method == "smooth"
        assert relative_error(x, fit.coef) < 0.02
        assert 0.007 < fit.prediction_error < 0.015


def test_close_arrivals_are_told_apart(rng):
    A = np.exp(1j * np.pi * np.outer(np.arange(16), np.sin(np.radians(np.arange(-90, 91)))))
    sources, n_found = [70, 100, 105], 0
    for _ in range(10):
        y = A[:, sources] @ (rng.standard_normal((3, 10, 2)) @ [1, 1j]) + 0.32 * rng.standard_normal((16, 10, 2)) @ [
            1,
            1j,
        ]
        fit = ss.recover(A, y, shared_support=True)
        n_found += fit.support[0].tolist() == sources
        assert_allclose(fit.noise.mean(), 0.45, rtol=0.2)
    assert n_found >= 9


def test_doubt_is_calibrated_where_columns_are_alike(rng):
    A, hits, sure, scores = blur(100, 4), [], [], []
    for _ in range(60):
        x = np.zeros(100)
        x[rng.choice(100, 3, replace=False)] = rng.standard_normal(3)
        fit = ss.recover(A, A @ x + 0.08 * rng.standard_normal(100))
        hits += [x[members].any() for members in fit.credible_sets]
        sure += (x[fit.probability > 0.9] != 0).tolist()
        scores.append([np.sum((fit.coef - x) ** 2), np.sum(fit.std**2)])
        members = np.concatenate([[], *fit.credible_sets])
        assert len(set(members)) == len(members)
    assert len(hits) > 1.2 * len(sure) > 60
    assert min(np.mean(hits), np.mean(sure)) > 0.88
    squared_error, variance = np.sum(scores, axis=0)
    assert 0.5 < squared_error / variance < 2


def test_sure_entries_are_true_in_a_small_noisy_problem(rng):
    A, sure = rng.standard_normal((40, 120)), []
    for _ in range(100):
        x = rng.permutation(np.append(rng.standard_normal(6), np.zeros(114)))
        sure += (x[ss.recover(A, noisy(A @ x, 0.3, rng)).probability > 0.9] != 0).tolist()
    assert len(sure) > 250
    assert np.mean(sure) > 0.88


@pytest.mark.parametrize("shared", [False, True])
def test_abundances_are_positive_and_more_accurate_for_it(shared, rng):
    A = np.abs(np.cumsum(rng.standard_normal((60, 80)), axis=0) + 12)
    x = np.zeros((80, 12))
    x[[5, 30, 61]] = rng.dirichlet(np.ones(3), 12).T
    y = noisy(A @ x, 0.02, rng)
    fit = ss.recover(A, y, positive=True, shared_support=shared)
    assert fit.coef.min() >= 0
    assert relative_error(x, fit.coef) < (0.1 if shared else 0.3)


def test_a_dense_positive_signal_and_a_large_operator(rng):
    A, x = rng.standard_normal((70, 50)), np.abs(rng.standard_normal(50))
    fit = ss.recover(A, noisy(A @ x, 0.2, rng), positive=True)
    assert fit.coef.min() >= 0
    assert relative_error(x, fit.coef) < 0.35
    operator, x = imaging.random_sampling(8000, 1000), (rng.random(8000) < 0.025) * rng.uniform(1, 2, 8000)
    coef = ss.recover(operator, operator @ x, positive=True).coef
    assert coef.min() >= 0
    assert_allclose(coef, x, atol=1e-3)


def test_thin_strokes(rng):
    image = np.zeros((70, 70))
    for row in (10, 30, 50):
        image[row + np.rint(6 * np.sin(np.arange(60) / 7)).astype(int), 5 + np.arange(60)] = rng.uniform(0.8, 1.2, 60)
    A = imaging.random_sampling(image.shape, 3 * 180)
    assert relative_error(image.ravel(), ss.recover(A, A @ image.ravel(), ss.Grid(image.shape)).coef) < 0.01


def test_the_new_results_are_stored(rng):
    fit = ss.recover(blur(40, 3), blur(40, 3)[20] + 0.05 * rng.standard_normal(40))
    again = pickle.loads(pickle.dumps(fit))
    assert_array_equal(again.std, fit.std)
    assert [each.tolist() for each in again.credible_sets] == [each.tolist() for each in fit.credible_sets] != []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": -1}, "noise must be a standard deviation"),
        ({"noise": np.nan}, "noise must be a standard deviation"),
        ({"noise": [1, 2]}, "one for each of the 1 signal"),
        ({"positive": True}, "real=True"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ss.recover(np.eye(2), [1j, 0], **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_level_under_columns_with_much_in_common(seed):
    rng = np.random.default_rng(seed)
    A, x = (rng.random((60, 200)) < 0.5) + 0.0, rng.uniform(0.5, 1.5, 200)
    y = A @ x + 0.05 * rng.standard_normal(60)
    assert relative_error(x, ss.recover(A, y).coef) < 1.1 * best_ridge_error(A, y, x)


@pytest.mark.parametrize("seed", range(4))
def test_weak_columns_are_not_inflated_by_a_compressible_signal(seed):
    rng = np.random.default_rng(seed)
    A, x = rng.standard_normal((126, 252)) * 10 ** rng.uniform(-2, 2, 252), rng.permutation(1 / np.arange(1, 253))
    assert relative_error(x, ss.recover(A, A @ x).coef) < 1.5 * best_ridge_error(A, A @ x, x)


def _covered(fit, x):
    return np.mean(np.abs(fit.coef - x) < 2 * fit.std)


def test_a_square_system_that_hides_its_noise_is_not_taken_for_exact(rng):
    x, A = pywt.data.demo_signal("Doppler", 256), np.tril(np.ones((256, 256)))
    for _ in range(4):
        y = A @ x + 0.002 * np.std(A @ x) * rng.standard_normal(256)
        assert _covered(ss.recover(A, y), x) > 0.6


def test_steps_doubt_a_signal_that_is_only_nearly_constant(rng):
    x, A = pywt.data.ecg()[:512:2].astype(float), rng.standard_normal((100, 256))
    fit = ss.recover(A, A @ x + 0.02 * np.std(A @ x) * rng.standard_normal(100))
    assert fit.method == "steps"
    assert _covered(fit, x) > 0.8


@pytest.mark.parametrize("n_matrices", [1, 2])
def test_an_entry_that_was_never_measured_is_not_certain(rng, n_matrices):
    x, A = np.zeros((100, 2)), rng.standard_normal((n_matrices, 60, 100))
    x[::10], A[..., 30] = 1, 0
    y = np.column_stack([A[0] @ x[:, 0], A[-1] @ x[:, 1]])
    fit = ss.recover(A if n_matrices > 1 else A[0], y, shared_support=True)
    np.testing.assert_allclose(fit.std[30], np.sqrt(9 / 99), rtol=1e-3)
    assert fit.std[40].max() < 1e-3
