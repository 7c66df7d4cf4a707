"""What every solver promises, whatever its structure."""

import functools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import sparsuit
from sparsuit._runtime import chunks
from tests import devices
from tests.structures.examples import structures

PURSUITS = {
    "omp": lambda A, y, **options: sparsuit.omp(A, y, 5, **options),
    "ols": lambda A, y, **options: sparsuit.omp(A, y, 5, rule="ols", **options),
    "positive": lambda A, y, **options: sparsuit.omp(A, y, 5, positive=True, **options),
    "projected": lambda A, y, **options: sparsuit.struct_omp(
        A, y, sparsuit.Line(32), budget=15, gain="projected", **options
    ),
} | {
    name: lambda A, y, structure=structure, **options: sparsuit.struct_omp(A, y, structure, budget=18, **options)
    for name, structure in structures(32).items()
}
SOLVERS = PURSUITS | {
    "omp, no rule": sparsuit.omp,
    "struct_omp, no rule": lambda A, y, **options: sparsuit.struct_omp(A, y, sparsuit.Line(32), **options),
}
ON_DEVICES = [f"{solver} on {name}" for solver in ("omp", "ols", "positive", "omp, no rule") for name in devices.NAMES]


@pytest.fixture(params=[*SOLVERS, *ON_DEVICES])
def solve(request, monkeypatch):
    solver, _, name = request.param.partition(" on ")
    if not name:
        return SOLVERS[solver]
    return functools.partial(SOLVERS[solver], device=devices.open_device(name, monkeypatch))


@pytest.fixture
def problem(rng):
    A, x = rng.standard_normal((24, 32)), np.zeros((32, 3))
    x[4:8] = rng.uniform(1, 2, (4, 3))
    return A, A @ x + 0.1 * rng.standard_normal((24, 3))


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e12, 1e200])
def test_scaling_y_or_A_scales_the_answer(solve, problem, scale):
    A, y = problem
    expected = solve(A, y).coef
    assert expected.any()
    assert_allclose(solve(A, y * scale).coef / scale, expected, rtol=1e-7, atol=1e-10)
    assert_allclose(solve(A * scale, y).coef * scale, expected, rtol=1e-7, atol=1e-10)


def test_scaling_a_column_scales_its_coefficient(solve, problem, rng):
    A, y = problem
    units = 10 ** rng.uniform(-6, 6, 32)
    assert_allclose(solve(A * units, y).coef * units[:, None], solve(A, y).coef, rtol=1e-7, atol=1e-10)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
        lambda array: array.astype(np.uint8),
        lambda array: array.astype(">f8"),
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    ],
)
def test_any_container_gives_the_float64_answer(solve, rng, container):
    A = rng.integers(0, 40, (24, 32)).astype(float)
    y = A[:, 4:7] + A[:, 5:8] + rng.integers(0, 3, (24, 3))
    expected = solve(A, y).coef
    for given in (container(A), container(y)), (container(A), y.astype("f")):
        assert_allclose(solve(*given).coef, expected, rtol=1e-7, atol=1e-9)


def test_boolean_input(solve, rng):
    A, y = rng.random((24, 32)) < 0.4, rng.random(24) < 0.5
    assert_array_equal(solve(A, y).coef, solve(A + 0.0, y + 0.0).coef)


def test_inputs_are_untouched(solve, problem):
    A, y = np.asfortranarray(problem[0]), np.asfortranarray(problem[1])
    compressed = sparse.csc_array(A)
    solve(A, y), solve(compressed, y)
    assert_array_equal(A, problem[0])
    assert_array_equal(compressed.toarray(), problem[0])
    assert_array_equal(y, problem[1])


def test_threads_and_block_size_change_nothing(solve, problem, monkeypatch):
    A, y = problem[0], np.tile(problem[1], 4) * np.arange(1, 13)
    expected = solve(A, y, n_jobs=1).coef
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(chunks, "INLINE_SECONDS", 0)
    assert_array_equal(solve(A, y, n_jobs=3).coef, expected)


def test_bad_values_and_shapes_are_named(solve, problem):
    A, y = problem
    with pytest.raises(ValueError, match=r"A has shape \(24, 32\) and y has shape \(23, 3\)"):
        solve(A, y[1:])
    y[7, 1] = np.nan
    with pytest.raises(ValueError, match=r"y\[7, 1\] is nan"):
        solve(A, y)
    A[2, 5] = np.inf
    for matrix in A, sparse.csr_array(A):
        with pytest.raises(ValueError, match=r"A\[2, 5\] is inf"):
            solve(matrix, y[:, 0])


@pytest.mark.parametrize("name", PURSUITS)
def test_the_residual_is_orthogonal_to_the_support_and_never_grows(name, problem):
    A, y = problem[0], problem[1][:, 0]
    fit = PURSUITS[name](A, y, path=True)
    assert_allclose(A[:, fit.support].T @ (y - A @ fit.coef), 0, atol=1e-10)
    norms = np.linalg.norm(y[:, None] - A @ fit.path, axis=0)
    assert (np.diff(norms) <= 1e-12).all()
    assert norms[-1] == pytest.approx(fit.residual_norm)


def code_many(seed):
    rng = np.random.default_rng(seed)
    return sparsuit.omp(rng.standard_normal((32, 64)), rng.standard_normal((32, 3000)), 6).residual_norm.sum()


def test_calls_from_several_threads_leave_blas_as_it_was():
    expected = [code_many(seed) for seed in range(8)]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(code_many, range(8))) == expected
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_work():
    expected = [code_many(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(code_many, range(2)).get(60) == expected
