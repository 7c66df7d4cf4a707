import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import orthogonal_mp

from sparsuit import omp, self_express
from sparsuit._runtime import chunks
from sparsuit.datasets import overcomplete_dct
from sparsuit.pursuit.batched import engine, forms
from sparsuit.pursuit.dictionary import with_gram, with_rough
from tests import oracles


@pytest.fixture(params=["peaks", "residual", "rough gram", "exact gram"])
def form(request, monkeypatch):
    """Force each form, whatever the sizes would choose."""

    def choose(dictionary, sample, *_):
        dictionary = with_rough(dictionary, masked=sample.observed.shape[1] > 0)
        if request.param == "residual" or sample.observed.shape[1]:
            return dictionary, 1e-5
        return with_gram(dictionary, exact=request.param == "exact gram", n_jobs=1), 1e-5

    if request.param == "peaks":  # wherever they can serve
        monkeypatch.setattr(forms, "GRAM_BYTES", 0)
    else:
        monkeypatch.setattr(engine, "choose_form", choose)


def draw(rng, *shape, is_complex=False):
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)


@pytest.mark.usefixtures("form")
class TestEveryForm:
    @pytest.mark.parametrize("rule", ["omp", "ols"])
    @pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
    @pytest.mark.parametrize(("complex_A", "complex_y"), [(False, False), (False, True), (True, True), (True, False)])
    @pytest.mark.parametrize("shared", [False, True])
    def test_matches_the_oracle(self, rng, rule, container, complex_A, complex_y, shared):
        A, y = (
            draw(rng, 13, 21, is_complex=complex_A) * rng.uniform(0.1, 9, 21),
            draw(rng, 13, 5, is_complex=complex_y),
        )
        fit = omp(container(A), y, 6, rule=rule, shared_support=shared)
        parts = [y] if shared else y.T
        assert_allclose(fit.coef, np.column_stack([oracles.omp(A, part, 6, rule=rule) for part in parts]), atol=1e-10)
        assert_allclose(fit.residual_norm, np.linalg.norm(y - A @ fit.coef, axis=0))

    @pytest.mark.parametrize("rule", ["omp", "ols"])
    def test_positive_matches_the_oracle_when_atoms_are_dropped(self, rng, rule):
        A = rng.random((20, 40)) ** 3
        y = A @ (rng.random((40, 30)) ** 4) + 0.05 * draw(rng, 20, 30)
        fit = omp(A, y, 11, rule=rule, positive=True, path=True)
        expected = np.column_stack([oracles.omp(A, signal, 11, rule=rule, positive=True) for signal in y.T])
        assert_allclose(fit.coef, expected, atol=1e-9)
        assert ((fit.path[..., :-1] > 0) & (fit.path[..., 1:] == 0)).any()

    def test_positive_without_a_limit_is_non_negative_least_squares(self, rng):
        A, y = rng.random((50, 30)), draw(rng, 50, 8) + 2
        expected = np.column_stack([nnls(A, signal)[0] for signal in y.T])
        assert_allclose(omp(A, y, 30, positive=True).coef, expected, atol=1e-9)

    @pytest.mark.parametrize("shape", [(64, 256, 8), (100, 333, 40)])
    def test_supports_are_those_of_scikit_learn(self, rng, shape):
        m, p, k = shape
        A, y = draw(rng, m, p), draw(rng, m, 300)
        A /= np.linalg.norm(A, axis=0)
        assert_allclose(omp(A, y, k).coef, orthogonal_mp(A, y, n_nonzero_coefs=k, precompute=True), atol=1e-9)

    def test_near_ties_are_settled_in_float64(self, rng):
        A = np.linalg.qr(draw(rng, 40, 40))[0]
        order = rng.permutation(40)
        assert_array_equal(omp(A, A[:, order] @ (1 - 1e-10 * np.arange(40)), 12).order, order[:12])

    @pytest.mark.parametrize("rule", ["omp", "ols"])
    def test_coherent_dictionary(self, rng, rule):
        A, y = 1 + 1e-3 * draw(rng, 30, 90), 1 + 1e-3 * draw(rng, 30, 6)
        expected = np.column_stack([oracles.omp(A, signal, 7, rule=rule) for signal in y.T])
        assert_allclose(omp(A, y, 7, rule=rule).coef, expected, atol=1e-9)

    def test_finds_coefficients_eight_orders_apart(self, rng):
        A, x = draw(rng, 60, 200), np.zeros(200)
        x[[5, 70, 130]] = 1, 1e-4, 1e-8
        fit = omp(A, A @ x, 10)
        assert_allclose(fit.coef, x, rtol=1e-6)
        assert fit.stop_reason == "exact_fit"

    def test_pursuits_longer_than_the_first_allocation(self, rng):
        A, y = draw(rng, 150, 200), draw(rng, 150, 6)
        y[:, ::2] = A[:, :3]
        fit = omp(A, y, max_residual=0.5, path=True)
        assert_array_equal(fit.n_nonzero[::2], 1)
        assert fit.n_nonzero[1] > 64
        assert_allclose(fit.coef[:, 3], oracles.omp(A, y[:, 3], fit.n_nonzero[3]), atol=1e-9)
        assert_allclose(fit.path[:, 5, 69], oracles.omp(A, y[:, 5], 70), atol=1e-9)
        assert_array_equal(fit.path[..., -1], fit.coef)

    @pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
    @pytest.mark.parametrize(("rule", "ridge", "count"), [("omp", 0, 4), ("ols", 0.1, 9)])
    def test_self_expression(self, rng, container, rule, ridge, count):
        X = draw(rng, 25, 6) * rng.uniform(0.1, 9, (25, 1))
        expected = [oracles.omp(X.T, x, count, rule=rule, ridge=ridge, barred=[i]) for i, x in enumerate(X)]
        assert_allclose(self_express(container(X), count, rule=rule, ridge=ridge).toarray(), expected, atol=1e-10)


@pytest.mark.parametrize(("n_features", "offset"), [(2, 0), (9, 0), (33, 0), (33, 300)])
def test_peaks_lose_no_atom_however_close_the_points(rng, monkeypatch, n_features, offset):
    monkeypatch.setattr(forms, "GRAM_BYTES", 0)
    X = draw(rng, 1500, n_features) + offset
    X[700:720] = X[:20] * -2
    expected = [oracles.omp(X.T, X[i], 2, barred=[i]) for i in range(0, 1500, 7)]
    assert_allclose(self_express(X, 2)[::7].toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("rule", ["omp", "ols"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_mask_is_the_same_as_dropping_rows(rng, rule, container, is_complex):
    A, y = draw(rng, 20, 30, is_complex=is_complex), draw(rng, 20, 7)
    observed = rng.random(y.shape) < 0.7
    fit = omp(container(A), np.where(observed, y, np.nan), 5, rule=rule, observed=observed)
    for coef, signal, known in zip(fit.coef.T, y.T, observed.T, strict=True):
        assert_allclose(coef, oracles.omp(A[known], signal[known], 5, rule=rule), atol=1e-10)


@pytest.mark.parametrize(("complex_A", "complex_y"), [(False, False), (False, True), (True, True)])
def test_signals_share_a_support_under_different_masks(rng, complex_A, complex_y):
    A, x = draw(rng, 30, 50, is_complex=complex_A), np.zeros((50, 3), complex if complex_y else float)
    x[[3, 17, 40]] = draw(rng, 3, 3, is_complex=complex_y)
    observed = rng.random((30, 3)) < 0.6
    fit = omp(A, np.where(observed, A @ x, np.nan), 3, observed=observed, shared_support=True)
    assert_allclose(fit.coef, x, atol=1e-10)
    assert fit.residual_norm.max() < 1e-10


def test_each_signal_stops_as_soon_as_it_is_within_its_own_limit(rng):
    A, y, limits = overcomplete_dct(), draw(rng, 64, 40), rng.uniform(2, 6, 40)
    fit = omp(A, y, max_residual=limits, path=True)
    before = fit.path[:, np.arange(40), fit.n_nonzero - 2]
    assert (fit.residual_norm <= limits).all()
    assert (np.linalg.norm(y - A @ before, axis=0) > limits).all()


def test_with_no_rule_it_finds_the_sparsity_and_ignores_noise(rng):
    A, x = draw(rng, 100, 300), np.zeros(300)
    x[::50] = 1
    fit = omp(A, np.column_stack([A @ x, 0 * A[:, 0]]) + 0.1 * draw(rng, 100, 2))
    assert [support.tolist() for support in fit.support] == [list(range(0, 300, 50)), []]
    assert set(fit.stop_reason) == {"code_length"}


def test_single_precision_in_gives_single_precision_out(rng):
    A, x = draw(rng, 40, 90).astype("f"), np.zeros(90, "f")
    x[[1, 50]] = 1e-4, 2e-4
    fit = omp(A, A @ x, 9)
    assert (fit.coef.dtype, fit.support.tolist(), fit.stop_reason) == (np.float32, [1, 50], "exact_fit")
    assert omp(A * 1j, A @ x, 2).coef.dtype == np.complex64


def test_sparse_and_dense_results_agree(rng):
    A, y = draw(rng, 9, 20), draw(rng, 9, 4)
    for fit in omp(A, y, 3), omp(A, y[:, 0], 3), omp(A, y[:, :0], 3):
        assert_array_equal(fit.sparse.toarray(), fit.coef)


@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 1000), st.sampled_from(["omp", "ols"]))
def test_run_to_the_end_it_is_least_squares(m, p, seed, rule):
    rng = np.random.default_rng(seed)
    A, y = rng.integers(-1, 2, (m, p)), rng.integers(-3, 4, (m, 5))
    fit = omp(A, y, p + 1, rule=rule)
    assert_allclose(A @ fit.coef, A @ np.linalg.lstsq(A, y)[0], atol=1e-8)
    assert (fit.n_nonzero <= np.linalg.matrix_rank(A)).all()


def test_a_mapped_file_is_coded_in_little_more_memory_than_the_result(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1 << 18)
    np.save(tmp_path / "y.npy", rng.standard_normal((60_000, 32), "f"))
    A, y = rng.standard_normal((32, 64), "f"), np.load(tmp_path / "y.npy", "r").T
    omp(A, y[:, :1000], 16)
    tracemalloc.start()
    fit = omp(A, y, 16, n_jobs=1)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fit.n_nonzero.min() == 16
    assert peak < 1.4 * held
