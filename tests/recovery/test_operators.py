import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsuit as ss
from sparsuit import datasets, imaging
from sparsuit.metrics import relative_error

SOLVERS = {
    "omp": lambda A, y, **options: ss.omp(A, y, **options),
    "struct_omp": lambda A, y, **options: ss.struct_omp(A, y, ss.Line(512), **options),
    "recover": lambda A, y, **options: ss.recover(A, y, ss.Line(512), **options),
}


@pytest.fixture(params=SOLVERS)
def solve(request):
    return SOLVERS[request.param]


@pytest.fixture
def x(rng):
    return datasets.strongly_sparse_line(512, 24, 2, random_state=rng) * rng.uniform(1, 2, 512)


@pytest.mark.parametrize("wrap", [aslinearoperator, lambda A: pylops.MatrixMult(A, dtype=A.dtype)])
@pytest.mark.parametrize(("complex_A", "complex_x"), [(False, False), (False, True), (True, True)])
def test_operators_of_either_library(solve, wrap, complex_A, complex_x, x, rng):
    A = rng.standard_normal((200, 512)) + (1j * rng.standard_normal((200, 512)) if complex_A else 0)
    x = x * (np.exp(1j * rng.uniform(0, 7, 512)) if complex_x else 1)
    assert_allclose(solve(wrap(A), A @ x).coef, x, atol=1e-3)


@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_a_real_unknown_gets_two_measurements_from_each(solve, wrap, x, rng):
    A = rng.standard_normal((95, 512, 2)) @ [1, 1j]
    coef = solve(wrap(A), A @ x, real=True).coef
    assert coef.dtype == float
    assert_allclose(coef, x, atol=1e-3)


@pytest.mark.parametrize("is_given", [True, False])
def test_uneven_columns(solve, is_given, x, rng):
    units = 10 ** rng.uniform(-2, 2, 512)
    A = rng.standard_normal((220, 512)) * units
    fit = solve(aslinearoperator(A), A @ (x / units), column_norms=np.linalg.norm(A, axis=0) if is_given else None)
    assert_allclose(fit.coef * units, x, atol=1e-3)


@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_one_matrix_for_each_channel(solve, wrap, x, rng):
    A, x = rng.standard_normal((3, 110, 512)), x[:, None] * rng.uniform(1, 2, (512, 3))
    assert_allclose(
        solve([wrap(each) for each in A], np.einsum("cij,jc->ic", A, x), shared_support=True).coef, x, atol=1e-3
    )


def test_a_wrong_adjoint_is_named(solve, rng):
    A = rng.standard_normal((50, 512))
    with pytest.raises(ValueError, match="not the adjoint"):
        solve(LinearOperator(A.shape, A.__matmul__, lambda y: 2 * A.T @ y), np.ones(50))
    with pytest.raises(ValueError, match="no adjoint"):
        solve(LinearOperator(A.shape, A.__matmul__), np.ones(50))


def test_a_few_atoms_are_those_of_the_matrix(rng):
    A, y = rng.standard_normal((60, 100)), rng.standard_normal((60, 2))
    fit = ss.omp(aslinearoperator(A), y, 10, column_norms=np.linalg.norm(A, axis=0), path=True)
    assert_allclose(fit.path, ss.omp(A, y, 10, path=True).path, atol=1e-5)


@pytest.mark.parametrize("solver", [lambda A, y, _: ss.omp(A, y, 1700), ss.struct_omp, ss.recover])
def test_thousands_of_features_take_fewer_products_than_columns(solver, rng):
    image = np.zeros((150, 150))
    image[20:50, 30:60], image[90:110, 70:100] = rng.uniform(1, 2, (30, 30)), rng.uniform(1, 2, (20, 30))
    fast, calls = imaging.random_sampling(image.shape, 9000), []
    counted = LinearOperator(fast.shape, lambda x: calls.append(1) or fast @ x, fast.rmatvec, dtype=float)
    assert relative_error(image.ravel(), solver(counted, fast @ image.ravel(), ss.Grid(image.shape)).coef) < 1e-3
    assert len(calls) < 2500
