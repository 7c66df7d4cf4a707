"""Selection on large tables, beside every peer that fits. Each chooses its own model. It needs R with glmnet."""

import tracemalloc
import warnings

import abess
import glmnet
import joblib
import numpy as np
from common import header, row, run_sections, timed
from scipy import sparse
from selection import correlated
from sklearn.linear_model import LassoCV
from tables import held_out_loss
from threadpoolctl import threadpool_limits

import sparsuit

_UNSEEN = 1000


def many_effects(rng):
    return correlated(rng, 3000 + _UNSEEN, 10_000), 500, 1


def many_classes(rng):
    return correlated(rng, 5000 + _UNSEEN, 300), 20, 100


def genotypes(rng):
    """Each marker copies its neighbor in four rows of five."""
    X = rng.integers(0, 3, (100_000, 5000 + _UNSEEN), np.int8)
    for marker in range(1, len(X)):
        np.copyto(X[marker], X[marker - 1], where=rng.integers(0, 5, X.shape[1], np.int8) > 0)
    return np.ascontiguousarray(X.T), 30, 1


def words(rng):
    """A hundred a row, of which some are common and most are rare."""
    n, shares = 100_000 + _UNSEEN, 1 / np.arange(50, 20_050)
    columns = rng.choice(20_000, 100 * n, p=shares / shares.sum())
    return (
        sparse.csr_array((np.ones(100 * n), (np.arange(n, dtype=np.int32).repeat(100), columns.astype(np.int32)))),
        100,
        1,
    )


def problem(make):
    rng = np.random.default_rng(0)
    X, n_effects, n_classes = make(rng)
    support = rng.choice(X.shape[1], n_effects, replace=False)
    columns = X[:, support].toarray() if sparse.issparse(X) else X[:, support]
    sizes = rng.choice([-1, 1], (n_effects, n_classes)) * rng.uniform(0.5, 1.5, (n_effects, n_classes))
    scores = (columns - columns.mean(axis=0)) @ sizes
    scores *= 3 / scores.std()
    y = (
        scores[:, 0] + rng.standard_normal(len(scores))
        if n_classes == 1
        else np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    )
    return X[:-_UNSEEN], y[:-_UNSEEN], X[-_UNSEEN:], y[-_UNSEEN:], "gaussian" if n_classes == 1 else "multinomial"


def peer(name, make):
    """Its held-out loss and seconds. It is given the layout that it wants."""
    X, y, unseen, truth, family = problem(make)
    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X, float)
    if name == "glmnet":
        coef, intercept, seconds = glmnet.cross_validated(X, y, family, 1)
    else:
        model = (
            abess.LinearRegression(path_type="gs", s_max=1000)
            if name == "abess"
            else LassoCV(alphas=30, eps=0.01, copy_X=False)
        )
        model, seconds = timed(lambda: model.fit(X, y))
        coef, intercept = model.coef_, model.intercept_
    return held_out_loss((unseen @ coef + intercept).reshape(len(truth), -1), truth, family), seconds


JOBS = {
    "500 effects, 3,000 x 10,000": (many_effects, ("glmnet", "LassoCV", "abess")),
    "100 classes, 5,000 x 300": (many_classes, ("glmnet",)),
    "5,000 x 100,000 in int8": (genotypes, ("glmnet",)),
    "100,000 x 20,000, sparse": (words, ("glmnet", "LassoCV")),
}


def large(given):
    header("Loss, seconds", "sparsuit", "Peak memory beyond X, MB", "Peers")
    for job, (make, names) in JOBS.items():
        X, y, unseen, truth, family = problem(make)
        model = sparsuit.StructuredRegressor() if family == "gaussian" else sparsuit.StructuredClassifier()
        model.fit(X[:300, :50], y[:300] % 2)  # compiles
        seconds = timed(lambda: model.fit(X, y))[1]  # noqa: B023
        scores = model.predict(unseen)[:, None] if family == "gaussian" else model.decision_function(unseen)
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        theirs = {name: joblib.Memory(given.cache, verbose=0).cache(peer)(name, make) for name in names}
        cells = "; ".join(f"{name} {loss:.3g}, {time:.3g}" for name, (loss, time) in theirs.items())
        row(job, f"{held_out_loss(scores, truth, family):.3g}, {seconds:.3g}", round(peak / 1e6), cells)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, {"large": large})
