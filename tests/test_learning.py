import json
import pickle

import dask.array as da
import numpy as np
import pytest
import pywt.data
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse

from sparsuit import DictionaryLearner, Groups, OMPCoder, Tree, imaging
from sparsuit.cli import main
from sparsuit.learning import samples


def planted(rng, n_features=24, n_atoms=40, n_nonzero=3, *, kind="real", noise=0.01):
    def draw(*shape):
        values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if kind == "complex" else 0)
        return np.abs(values) if kind == "positive" else values

    atoms = draw(n_atoms, n_features) ** (3 if kind == "positive" else 1)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = sum(draw(4000, 1) * atoms[rng.integers(n_atoms, size=4000)] for _ in range(n_nonzero))
    return X + noise * rng.standard_normal(X.shape), atoms


def share_found(learner, atoms):
    return np.mean(np.abs(atoms @ learner.components_.conj().T).max(axis=1) > 0.99)


def test_a_planted_dictionary_and_its_sparsity_are_found(rng):
    X, atoms = planted(rng)
    learner = DictionaryLearner(40).fit(X)
    assert (share_found(learner, atoms), learner.n_nonzero_) == (1, 3)
    assert_allclose(np.linalg.norm(learner.components_, axis=1), 1)
    left = np.linalg.norm(learner.inverse_transform(learner.transform(X)) - X) / np.linalg.norm(X)
    assert learner.error_ == pytest.approx(left, rel=0.3)


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (lambda X: X.astype(np.float32) * np.float32(1e25), np.float32),
        (lambda X: X * 1e-100, np.float64),
        (sparse.csr_matrix, np.float64),
        (lambda X: da.from_array(X, chunks=(500, 24)), np.float64),
        (lambda X: np.vstack([X, 0 * X]), np.float64),
    ],
)
def test_other_containers_and_scales(convert, dtype, rng):
    X, atoms = planted(rng)
    learner = DictionaryLearner(40, 3).fit(convert(X))
    assert share_found(learner, atoms) >= 0.95
    assert learner.components_.dtype == dtype


def test_a_dask_array_that_is_too_large_is_streamed(monkeypatch, rng):
    monkeypatch.setattr(samples, "_POOL_BYTES", 200_000)
    X, atoms = planted(rng)
    assert share_found(DictionaryLearner(40, 3).fit(da.from_array(X, chunks=(200, 24))), atoms) >= 0.95


def test_complex_atoms(rng):
    X, atoms = planted(rng, kind="complex")
    assert share_found(DictionaryLearner(40, 3).fit(X), atoms) >= 0.95


def test_non_negative_atoms_and_codes(rng):
    X, atoms = planted(rng, n_atoms=20, kind="positive")
    learner = DictionaryLearner(20, 3, positive=True).fit(X)
    assert share_found(learner, atoms) >= 0.9
    assert min(learner.components_.min(), learner.transform(X).min()) >= 0


def test_missing_entries_are_learned_from_and_filled(rng):
    X, atoms = planted(rng, 48)
    is_missing = rng.random(X.shape) < 0.3
    holed = np.where(is_missing, np.nan, X)
    learner = DictionaryLearner(40).fit(holed)
    assert share_found(learner, atoms) >= 0.95
    assert np.median(np.abs(learner.inverse_transform(learner.transform(holed)) - X)[is_missing]) < 0.02


def test_fixed_atoms_stay(rng):
    X, atoms = planted(rng)
    initial = np.vstack([2 * atoms[:10], np.ones((1, 24))])
    learner = DictionaryLearner(41, 3, initial=initial, n_fixed=11).fit(X)
    assert_allclose(learner.components_[:11], initial / np.linalg.norm(initial, axis=1, keepdims=True))
    assert share_found(learner, atoms) >= 0.95


def test_a_good_start_needs_few_rounds(rng):
    X, atoms = planted(rng)
    learner = DictionaryLearner(40, initial=atoms + 0.05 * rng.standard_normal(atoms.shape), max_iter=12).fit(X)
    assert np.abs(np.sum(learner.components_ * atoms, axis=1)).min() > 0.99


def test_spare_atoms_are_neither_dead_nor_copies(rng):
    X, _ = planted(rng, n_atoms=10, n_nonzero=2)
    learner = DictionaryLearner(60, 2).fit(X)
    assert learner.transform(X).any(axis=0).all()
    assert np.abs(np.triu(learner.components_ @ learner.components_.T, 1)).max() <= 0.99


def test_a_stream_of_small_batches_survives_pickling(rng):
    X, atoms = planted(rng)
    learner = DictionaryLearner(40)
    for _ in range(25):
        for part in np.split(X, 16):
            learner.partial_fit(part)
        learner = pickle.loads(pickle.dumps(learner))
    assert share_found(learner, atoms) >= 0.9


def test_threads_change_nothing(rng):
    X = np.tile(planted(rng)[0], (2, 1))
    found = [DictionaryLearner(400, 3, max_iter=8, n_jobs=n_jobs).fit(X).components_ for n_jobs in (1, 3)]
    assert_array_equal(*found)


def test_codes_follow_a_tree(rng):
    parents = np.array([-1, 0, 0, 0, 1, 1, 2, 2, 3, 3])
    X, _ = planted(rng, n_atoms=10)
    learner = DictionaryLearner(10, 4, structure=Tree(parents)).fit(X)
    codes = learner.transform(X)
    assert ((codes[:, parents[1:]] != 0) >= (codes[:, 1:] != 0)).all()
    assert_allclose(OMPCoder(learner.components_, 4, rule="ols", structure=Tree(parents)).transform(X), codes)


@pytest.mark.parametrize("seed", range(8))
def test_groups_of_atoms_find_subspaces(rng, seed):
    bases = rng.standard_normal((5, 3, 20))
    X = np.einsum("nd,ndf->nf", rng.standard_normal((2000, 3)), bases[rng.integers(5, size=2000)])
    assert DictionaryLearner(15, 3, structure=Groups(np.arange(15) // 3), random_state=seed).fit(X).error_ < 0.01


@pytest.mark.parametrize(
    ("method", "X", "message"),
    [
        ("fit", np.tile(np.eye(3, 24), (50, 1)), "fewer distinct samples"),
        ("fit", np.zeros((50, 7)), "every row"),
        ("fit", np.vstack([np.eye(24), np.full((1, 24), np.inf)]), "infinity"),
        ("partial_fit", np.full((5, 24), -np.inf), "infinity"),
        ("partial_fit", np.ones((5, 7)), "24 features"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(method, X, message, rng):
    good, _ = planted(rng)
    learner = DictionaryLearner(10, 2, max_iter=3).fit(good)
    before = learner.transform(good)
    with pytest.raises(ValueError, match=message):
        getattr(learner, method)(X)
    assert_array_equal(learner.transform(good), before)


def test_learned_atoms_denoise(rng):
    learner = DictionaryLearner(128, 4).fit(imaging.patches(pywt.data.ascent(), 8, 20_000))
    clean = pywt.data.camera()[100:260, 180:340] + 0.0
    assert np.std(imaging.denoise(clean + 20 * rng.standard_normal(clean.shape), dictionary=learner) - clean) < 10


@pytest.mark.parametrize("out", ["atoms.csv", "atoms.npy"])
def test_the_command_writes_what_code_reads(out, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    np.savetxt("samples.csv", planted(rng)[0], delimiter=",")
    learned = CliRunner().invoke(main, f"learn samples.csv --atoms 40 --out {out} --plot atoms.png --json")
    assert json.loads(learned.stdout)["n_nonzero"] == 3
    coded = CliRunner().invoke(main, f"code {out} samples.csv --atoms 3 --out codes.npy --json")
    assert json.loads(coded.stdout)["mean_residual"] < 0.1


def test_the_command_cuts_images(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Image.fromarray(rng.integers(256, size=(30, 40, 3), dtype=np.uint8)).save(f"{name}.png")
    CliRunner().invoke(main, "learn a.png b.png --patch 4 --atoms 10 --out atoms.npy --plot atoms.png")
    assert np.load("atoms.npy").shape == (10, 48)
    assert (tmp_path / "atoms.png").exists()
