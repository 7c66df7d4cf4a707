import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sparsuit import Graph, Groups, StructuredClassifier, StructuredRegressor
from tests.structures.examples import structures

GENES = [f"g{i}" for i in range(40)]
PATHWAYS = {
    "repair": ["g0", "g1", "g2", "absent"],
    "growth": ["g2", "g3", "g4"],
    "lost": ["gone"],
    "idle": ["g8", "g9"],
}


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.standard_normal((120, 40)) * rng.uniform(0.1, 30, 40) + 5, columns=GENES)
    signal = StandardScaler().fit_transform(X)[:, [0, 1, 2, 30]] @ [2, -1, 1, 2]
    return X, signal + 0.5 * rng.standard_normal(120)


@pytest.mark.parametrize("cv", [None, 4])
def test_pathways_are_named_and_missing_genes_counted(table, cv):
    model = StructuredRegressor(PATHWAYS, cv=cv).fit(*table)
    assert (model.selected_groups_, model.unmatched_names_) == (["repair"], ["absent", "gone"])
    assert model.selected_features_ == model.get_feature_names_out().tolist() == ["g0", "g1", "g2", "g30"]
    assert pd.DataFrame(model.summary())["chosen_as"].tolist() == ["repair"] * 3 + ["alone"]
    assert model.path_["added"][:2] == [["g0", "g1", "g2"], ["g30"]]


def test_names_that_cannot_match(table):
    with pytest.raises(ValueError, match=r"none of the structure's 2 feature names, such as 'TP53'"):
        StructuredRegressor({"a": ["TP53", "MYC"]}).fit(*table)
    with pytest.raises(ValueError, match="no column names"):
        StructuredRegressor(PATHWAYS).fit(table[0].to_numpy(), table[1])
    with pytest.raises(ValueError, match="keep names 'age'"):
        StructuredRegressor(keep=["age"]).fit(*table)


@pytest.mark.parametrize("build", [list, nx.Graph])
def test_a_network_by_name(table, build):
    edges = build([("g1", "g0"), ("g1", "g2"), ("g2", "absent"), ("g7", "g9")])
    model = StructuredRegressor(Graph(edges)).fit(*table)
    assert (model.selected_components_, model.unmatched_names_) == ([["g0", "g1", "g2"], ["g30"]], ["absent"])


@pytest.mark.parametrize("name", structures(32))
def test_every_structure(name, rng):
    X = rng.standard_normal((150, 32))
    assert (
        StructuredRegressor(structures(32)[name])
        .fit(X, X[:, :4].sum(axis=1) + 0.3 * rng.standard_normal(150))
        .get_support()[:4]
        .all()
    )


@pytest.mark.parametrize(
    "container",
    [
        lambda X: pl.DataFrame(X.to_dict("list")),
        lambda X: sparse.csr_matrix(X.to_numpy()),
        lambda X: X.to_numpy() * 1e-9,
    ],
)
def test_containers_and_units_change_nothing(table, container):
    X, y = table
    given = container(X)
    assert_allclose(
        StructuredRegressor().fit(given, y).predict(given), StructuredRegressor().fit(X, y).predict(X), atol=1e-6
    )


def test_coefficients_are_those_of_scikit_learn_at_the_chosen_ridge(table):
    X, y = StandardScaler().fit_transform(table[0]), table[1]
    model = StructuredRegressor(background=False).fit(X, y)
    assert not model.coef_[~model.get_support()].any()
    assert_allclose(model.coef_[model.get_support()], Ridge(model.ridge_).fit(model.transform(X), y).coef_, atol=1e-6)
    for classes, halving in [(y > 0, 1), (np.digitize(y, np.quantile(y, [1 / 3, 2 / 3])), 0.5)]:
        model = StructuredClassifier(background=False).fit(X, classes)
        peer = LogisticRegression(alpha=model.ridge_ / halving, tol=1e-10, max_iter=999).fit(
            model.transform(X), classes
        )
        assert_allclose(model.predict_proba(X), peer.predict_proba(model.transform(X)), atol=1e-3)


def test_a_kept_covariate_stays_and_its_group_still_pays(table):
    model = StructuredRegressor(PATHWAYS, keep=["g8", "g0"]).fit(*table)
    assert model.selected_features_ == ["g0", "g1", "g2", "g8", "g30"]


@pytest.mark.parametrize("cv", [None, 3])
def test_constant_y_gives_the_intercept(table, cv):
    model = StructuredRegressor(cv=cv).fit(table[0], np.full(120, 0.1))
    assert (model.selected_features_, model.intercept_) == ([], pytest.approx(0.1))


def test_columns_in_another_order(table):
    with pytest.raises(ValueError, match="same order"):
        StructuredRegressor().fit(*table).predict(table[0][GENES[::-1]])


def test_class_labels_do_not_matter_and_separable_classes_stay_finite(table):
    X = table[0]
    is_high = (X["g5"] > X["g5"].median()).to_numpy()
    models = [StructuredClassifier().fit(X, np.where(is_high, *pair)) for pair in [(1, 0), (1, -1), ("yes", "no")]]
    assert all(np.array_equal(model.coef_, models[0].coef_) for model in models)
    assert np.abs(models[0].coef_ * X.std().to_numpy()).max() < 50
    assert (
        cross_val_score(
            StructuredClassifier(cv=3, scoring="roc_auc"), X, np.where(is_high, "b", "a"), scoring="roc_auc"
        ).mean()
        > 0.98
    )


def test_each_fold_is_scaled_on_its_own_rows(table):
    X, y = table[0].to_numpy().copy(), table[1]
    X[3] *= 1e9
    scores = StructuredRegressor(cv=3, scoring="neg_mean_absolute_error").fit(X, y).cv_scores_
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        scaler = StandardScaler().fit(X[train])
        predicted = (
            StructuredRegressor(n_blocks=1).fit(scaler.transform(X[train]), y[train]).predict(scaler.transform(X[test]))
        )
        assert scores[fold, 1] == pytest.approx(-np.abs(predicted - y[test]).mean())


def test_weights_that_sum_to_one_are_not_one_sample(table):
    assert_allclose(
        StructuredRegressor().fit(*table, np.full(120, 1 / 120)).coef_,
        StructuredRegressor().fit(*table).coef_,
        atol=1e-9,
    )


def test_balanced_class_weights_move_the_intercept(table):
    X, is_rare = table[0], table[1] > 3
    plain, balanced = (
        StructuredClassifier(class_weight=each, n_blocks=0).fit(X, is_rare) for each in (None, "balanced")
    )
    assert (plain.predict_proba(X)[0, 1], balanced.predict_proba(X)[0, 1]) == pytest.approx((is_rare.mean(), 0.5))


def test_outputs_share_a_support_whatever_their_units(rng):
    X, coef = rng.standard_normal((60, 300)), np.zeros((300, 8))
    coef[[5, 50, 200]] = rng.choice([-0.6, 0.6], (3, 8))
    model = StructuredRegressor().fit(X, (X @ coef + rng.standard_normal((60, 8))) * 10.0 ** np.arange(8))
    assert (model.selected_features_, model.coef_.shape) == ([5, 50, 200], (8, 300))


@pytest.mark.parametrize("n_blocks", [None, 2])
def test_a_decoy_that_is_chosen_first_is_removed(rng, n_blocks):
    X = rng.standard_normal((100, 20))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.5 * X[:, 2]
    model = StructuredRegressor(n_blocks=n_blocks).fit(X, X[:, 0] + X[:, 1] + 0.1 * rng.standard_normal(100))
    assert (model.path_["added"][0], model.selected_features_) == ([2], [0, 1])


def test_a_group_larger_than_the_sample_is_shrunk(rng):
    factor = rng.standard_normal((240, 1))
    X = np.hstack([factor + 2 * rng.standard_normal((240, 100)), rng.standard_normal((240, 400))])
    model = StructuredRegressor(Groups(np.arange(500) // 100)).fit(X[:40], factor[:40, 0])
    assert model.selected_groups_ == [0]
    assert model.score(X[40:], factor[40:, 0]) > 0.8


def test_pure_noise_selects_nothing(rng):
    assert (
        sum(
            StructuredRegressor().fit(rng.standard_normal((60, 200)), rng.standard_normal(60)).get_support().any()
            for _ in range(50)
        )
        <= 5
    )


def test_frequencies_tell_firm_choices_from_chance(table):
    often = StructuredRegressor(PATHWAYS).selection_frequency(*table, n_resamples=10)
    assert (often["groups"]["repair"], often["features"]["g30"]) == (1, 1)
    assert often["features"].get("g20", 0) < 0.5


def test_splitters_pipelines_grid_search_and_pickles(table):
    X, y = table
    assert StructuredRegressor(cv=GroupKFold(3)).fit(X, y, groups=np.arange(120) // 10).cv_scores_.shape[0] == 3
    pipeline = make_pipeline(StructuredRegressor(PATHWAYS), LinearRegression())
    search = GridSearchCV(pipeline, {"structuredregressor__n_blocks": [1, 2]}, n_jobs=2, cv=2).fit(X, y)
    assert search.best_params_ == {"structuredregressor__n_blocks": 2}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_the_path_ends_at_an_exact_fit(rng):
    X = rng.standard_normal((40, 10))
    assert StructuredRegressor().fit(X, X[:, 2] - X[:, 7]).path_["added"] in ([[2], [7]], [[7], [2]])


def test_outputs_count_alike_in_cross_validation(rng):
    X = rng.standard_normal((100, 20))
    y = (X[:, [3, 7]] + 0.5 * rng.standard_normal((100, 2))) * [100, 0.01]
    assert {3, 7} <= set(StructuredRegressor(cv=5).fit(X, y).selected_features_)


@pytest.mark.parametrize("cv", [None, 5])
def test_rows_of_no_weight_are_as_if_absent(table, cv):
    (X, y), weights = table, np.arange(120) >= 60
    model, expected = StructuredRegressor(cv=cv).fit(X, y, weights), StructuredRegressor(cv=cv).fit(X[60:], y[60:])
    assert_array_equal(model.coef_, expected.coef_)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": GroupKFold(3)},
        {"cv": list(KFold(3).split(np.arange(120)))},
        {"cv": 3, "scoring": lambda model, X, y: -np.abs(model.predict(X) - y).mean()},
    ],
)
def test_frequencies_work_wherever_fit_does(table, options):
    groups = {"groups": np.arange(120) // 10} if isinstance(options["cv"], GroupKFold) else {}
    assert StructuredRegressor(**options).selection_frequency(*table, n_resamples=2, **groups)["features"]["g0"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 10}, "between 0 and 1"),
        ({"fdr": 0.1, "cv": 3}, "only one of"),
        ({"background": "none"}, "background must be"),
        ({"loss": "huber"}, "loss must be one of"),
        ({"loss": "poisson"}, "none below zero"),
    ],
)
def test_bad_options(table, options, message):
    with pytest.raises(ValueError, match=message):
        StructuredRegressor(**options).fit(table[0], table[1] - 5)


def test_many_weak_groups_are_pooled(rng, monkeypatch):
    groups = np.arange(1500) // 30
    X = rng.standard_normal((2320, 1500)) + 0.5 * rng.standard_normal((2320, 50))[:, groups]
    effects = X @ ((groups < 4) * (rng.standard_normal(1500) + 0.5))
    y = 2 * effects / effects.std() + rng.standard_normal(len(X)) > 0

    def loss():
        fits = (StructuredClassifier(Groups(groups)).fit(X[rows], y[rows]) for rows in np.arange(960).reshape(-1, 80))
        return np.mean([np.logaddexp(0, (1 - 2 * y[960:]) * fit.decision_function(X[960:])) for fit in fits])

    pooled = loss()
    monkeypatch.setattr("sparsuit.selection.posterior.group_rival", lambda *_: [])
    assert pooled < 0.985 * loss()
