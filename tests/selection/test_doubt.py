"""What a selection says of itself is true, and what it predicts is never much worse than ridge regression."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, sparse
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import log_loss

from sparsuit import Groups, StructuredClassifier, StructuredRegressor
from sparsuit.selection import design, spectrum


def correlated(rng, n, p, correlation=0.9):
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal((n, p)))


def squared_error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def test_twins_share_one_effect(rng):
    X = rng.standard_normal((150, 300))
    X[:, [50, 200]] = X[:, [7]]
    model = StructuredRegressor().fit(X, X[:, 7] + X[:, 9] + rng.standard_normal(150))
    assert model.credible_sets_ == [[9], [7, 50, 200]]
    assert_allclose(model.inclusion_probability_[[7, 50, 200]], 1 / 3, atol=0.15)
    assert len({7, 50, 200} & set(model.selected_features_)) == 1
    assert sorted(model.summary(above=0.15)["credible_set"]) == ["7, 50, 200"] * 3 + ["9"]
    assert StructuredRegressor(fdr=0.1).fit(X, X[:, 7] + X[:, 9] + rng.standard_normal(150)).selected_features_ == [9]


def test_sets_intervals_and_discoveries_are_calibrated(rng):
    hits, found, covered, false_shares = [], [], [], []
    for _ in range(60):
        X, coef = correlated(rng, 150, 300), np.zeros(300)
        coef[support := rng.choice(300, 3, replace=False)] = rng.choice([-0.7, 0.7], 3)
        model = StructuredRegressor(fdr=0.1).fit(X, X @ coef + rng.standard_normal(150))
        hits += [coef[each].any() for each in model.credible_sets_]
        found += np.isin(support, list(itertools.chain(*model.credible_sets_))).tolist()
        lower, upper = model.coef_interval()
        covered += ((lower <= coef) & (coef <= upper))[support].tolist()
        false_shares.append(np.mean(coef[model.selected_features_] == 0) if model.selected_features_ else 0)
    assert np.mean(hits) > 0.93
    assert np.mean(found) > 0.8
    assert np.mean(covered) > 0.88
    assert np.mean(false_shares) < 0.12


def test_a_kept_covariate_has_the_interval_of_least_squares(rng):
    X = correlated(rng, 400, 4, 0.5) * [1, 30, 1, 1]
    y = X @ [0.05, 0.02, 1, 0] + rng.standard_normal(400)
    lower, upper = StructuredRegressor(keep=[0, 1, 2, 3]).fit(X, y).coef_interval()
    plain = LinearRegression().fit(X, y)
    errors = np.sqrt(np.linalg.inv(np.cov(X.T) * 399).diagonal() * squared_error(plain, X, y) * 400 / 395)
    assert_allclose((upper - lower) / 2, 1.96 * errors, rtol=0.01)
    assert_allclose((upper + lower) / 2, plain.coef_, atol=1e-3)


@pytest.mark.parametrize("singletons", [False, True])
def test_a_few_members_of_a_group_are_found_as_such(singletons, rng):
    X, support = rng.standard_normal((200, 400)), [0, 7, 45, 52, 381, 399]
    groups = Groups(np.arange(400) // 20, singletons=singletons)
    model = StructuredRegressor(groups).fit(X, X[:, support].sum(axis=1) + rng.standard_normal(200))
    assert set(support) <= set(model.selected_features_)
    assert len(model.selected_features_) <= 8
    if not singletons:
        assert sorted(model.selected_groups_) == [0, 2, 19]
        assert [name for name, chance in model.group_inclusion_probability_.items() if chance > 0.9] == [0, 2, 19]


def test_groups_find_effects_too_weak_to_be_found_alone(rng):
    X = rng.standard_normal((200, 2000))
    y = 0.25 * X[:, :20] @ rng.choice([-1, 1], 20) + rng.standard_normal(200)
    assert StructuredRegressor().fit(X, y).get_support()[:20].sum() < 8
    assert StructuredRegressor(Groups(np.arange(2000) // 10)).fit(X, y).get_support()[:20].sum() >= 18


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("shape", [(200, 800), (600, 300)])
def test_many_weak_effects_and_one_strong(shape, is_exact, rng, monkeypatch):
    if not is_exact:
        monkeypatch.setattr(spectrum, "_EXACT_WORK", 0)
    n, p = shape
    X = rng.standard_normal((n + 2000, 40)) @ rng.standard_normal((40, p)) / 6 + rng.standard_normal((n + 2000, p))
    y = X @ rng.standard_normal(p) / np.sqrt(p) + rng.standard_normal(len(X))
    ridge = RidgeCV(np.geomspace(1, 1e5, 20)).fit(X[:n], y[:n])
    model = StructuredRegressor().fit(X[:n], y[:n])
    assert model.background_ > 0
    assert squared_error(model, X[n:], y[n:]) < 1.04 * squared_error(ridge, X[n:], y[n:])
    model.fit(X[:n], y[:n] + X[:n, 5])
    assert 5 in model.selected_features_
    assert squared_error(model, X[n:], y[n:] + X[n:, 5]) < 1.06 * squared_error(ridge, X[n:], y[n:])


def test_classes_that_are_far_apart_are_predicted_boldly(rng):
    classes = np.arange(360) % 3
    X = rng.standard_normal((360, 600)) + 0.5 * rng.standard_normal((3, 600))[classes]
    model = StructuredClassifier().fit(X[:60], classes[:60])
    assert log_loss(classes[60:], model.predict_proba(X[60:])) < 0.05


@pytest.mark.parametrize(
    "container", [lambda X: X, np.asfortranarray, lambda X: X.astype(np.float32), sparse.csr_array]
)
def test_narrow_and_sparse_matrices_give_the_answer_of_float64(container, rng, monkeypatch):
    monkeypatch.setattr(design, "_TILE", (64, 96))
    monkeypatch.setattr(design, "_LARGE", 0)
    X = rng.binomial(2, 0.2, (300, 500)).astype(np.int8)
    y = X[:, [3, 400]] @ [1, -1] + rng.standard_normal(300)
    model, expected = StructuredRegressor().fit(container(X), y), StructuredRegressor().fit(X + 0.0, y)
    assert model.selected_features_ == [3, 400]
    assert_allclose(model.predict(container(X)), expected.predict(X + 0.0), atol=0.03)


def test_a_support_larger_than_a_pool(rng):
    X = rng.standard_normal((900, 1200))
    model = StructuredRegressor().fit(X, X[:, :220] @ rng.choice([-1, 1], 220) + rng.standard_normal(900))
    assert model.get_support()[:220].all()
    assert len(model.selected_features_) < 230


def test_a_weak_confounder_hardly_biases_a_kept_exposure(rng):
    estimates, n_covered, n_listed = [], 0, 0
    for _ in range(40):
        X = rng.standard_normal((200, 10))
        X[:, 0] = 0.7 * X[:, 1] + 0.5 * X[:, 2] + 0.5 * X[:, 0]
        model = StructuredRegressor(keep=[0]).fit(X, 0.3 * X[:, 1] + rng.standard_normal(200))
        lower, upper = model.coef_interval()
        estimates.append(model.coef_[0])
        n_covered, n_listed = n_covered + (lower[0] < 0 < upper[0]), n_listed + (2 in model.selected_features_)
    assert np.mean(estimates) < 0.1  # leaving it out would give 0.21
    assert n_covered >= 34
    assert n_listed <= 4


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_features", [8, 50])
def test_two_columns_that_matter_only_through_their_difference(n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, n_features))
    y, X[:, 1] = X[:, 1] + 0.3 * rng.standard_normal(200), X[:, 0] + 0.03 * X[:, 1]
    assert StructuredRegressor().fit(X, y).credible_sets_[:2] == [[0], [1]]
