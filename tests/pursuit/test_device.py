"""A device gives the compiled kernels' answers, and leaves them only what it must."""

import importlib
import pickle
from unittest.mock import Mock

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sparsuit
from sparsuit._runtime import devices
from sparsuit._runtime.devices import to_host
from sparsuit.pursuit.device import driver
from tests.devices import HAS_GPU


@pytest.fixture
def left(monkeypatch):
    """How many signals each call has left for the compiled kernels."""
    counts = []
    for name in "omp", "self_express":
        module = importlib.import_module(f"sparsuit.pursuit.{name}")

        def counted(dictionary, read, decode, count, *rest, pursue=module.pursue):
            counts.append(count)
            return pursue(dictionary, read, decode, count, *rest)

        monkeypatch.setattr(module, "pursue", counted)
    return counts


def planted(rng, noise, n_signals=6, sizes=(1, 6)):
    A, x = rng.standard_normal((40, 70)) * rng.uniform(0.1, 10, 70), np.zeros((70, n_signals))
    for column in x.T:
        atoms = rng.choice(70, rng.integers(*sizes), replace=False)
        column[atoms] = rng.uniform(1, 3, len(atoms)) / np.linalg.norm(A[:, atoms], axis=0)
    return A, A @ x + noise * rng.standard_normal((40, n_signals))


def assert_same(found, expected):
    assert [each.tolist() for each in found.order] == [each.tolist() for each in expected.order]
    assert_array_equal(found.stop_reason, expected.stop_reason)
    assert found.coef.dtype == expected.coef.dtype
    assert_allclose(found.coef, expected.coef, rtol=1e-6 if found.coef.dtype == "f" else 1e-9, atol=1e-11)
    assert_allclose(found.residual_norm, expected.residual_norm, rtol=1e-7, atol=1e-13)


@pytest.mark.parametrize("noise", [0, 1e-7, 0.05])
@pytest.mark.parametrize(
    "options",
    [
        {"n_nonzero": 7},
        {"n_nonzero": 7, "rule": "ols"},
        {"n_nonzero": 3, "positive": True},
        {"max_residual": [0.05, 0.3, 1, 9, 0.1, 0.2]},
        {},
    ],
    ids=str,
)
def test_each_rule_runs_wholly_on_the_device(device, rng, left, noise, options):
    A, y = planted(rng, noise)
    y[:, 2] = 0
    found = sparsuit.omp(A, y, **options, device=device)
    assert left == []
    assert_same(found, sparsuit.omp(A, y, **options))


@pytest.mark.parametrize("options", [{"n_nonzero": 5}, {"n_nonzero": 5, "rule": "ols"}, {}], ids=str)
@pytest.mark.parametrize("kind", ["masked", "complex", "complex y", "real", "sparse", "single"])
def test_each_kind_of_input_runs_wholly_on_the_device(device, rng, left, kind, options):
    A, y = planted(rng, 0.02)
    turns = np.exp(1j * rng.random((40, 1)))
    observed = rng.random(y.shape) < 0.9
    A, y, more = {
        "masked": (A, np.where(observed, y, np.nan), {"observed": observed}),
        "complex": (A * turns, y * turns * 1j, {}),
        "complex y": (A, y + 1j * y[:, ::-1], {}),
        "real": (A * turns, y * turns, {"real": True}),
        "sparse": (sparse.csr_array(A), sparse.csc_array(y), {}),
        "single": (A.astype("f"), y.astype("f"), {}),
    }[kind]
    found = sparsuit.omp(A, y, **options, **more, device=device)
    assert left == []
    assert_same(found, sparsuit.omp(A, y, **options, **more))


def test_atoms_that_a_rough_gram_matrix_cannot_tell_apart(device, rng, left):
    A = np.repeat(rng.standard_normal((30, 20)), 5, axis=1) + 1e-6 * rng.standard_normal((30, 100))
    y = rng.standard_normal((30, 5))
    found = sparsuit.omp(A, y, 8, device=device)
    assert left == []
    assert_same(found, sparsuit.omp(A, y, 8))


def test_signals_that_need_care_go_to_the_compiled_kernels(device, rng, left):
    A = np.exp(-(np.subtract.outer(np.linspace(0, 1, 30), np.linspace(0, 1, 50)) ** 2) / 0.1)
    y = np.column_stack([A[:, 7], rng.random(30), A[:, 40], A @ rng.random(50)])
    for options in {"n_nonzero": 12}, {"n_nonzero": 6, "positive": True}:
        left.clear()
        found = sparsuit.omp(A, y, **options, device=device)
        assert left in ([1], [2])
        assert_same(found, sparsuit.omp(A, y, **options))


def test_small_blocks_change_nothing(device, rng, monkeypatch):
    A, y = planted(rng, 0.05, 9)
    monkeypatch.setattr(devices.Device, "block_bytes", 40_000)
    assert_same(sparsuit.omp(A, y, max_residual=0.1, device=device), sparsuit.omp(A, y, max_residual=0.1))


@pytest.mark.parametrize("options", [{}, {"rule": "ols", "ridge": 0.1}, {"ridge": 0.1}, {"max_residual": 0.3}], ids=str)
def test_self_expression(device, rng, left, options):
    X = rng.standard_normal((14, 8)) * rng.uniform(1, 100, (14, 1))
    X[3] = 0
    found = sparsuit.self_express(device.put(X), 4, **options, device=device)
    assert left == []
    assert_allclose(found.toarray(), sparsuit.self_express(X, 4, **options).toarray(), atol=1e-9)


def test_few_points_with_a_ridge_use_each_other_once(device, rng):
    for X in rng.standard_normal((3, 5)), np.ones((1, 5)):
        expected = sparsuit.self_express(X, 9, ridge=0.1).toarray()
        assert_allclose(sparsuit.self_express(X, 9, ridge=0.1, device=device).toarray(), expected, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"path": True}, {"shared_support": True}, {"positive": True}], ids=str)
@pytest.mark.parametrize("is_forced", [False, True])
def test_results_come_back_where_the_input_was(device, rng, options, is_forced):
    A, y = np.abs(rng.standard_normal((12, 20), "f")), np.abs(rng.standard_normal((12, 5), "f"))
    for signals in y, y[:, 0]:
        expected, given = sparsuit.omp(A, signals, 8, **options), device.put(signals)
        found = sparsuit.omp(device.put(A), given, 8, **options, device=device if is_forced else None)
        for name in "coef", "residual_norm", *(["path"] if "path" in options else []):
            array = getattr(found, name)
            assert (type(array), array.device) == (type(given), given.device)
            assert_allclose(to_host(array), getattr(expected, name), rtol=1e-5, atol=1e-6)
        assert found.coef.dtype == given.dtype
        assert_allclose(pickle.loads(pickle.dumps(found)).sparse.toarray(), expected.coef, rtol=1e-5, atol=1e-6)


def test_bad_values_on_the_device_are_located(device, rng):
    A, y = planted(rng, 0.1)
    y[7, 4] = np.nan
    with pytest.raises(ValueError, match=r"y\[7, 4\] is nan"):
        sparsuit.omp(device.put(A), device.put(y), 3, device=device)
    with pytest.raises(ValueError, match=r"X\[7, 4\] is nan"):
        sparsuit.self_express(device.put(y), 3, device=device)


def test_a_device_without_float64_gets_single_precision():
    narrow = array_api_strict.Device("no_float64")
    y = array_api_strict.asarray([3.0, 4.0], dtype=array_api_strict.float32, device=narrow)
    fit = sparsuit.omp(np.eye(2), y, 1, path=True)
    for name, expected in {"coef": [0, 4], "residual_norm": 3, "path": [[0], [4]]}.items():
        assert getattr(fit, name).device == narrow
        assert_array_equal(to_host(getattr(fit, name)), expected)


@pytest.mark.parametrize("fault", ["no compiler", "ROCm"])
def test_a_triton_that_cannot_run_leaves_the_array_path(monkeypatch, fault):
    pytest.importorskip("triton")
    torch = pytest.importorskip("torch")
    from sparsuit.pursuit.device import fused_probe

    monkeypatch.setattr(
        torch, "zeros", lambda *_, zeros=torch.zeros, **__: zeros(1, device="cuda" if HAS_GPU else "cpu")
    )
    assert driver._triton_runs.__wrapped__()
    if fault == "ROCm":
        monkeypatch.setattr(torch.version, "hip", "6.2")
    else:
        launch = Mock(side_effect=RuntimeError("Failed to find C compiler"))
        monkeypatch.setattr(fused_probe, "_raise_flag", {(1,): launch})
    assert not driver._triton_runs.__wrapped__()


def test_tensors_with_gradients_or_half_precision():
    torch = pytest.importorskip("torch")
    y = torch.tensor([0.0, 2.0, 1.0], dtype=torch.bfloat16, requires_grad=True)
    assert sparsuit.omp(torch.eye(3, requires_grad=True), y, 1).coef.tolist() == [0, 2, 0]


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda' or 'cuda:N', not 'gpu'"):
        sparsuit.omp(np.eye(2), [1, 0], device="gpu")
    with pytest.raises(ValueError, match=r"PyTorch"):
        sparsuit.omp(np.eye(2), [1, 0], device="cuda:99" if HAS_GPU else "cuda")


def test_the_estimators(device, rng):
    X, _ = sparsuit.datasets.union_of_subspaces(2, 2, 6, 10, noise=0.01)
    for affinity in "omp", "whitened":
        found = sparsuit.SubspaceClustering(2, affinity=affinity, device=device).fit(device.put(X))
        assert_array_equal(found.labels_, sparsuit.SubspaceClustering(2, affinity=affinity).fit_predict(X))
        assert_array_equal(found.predict(device.put(X)), found.predict(X))

    coder, given = sparsuit.OMPCoder(device.put(rng.standard_normal((9, 6))), 6, device=device), device.put(X[:3])
    restored = coder.inverse_transform(coder.fit_transform(given))
    assert (type(restored), restored.device) == (type(given), given.device)
    assert_allclose(to_host(restored), X[:3])


@pytest.mark.parametrize("length", [3, 40])
def test_more_atoms_than_one_kernel_holds(device, rng, left, monkeypatch, length):
    monkeypatch.setattr(driver, "_FUSED_ATOMS", 0)
    X, y = rng.standard_normal((75, length)), rng.standard_normal((length, 5))
    X[0] = 0
    codes, fit = sparsuit.self_express(X, 3, device=device), sparsuit.omp(X.T, y, 3, device=device)
    assert left == []
    assert_allclose(codes.toarray(), sparsuit.self_express(X, 3).toarray(), atol=1e-9)
    assert_same(fit, sparsuit.omp(X.T, y, 3))
