"""Factors and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sparsuit import StructuredRegressor


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.standard_normal((200, 3)), columns=["age", "dose", "weight"])
    X.insert(1, "site", rng.choice(["north", "south", "west"], 200, p=[0.5, 0.25, 0.25]))
    X["colour"], X["id"] = rng.choice(["red", "blue"], 200), [f"patient {at}" for at in range(200)]
    return X, (X["dose"] + 2 * (X["site"] == "south") + 0.5 * rng.standard_normal(200)).to_numpy()


@pytest.mark.parametrize(
    "container", [lambda X: X, lambda X: X.astype({"site": "category"}), lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_text_is_a_factor_that_is_chosen_whole(table, container):
    X, y = table
    model = StructuredRegressor().fit(container(X), y)
    assert model.selected_features_ == ["site", "dose"]
    assert model.terms_[:4] == ["age", "site=south", "site=west", "dose"]
    summary = model.summary()
    assert (summary["level"], summary["against"]) == (["south", "west", ""], ["north", "north", ""])
    assert_allclose(summary["coef"], [2, 0, 1], atol=0.25)
    assert model.score(container(X), y) > 0.8
    assert model.transform(container(X)).shape == (200, 2)
    assert set(model.path_["coef"][1]) == {"site=south", "site=west", "dose"}


def test_an_array_of_objects_and_cross_validation(table):
    X, y = table
    assert StructuredRegressor().fit(X.to_numpy(), y).selected_features_ == [1, 2]
    assert {"site", "dose"} <= set(StructuredRegressor(cv=3, scoring="r2").fit(X, y).selected_features_)


def test_a_categorical_of_integers_whose_middle_level_matters(rng):
    X = pd.DataFrame({"grade": pd.Categorical(np.arange(150) % 3), "noise": rng.standard_normal(150)})
    model = StructuredRegressor().fit(X, (X["grade"] == 1) + 0.3 * rng.standard_normal(150))
    assert model.selected_features_ == ["grade"]
    new = pd.DataFrame({"grade": [0.0, 1.0, 7.0], "noise": 0.0})  # a level that is new counts as an average one
    assert_allclose(model.predict(new), [0, 1, 1 / 3], atol=0.15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X).astype("Float64")])
def test_a_gap_counts_as_the_mean_of_the_rows_that_were_fitted(container, rng):
    X = 5 + rng.standard_normal((100, 6))
    y, X[::9, 1] = X[:, 1] + 0.3 * rng.standard_normal(100), np.nan
    filled = np.where(np.isnan(X), np.nanmean(X[:, 1]), X)
    model = StructuredRegressor().fit(container(X), y)
    assert_allclose(model.coef_, StructuredRegressor().fit(filled, y).coef_, atol=1e-8)
    assert_allclose(model.predict(container(X[:2])), model.predict(filled[:2]))


def test_an_empty_cell_of_a_factor_is_a_level(table):
    X, y = table
    model = StructuredRegressor().fit(X.assign(site=X["site"].where(X["site"] != "south")), y)
    assert dict(zip(model.terms_, model.coef_, strict=True))["site=(missing)"] == pytest.approx(2, abs=0.25)


def test_cells_that_cannot_be_meant(table):
    X, y = table
    spoiled = X.assign(dose=X["dose"].astype(object).where(X.index != 4, "n/a"))
    for call in (lambda X: StructuredRegressor().fit(X, y)), StructuredRegressor().fit(X, y).predict:
        with pytest.raises(ValueError, match="'dose' holds numbers, but also 'n/a'"):
            call(spoiled)
        with pytest.raises(ValueError, match="infinity"):
            call(X.assign(age=np.inf))
        with pytest.raises(ValueError, match="'age' holds dates"):
            call(X.assign(age=pd.Timestamp("2020-01-01")))
