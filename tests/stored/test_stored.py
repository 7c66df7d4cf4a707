"""What users stored with a released version opens with the same answers."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sparsuit
from sparsuit._runtime import stored
from tests.stored.record import NAMES, answers

# scikit-learn warns of every version but its own. The answers are the test here.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
FOLDERS = sorted(Path(__file__).parent.glob("version_*"))
PICKLES = [path for folder in FOLDERS for path in sorted(folder.glob("*.pkl"))]
OUTPUTS = [path for folder in FOLDERS for path in sorted(folder.iterdir()) if path.suffix in (".csv", ".npz", ".mat")]


def short(path):
    return f"{path.parent.name}/{path.name}"


def recorded(path):
    return json.loads((path.parent / "answers.json").read_text())


def assert_same(found, expected):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        for each, wanted in zip(found, expected, strict=True):
            assert_same(each, wanted)
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    else:
        assert found == expected


@pytest.mark.parametrize("path", PICKLES, ids=short)
def test_a_released_pickle_gives_its_answers_and_can_be_stored_again(path):
    record, opened = recorded(path), pickle.loads(path.read_bytes())
    again = pickle.dumps(opened)
    assert b"_sparsuit_format" in again
    for each in opened, pickle.loads(again), copy.deepcopy(opened):
        assert_same(answers(each, record["X"]), record["pickles"][path.stem])


def test_every_public_class_has_a_released_pickle():
    opened = {type(pickle.loads(path.read_bytes())) for path in PICKLES} | {sparsuit.Structure, sparsuit.Affinity}
    opened |= {sparsuit.StructuredSurvival, sparsuit.DictionaryLearner}  # not yet released
    assert {each for each in map(sparsuit.__getattr__, sparsuit.__all__) if isinstance(each, type)} == opened


@pytest.mark.parametrize("name", ["regressor", "binary"])
def test_a_released_estimator_can_be_fitted_again(name, rng):
    import pandas as pd

    X = pd.DataFrame(rng.standard_normal((80, 8)), columns=NAMES)
    opened = pickle.loads((FOLDERS[0] / f"{name}.pkl").read_bytes())
    assert {"a", "b"} <= set(clone(opened).fit(X, X["a"] + X["b"] > 0).selected_features_)


def test_a_released_estimator_knows_no_doubt_and_refuses_gaps():
    opened = pickle.loads((FOLDERS[0] / "two_outputs.pkl").read_bytes())
    assert np.isnan(opened.summary()["probability"]).all()
    assert np.isnan(opened.coef_interval()).all()
    with pytest.raises(ValueError, match="fit it again"):
        opened.predict(np.full((1, 8), np.nan))


def test_a_pickle_from_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(stored, "FORMAT_VERSION", 99)
        pickles = [pickle.dumps(each) for each in (sparsuit.Line(3), sparsuit.StructuredRegressor())]
    for each in pickles:
        with pytest.raises(ValueError, match=r"stored in format 99.*upgrade sparsuit"):
            pickle.loads(each)


@pytest.mark.parametrize("path", OUTPUTS, ids=short)
def test_a_released_output_file_reads_back(path):
    for column, expected in recorded(path)["outputs"][path.stem].items():
        table = sparsuit.io.read_table(path if path.suffix == ".csv" else f"{path}:{column}")
        found = table.take(column if path.suffix == ".csv" else "1")[0]
        if isinstance(expected[0], str):
            assert [cell if isinstance(cell, str) else f"{cell.real:g}" for cell in found.tolist()] == expected
        else:
            numbers = [complex(*np.atleast_1d(cell)) for cell in expected]
            assert_allclose(found.astype(complex), numbers, rtol=1e-12)
