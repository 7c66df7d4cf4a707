import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsuit import omp, self_express

I3 = np.eye(3)


@pytest.mark.parametrize(
    ("A", "y", "options", "coef", "reason"),
    [
        pytest.param([[1, 8], [0, 6]], [1, 0], {"n_nonzero": 1}, [1, 0], "exact_fit", id="long column"),
        pytest.param(2 * I3, [2, 0, 0], {}, [1, 0, 0], "exact_fit", id="caller's units"),
        pytest.param(I3, [1, 0, 0], {"n_nonzero": 2}, [1, 0, 0], "exact_fit", id="early fit"),
        pytest.param(I3[:, :2], [1, 2, 3], {"n_nonzero": 10**30}, [1, 2], "least_squares", id="more than columns"),
        pytest.param([[1, 2], [0, 0]], [1, 1], {"n_nonzero": 2}, [1, 0], "least_squares", id="more than rank"),
        pytest.param(I3, [0, 0, 0], {"n_nonzero": 2}, [0, 0, 0], "exact_fit", id="zero signal"),
        pytest.param(I3, [3, 0.5, 0], {"max_residual": 0.3}, [3, 0.5, 0], "exact_fit", id="norm, not square"),
        pytest.param(I3, [0.1, 0, 0], {"max_residual": 0.3}, [0, 0, 0], "max_residual", id="already within"),
        pytest.param(I3, [3, 2, 1], {"n_nonzero": 1, "max_residual": 1e-6}, [3, 0, 0], "n_nonzero", id="first rule"),
        pytest.param(I3, [1, 1, 1], {"n_nonzero": 1}, [1, 0, 0], "n_nonzero", id="tie"),
        pytest.param(I3, [-3, 2, 0], {"n_nonzero": 1, "positive": True}, [0, 2, 0], "n_nonzero", id="positive"),
        pytest.param(
            [[0.6], [0.8]], [0.6, np.nan], {"n_nonzero": 1, "observed": [True, False]}, [1], "exact_fit", id="mask"
        ),
        pytest.param([[0.6], [0.8]], [0.6, np.nan], {"observed": [False, False]}, [0], "exact_fit", id="none observed"),
        pytest.param(0 * I3, [1, 2, 3], {"n_nonzero": 2}, [0, 0, 0], "least_squares", id="zero matrix"),
    ],
)
def test_small_cases(A, y, options, coef, reason):
    fit = omp(A, y, **options)
    assert_allclose(fit.coef, coef, atol=1e-15)
    assert_array_equal(fit.support, np.flatnonzero(coef))
    assert fit.stop_reason == reason


def test_a_zero_signal_leaves_the_batch_and_its_paths_alone(rng):
    A, y = rng.standard_normal((8, 12)), rng.standard_normal((8, 3)) * [1, 0, 1]
    fit = omp(A, y, 4, path=True)
    assert not fit.path[:, 1].any()
    for signal in (0, 2):
        assert_allclose(fit.path[:, signal], np.column_stack([omp(A, y[:, signal], k).coef for k in range(1, 5)]))


def test_one_shared_atom_serves_both_signals():
    fit = omp(I3, np.transpose([[3, 2, 0], [0, 2.5, 0]]), 1, shared_support=True)
    assert_array_equal(fit.coef, [[0, 0], [2, 2.5], [0, 0]])


@pytest.mark.parametrize("rule", ["omp", "ols"])
def test_zero_repeated_and_nearly_repeated_columns(rng, rule):
    A = rng.standard_normal((12, 8))
    A[:, 0], A[:, 2], A[:, 4] = 0, A[:, 1], A[:, 3] + 1e-9 * rng.standard_normal(12)
    for support in map(set, omp(A, rng.standard_normal((12, 50)), 8, rule=rule).support):
        assert support in ({1, 3, 5, 6, 7}, {1, 4, 5, 6, 7})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_nonzero": 0}, "n_nonzero must be a whole number"),
        ({"n_nonzero": 1.5}, "n_nonzero must be a whole number"),
        ({"max_residual": -1}, "max_residual must be at least 0"),
        ({"max_residual": np.nan}, "max_residual must be at least 0"),
        ({"rule": "lars"}, "rule must be one of 'omp', 'ols'"),
        ({"observed": [True, False]}, r"observed has shape \(2,\), but y has shape \(3, 2\)"),
        ({"observed": [0, 1, 2]}, "only true and false"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        omp(I3, np.ones((3, 2)), **options)


def test_only_observed_entries_must_be_finite():
    with pytest.raises(ValueError, match=r"y\[2, 0\] is inf"):
        omp(I3, [[np.nan, 1], [1, 1], [np.inf, 1]], 1, observed=[False, True, True])


def test_no_point_represents_itself():
    assert self_express(np.eye(4), 3).nnz == 0
