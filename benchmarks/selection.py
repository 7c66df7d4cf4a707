"""Feature selection, beside peers that each choose their model in their usual way."""

import warnings

import abess
import networkx as nx
import numpy as np
from common import header, row, run_sections
from scipy import signal
from skglm.datafits import LogisticGroup, QuadraticGroup
from skglm.penalties import WeightedGroupL2
from skglm.solvers import GroupBCD, GroupProxNewton
from sklearn.linear_model import LassoCV, LogisticRegressionCV, OrthogonalMatchingPursuitCV
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import sparsuit
from sparsuit.datasets import structured_signal


def loss(scores, y, is_binary):
    return np.mean(np.logaddexp(0, scores) - y * scores if is_binary else (scores - y) ** 2, axis=-1)


def repeated(X, groups):
    """Columns repeated for overlap, and the matrix that adds their coefficients up again."""
    columns = np.concatenate(groups)
    return np.asfortranarray(X[:, columns]), lambda coef: np.bincount(columns, coef, X.shape[1])


def group_lasso(X, y, groups, is_binary):
    """skglm along a warm-started path of 20 penalties, chosen by 5-fold cross-validation."""
    X, fold_up = repeated(X, groups)
    sizes = np.array([len(group) for group in groups])
    starts, indices = np.append(0, sizes.cumsum()).astype(np.int32), np.arange(X.shape[1], dtype=np.int32)
    top = np.max(np.sqrt(np.add.reduceat((X.T @ (y - y.mean())) ** 2, starts[:-1]) / sizes)) / len(y)
    alphas = top * np.geomspace(1, 0.03, 20)

    def path(X, y, alphas):
        solver = (GroupProxNewton if is_binary else GroupBCD)(fit_intercept=True, warm_start=True, tol=1e-3 * top)
        datafit = (LogisticGroup if is_binary else QuadraticGroup)(starts, indices)
        w, fitted, found = np.zeros(X.shape[1] + 1), np.zeros(len(y)), []
        for alpha in alphas:
            penalty = WeightedGroupL2(alpha, np.sqrt(sizes), starts, indices)
            w = solver.solve(X, 2.0 * y - 1 if is_binary else y, datafit, penalty, w.copy(), fitted)[0]
            fitted = X @ w[:-1] + w[-1]
            found.append(w)
        return np.array(found)

    errors = 0
    for train, test in (StratifiedKFold if is_binary else KFold)(5, shuffle=True, random_state=0).split(X, y):
        found = path(np.asfortranarray(X[train]), y[train], alphas)
        errors += loss(found[:, :-1] @ X[test].T + found[:, -1:], y[test], is_binary)
    w = path(X, y, alphas[: errors.argmin() + 1])[-1]
    return fold_up(w[:-1]), w[-1], fold_up(w[:-1]) != 0


def best_subset(X, y, groups, is_binary):
    wide, fold_up = repeated(X, groups)
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    # Its default sizes exhaust memory when there are few groups, or a group outnumbers the samples.
    is_awkward = len(groups) < 20 or max(map(len, groups)) > len(y)
    most = 8 if is_awkward else 20 if len(groups) < len(y) / 10 else None
    limit = {"support_size": range(min(len(groups), most) + 1)} if most else {}
    model = (abess.LogisticRegression if is_binary else abess.LinearRegression)(group=labels, **limit).fit(wide, y)
    return fold_up(model.coef_), model.intercept_, fold_up(model.coef_) != 0


def coefficients(model, X, y):
    """Also the features that it names."""
    coef = model.fit(X, y).coef_.ravel()
    return coef, np.ravel(model.intercept_)[0], model.get_support() if hasattr(model, "get_support") else coef != 0


def methods(structure, groups, is_binary=False):
    ours = sparsuit.StructuredClassifier if is_binary else sparsuit.StructuredRegressor
    lasso = (
        LogisticRegressionCV(l1_ratios=[1], solver="liblinear", scoring="neg_log_loss")
        if is_binary
        else LassoCV(alphas=30, eps=0.02)
    )
    return {
        "sparsuit": lambda X, y: coefficients(ours(structure, n_jobs=1), X, y),
        "sparsuit, cv=5": lambda X, y: coefficients(ours(structure, cv=5, n_jobs=1), X, y),
        "abess": lambda X, y: best_subset(X, y, groups, is_binary),
        "group lasso": lambda X, y: group_lasso(X, y, groups, is_binary),
        "LassoCV": lambda X, y: coefficients(lasso, X, y),
    } | (
        {}
        if is_binary
        else {"OMP CV": lambda X, y: coefficients(OrthogonalMatchingPursuitCV(max_iter=min(150, X.shape[1])), X, y)}
    )


def correlated(rng, n, p):
    """Neighboring features have correlation 0.6."""
    return signal.lfilter([0.8], [1, -0.6], rng.standard_normal((n, p)))


def compare_generated(name, n, structure, groups, truths, signal_to_noise):
    results = {}
    for seed, truth in enumerate(truths):
        rng = np.random.default_rng(seed)
        X, unseen = correlated(rng, n, len(truth)), correlated(rng, 300, len(truth))
        noise = np.std(X @ truth) / np.sqrt(signal_to_noise)
        y = X @ truth + noise * rng.standard_normal(n)
        for method, fit in methods(structure, groups).items():
            coef, intercept, is_named = fit(X, y)
            f1 = 2 * np.sum(is_named & (truth != 0)) / (np.count_nonzero(is_named) + np.count_nonzero(truth))
            error = 1 + np.mean((unseen @ (coef - truth) + intercept) ** 2) / noise**2
            results.setdefault(method, []).append((f1, error))
    row(name, *("{:.2f}, {:.2f}".format(*np.mean(each, axis=0)) for each in results.values()))


def generated(given):
    header("F1, prediction error over the noise's", *methods(None, None))
    for n, p, size, count, trials in [(200, 2000, 5, 4, 6), (500, 10_000, 10, 6, 3), (2000, 50_000, 10, 10, 1)]:
        structure = sparsuit.Groups(np.arange(p) // size)
        truths = [structured_signal(structure, count, random_state=seed) for seed in range(trials)]
        compare_generated(
            f"{n} x {p:,}, {count} groups of {size}", n, structure, np.arange(p).reshape(-1, size), truths, 3
        )


def overlapping(given):
    header("F1, prediction error over the noise's", *methods(None, None))
    rng = np.random.default_rng(0)
    groups = [
        np.sort(rng.choice(np.arange(at, at + 60) % 2000, rng.integers(8, 25), replace=False))
        for at in range(0, 2000, 5)
    ]
    structure = sparsuit.Groups(groups, 2000)
    compare_generated(
        "400 x 2,000, 4 of 400 overlapping groups",
        400,
        structure,
        groups,
        [structured_signal(structure, 4, random_state=s) for s in range(6)],
        4,
    )
    network = sparsuit.Graph(nx.barabasi_albert_graph(2000, 2, seed=0))
    truths = [structured_signal(network, 20, connected=True, random_state=seed) for seed in range(6)]
    compare_generated(
        "400 x 2,000, a region of a scale-free network", 400, network, np.arange(2000)[:, None], truths, 5
    )


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, {each.__name__: each for each in (generated, overlapping)})
