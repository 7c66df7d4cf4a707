"""Heavy tails, counts, survival and weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import cross_val_score

from sparsuit import Groups, StructuredClassifier, StructuredRegressor, StructuredSurvival
from sparsuit.metrics import concordance
from sparsuit.selection.cox import CoxLoss
from sparsuit.selection.losses import CountLoss, LogisticLoss, Loss


def survival(scores, rng, digits=8):
    times, censored = rng.exponential(np.exp(-scores)), rng.exponential(2, len(scores))
    return np.rec.fromarrays([times < censored, np.minimum(times, censored).round(digits)], names="died,months")


NOISES = {
    "lognormal": lambda rng, n: (StructuredRegressor(), rng.lognormal(size=n), None),
    "outlier": lambda rng, n: (StructuredRegressor(), rng.standard_normal(n) + 15 * (np.arange(n) == 0), None),
    "uneven weights": lambda rng, n: (StructuredRegressor(), rng.standard_normal(n), rng.lognormal(0, 1.5, n)),
    "whole weights": lambda rng, n: (StructuredRegressor(), rng.standard_normal(n), rng.integers(1, 50, n)),
    "balanced": lambda rng, n: (StructuredClassifier(class_weight="balanced"), np.arange(n) < n / 10, None),
    "uneven classes": lambda rng, n: (StructuredClassifier(), np.digitize(np.arange(n), [4, 8, 12, 70]), None),
    "counts": lambda rng, n: (StructuredRegressor(loss="poisson"), rng.poisson(rng.gamma(0.5, 20, n)), None),
    "survival": lambda rng, n: (StructuredSurvival(), survival(np.zeros(n), rng, 1), None),
    "alike outputs": lambda rng, n: (
        StructuredRegressor(),
        rng.standard_normal((n, 1)) + 0.2 * rng.standard_normal((n, 6)),
        None,
    ),
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_of_any_kind_selects_nothing(name, rng):
    n_wrong = 0
    for _ in range(40):
        model, y, weights = NOISES[name](rng, 150)
        n_wrong += bool(model.fit(rng.gamma(2, size=(150, 120)), y, weights).selected_features_)
    assert n_wrong <= 4


def test_an_outlier_changes_little(rng):
    X = rng.standard_normal((150, 200))
    y = X[:, :5].sum(axis=1) + rng.standard_normal(150)
    clean, spoiled = (StructuredRegressor().fit(X, y + size * (np.arange(150) == 9)) for size in (0, 50))
    assert (clean.loss_, spoiled.loss_, spoiled.selected_features_) == ("squared", "robust", [0, 1, 2, 3, 4])
    assert np.mean((spoiled.predict(X) - clean.predict(X)) ** 2) < 0.03


@pytest.mark.parametrize("share", [1, 0.2])
def test_skewed_noise_keeps_its_mean(share, rng):
    X = rng.standard_normal((3000, 10))
    y = np.exp(0.5 * X[:, 0] + 0.7 * rng.standard_normal(3000)) * (rng.random(3000) < share)
    auto, squared = (StructuredRegressor(loss=loss).fit(X, y) for loss in ("auto", "squared"))
    assert auto.selected_features_ == [0]
    assert np.mean((auto.predict(X) - squared.predict(X)) ** 2) < 0.005 * y.var()


@pytest.mark.parametrize("scale", [10, 10.5, 1e-200])
def test_only_the_ratios_of_weights_matter(scale, rng):
    X, weights = rng.standard_normal((100, 30)), rng.integers(1, 4, 100)
    y = X[:, 0] + rng.standard_normal(100)
    assert_allclose(*(StructuredRegressor().fit(X, y, each).coef_ for each in (weights, scale * weights)), atol=1e-8)


def test_weights_that_are_counts_repeat_rows(rng):
    X, counts = rng.standard_normal((60, 8)), rng.integers(0, 6, 60)
    y = X[:, 0] + 0.2 * X[:, 1] + rng.standard_normal(60)
    model = StructuredRegressor(weights_are_counts=True, loss="squared").fit(X, y, counts)
    expected = StructuredRegressor(loss="squared").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.inclusion_probability_, expected.inclusion_probability_, atol=0.1)
    assert_allclose(model.coef_interval()[1][0], expected.coef_interval()[1][0], atol=0.01)


def test_inverse_variances_have_the_power_of_rows_scaled_by_hand(rng):
    found = np.zeros(2)
    for _ in range(30):
        X, deviations = rng.standard_normal((150, 60)), rng.lognormal(0, 1, 150)
        y = 0.16 * X[:, :3].sum(axis=1) + deviations * rng.standard_normal(150)
        found[0] += StructuredRegressor().fit(X, y, deviations**-2).get_support()[:3].sum()
        scaled = np.column_stack([X, np.ones(150)]) / deviations[:, None]
        found[1] += StructuredRegressor(loss="squared", keep=[60]).fit(scaled, y / deviations).get_support()[:3].sum()
    assert found[0] > 0.85 * found[1] > 25


def test_class_weights_only_shift_the_odds(rng):
    X = rng.standard_normal((200, 20))
    y = X[:, 0] + rng.logistic(size=200) > 2
    plain, weighted = (StructuredClassifier(class_weight=each).fit(X, y) for each in (None, {False: 1, True: 3}))
    assert_allclose(weighted.decision_function(X), plain.decision_function(X) + np.log(3))


def test_counts_with_an_exposure(rng):
    X, exposure = rng.standard_normal((1500, 30)), rng.uniform(0.2, 5, 1500)
    means = exposure * np.exp(1 + 0.5 * X[:, 2] - 0.3 * X[:, 8])
    model = StructuredRegressor(background=False).fit(X, y := rng.poisson(means), exposure=exposure)
    peer = PoissonRegressor(alpha=0, tol=1e-9).fit(X[:, [2, 8]], y / exposure, exposure)
    assert (model.selected_features_, model.overdispersion_ < 0.01) == ([2, 8], True)
    assert_allclose(model.predict(X, exposure=exposure), exposure * peer.predict(X[:, [2, 8]]), rtol=0.01)
    model.fit(X, rng.poisson(means * rng.gamma(2, 0.5, 1500)), exposure=exposure)
    assert (model.selected_features_, 0.3 < model.overdispersion_ < 0.8) == ([2, 8], True)
    with pytest.raises(ValueError, match="not its logarithm"):
        model.fit(X, y, exposure=np.log(exposure))


def test_a_new_loss_is_one_small_class(rng):
    class Gamma(Loss):
        has_dispersion = True

        def value(self, scores):
            return float(np.sum(self.weights @ (self.targets * np.exp(-scores) + scores)))

        def gradient(self, scores):
            return self.weights[:, None] * (1 - self.targets * np.exp(-scores))

        def hessian(self, scores):
            return self.weights

    X = rng.standard_normal((300, 40))
    model = StructuredRegressor(loss=Gamma).fit(X, rng.gamma(4, np.exp(0.5 * X[:, 3])))
    assert (model.selected_features_, model.coef_[3]) == ([3], pytest.approx(0.5, abs=0.08))


@pytest.mark.parametrize("name", ["binary", "counts", "cox"])
def test_derivatives(name, rng):
    weights, scores = rng.uniform(0.5, 2, 25), rng.standard_normal((25, 1))
    loss = {
        "binary": LogisticLoss(np.arange(25) % 2, weights),
        "counts": CountLoss(rng.poisson(3, (25, 1)), weights, weights),
        "cox": CoxLoss(np.column_stack([rng.random(25) < 0.7, rng.integers(5, size=25)]), weights, np.arange(25) % 2),
    }[name]
    slopes = optimize.approx_fprime(scores[:, 0], lambda each: loss.value(each[:, None]))
    curvatures = optimize.approx_fprime(scores[:, 0], lambda each: loss.gradient(each[:, None])[:, 0])
    assert_allclose(loss.gradient(scores)[:, 0], slopes, atol=1e-4)
    assert_allclose(loss.hessian(scores), curvatures.diagonal(), atol=1e-4)


def test_ties_follow_efrons_rule():
    a, b, c = risks = np.array([1.0, 2.0, 4.0])
    loss = CoxLoss(np.array([[1, 5], [1, 5], [0, 5]]), np.ones(3), np.zeros(3, int))
    assert loss.value(np.log(risks)[:, None]) == pytest.approx(-np.log(a * b / (a + b + c) / ((a + b) / 2 + c)))


def test_survival_finds_hazards_and_curves(rng):
    X = rng.standard_normal((1500, 30))
    y = survival(X[:, 1] - 0.5 * X[:, 4], rng, 2)
    model = pickle.loads(pickle.dumps(StructuredSurvival().fit(X, y)))
    assert model.selected_features_ == [1, 4]
    assert_allclose(model.coef_[[1, 4]], [1, -0.5], atol=0.1)
    curve = model.predict_survival_function(np.eye(30)[[1]])[0]
    assert_allclose(curve([-1, 0.2, 0.5]), np.exp(-np.e * np.array([0, 0.2, 0.5])), atol=0.05)
    assert_allclose(model.predict_cumulative_hazard_function(np.eye(30)[[1]], True)[0], -np.log(curve.y))
    assert cross_val_score(StructuredSurvival(), X[:300], y[:300], cv=3).mean() > 0.7
    assert_allclose(StructuredSurvival().fit(X, pd.DataFrame(y)).coef_, model.coef_)
    assert 1 in StructuredSurvival(cv=3).fit(X[:200], y[:200]).selected_features_
    assert_allclose(StructuredSurvival().fit(X, y[["months", "died"]]).coef_, model.coef_)
    with pytest.raises(ValueError, match="must be 1 for an event"):
        model.fit(X, np.column_stack([y["died"] + 1, y["months"]]))


def test_strata_explain_what_only_tells_them_apart(rng):
    sites, X = np.arange(400) % 2, rng.standard_normal((400, 10))
    X[:, 0] += 3 * sites
    y, labels = survival(2 * sites + X[:, 5], rng), np.array(["north", "south"])[sites]
    assert 0 in StructuredSurvival().fit(X, y).selected_features_
    model = StructuredSurvival().fit(X, y, strata=labels)
    north, south = model.predict_cumulative_hazard_function(np.zeros((2, 10)), strata=["north", "south"])
    assert (model.selected_features_, np.log(south(0.2) / north(0.2))) == ([5], pytest.approx(2, abs=0.5))
    with pytest.raises(ValueError, match="give strata"):
        model.predict_survival_function(X)


def test_concordance_counts_every_pair(rng):
    events, times, risks, weights = (
        rng.random(60) < 0.6,
        rng.integers(9, size=60),
        rng.integers(7, size=60),
        rng.random(60),
    )
    is_first = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    pairs = is_first * np.outer(weights, weights)
    expected = np.sum(pairs * (1 + np.sign(risks[:, None] - risks)) / 2) / pairs.sum()
    assert concordance(events, times, risks, weights) == pytest.approx(expected)


@pytest.mark.parametrize("counts", [[880, 100, 4, 16], [8800, 1000, 40, 160], [900, 100, 800, 200]])
@pytest.mark.parametrize("is_expanded", [True, False])
def test_a_two_by_two_table(counts, is_expanded):
    X, y, model = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1]), StructuredClassifier(weights_are_counts=True)
    model.fit(*((X.repeat(counts, axis=0), y.repeat(counts)) if is_expanded else (X, y, counts)))
    log_odds_ratio, error = np.log(counts) @ [1, -1, -1, 1], np.sqrt(np.sum(1 / np.array(counts)))
    assert model.coef_.item() == pytest.approx(log_odds_ratio, abs=0.5 * error)
    assert np.ptp(model.coef_interval()) == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_an_effect_that_acts_through_the_tail(rng):
    X = np.column_stack([np.arange(2000) % 2, rng.standard_normal((2000, 7))])
    model = StructuredRegressor().fit(X, rng.standard_normal(2000) + 10 * (rng.random(2000) < 0.01 + 0.1 * X[:, 0]))
    assert (model.selected_features_, model.coef_[0]) == ([0], pytest.approx(1, abs=0.25))


def test_intervals_allow_for_uneven_weights(rng):
    n_covered = 0
    for _ in range(30):
        X = rng.standard_normal((600, 4))
        model = StructuredClassifier(keep=[0]).fit(X, X[:, 0] + rng.logistic(size=600) > 0, rng.lognormal(0, 1.5, 600))
        lower, upper = model.coef_interval()
        n_covered += lower[0, 0] < 1 < upper[0, 0]
    assert n_covered >= 26


def test_survival_among_many_alike_features_stays_sparse(rng):
    X = (rng.standard_normal((400, 700)).cumsum(axis=1) / np.sqrt(np.arange(1, 701)) > 1) + 0.0
    model = StructuredSurvival(Groups(rng.permutation(700) // 5)).fit(X, survival(X[:, [5, 300]].sum(axis=1), rng, 2))
    assert len(model.selected_features_) < 12
    assert np.abs(model.predict(X)).max() < 4
