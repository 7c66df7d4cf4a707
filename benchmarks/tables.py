"""Prediction on real tables, beside peers that choose their own settings. It needs R with glmnet."""

import warnings
from typing import Any, NamedTuple

import glmnet
import joblib
import numpy as np
import pandas as pd
from common import header, row, run_sections, timed
from scipy import io, stats
from scipy.special import log_softmax, xlogy
from selection import best_subset, group_lasso
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, RepeatedKFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import sparsuit


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    family: str  # glmnet's name
    groups: list | None = None
    is_spectrum: bool = False


def arrays(path, family, **options):
    data = np.load(path)
    if "groups" in data:
        options["groups"] = [np.flatnonzero(data["groups"] == each) for each in np.unique(data["groups"])]
    return Table(data["X"], data["y"], family, **options)


def frame(path, target, family, drop=()):
    table = pd.read_csv(path)
    return Table(table.drop(columns=[*np.ravel(target), *drop]), table[target].to_numpy(), family)


def shared_tables(folder):
    p53, own = np.load(folder / "p53.npz"), folder / "tables"
    other_visits = "nvisits", "ovisits", "novisits", "emergency", "hospital"
    return {
        "riboflavin": arrays(own / "riboflavin.npz", "gaussian"),
        "gasoline": arrays(own / "gasoline.npz", "gaussian", is_spectrum=True),
        "n3": arrays(own / "n3.npz", "gaussian"),
        "srbct": arrays(own / "srbct.npz", "multinomial"),
        "birthwt": arrays(folder / "birthwt.npz", "gaussian"),
        "bardet": arrays(folder / "bardet.npz", "gaussian"),
        "p53": Table(
            np.log2(p53["X"]), p53["y"], "binomial", np.split(p53["group_indices"], p53["group_indptr"][1:-1])
        ),
        "wheat": arrays(own / "wheat.npz", "gaussian"),
        "yeast": arrays(own / "yeast.npz", "mgaussian"),
        "splice": frame(own / "splice.csv", "y", "binomial"),
        "credit": frame(own / "credit.csv", "Status", "binomial"),
        "nmes": frame(own / "nmes.csv", "visits", "poisson", other_visits),
        "nki70": frame(own / "nki70.csv", ["event", "time"], "cox"),
    }


def further_tables(folder):
    colon, raw = io.loadmat(folder / "raw" / "colon.mat"), folder / "raw"
    faces = np.load(folder / "orl.npz")
    visits = "visits", "nvisits", "ovisits", "novisits", "emergency", "hospital"
    return {
        "diabetes": Table(*datasets.load_diabetes(return_X_y=True), "gaussian"),
        "Carseats": frame(raw / "Carseats.csv", "Sales", "gaussian"),
        "credit's assets": Table(
            *(lambda X, y: (X[y == y], y[y == y]))(*frame(folder / "tables" / "credit.csv", "Assets", "")[:2]),
            "gaussian",
        ),
        "nmes' stays, as amounts": frame(folder / "tables" / "nmes.csv", "hospital", "gaussian", visits[:-1]),
        "breast cancer": Table(*datasets.load_breast_cancer(return_X_y=True), "binomial"),
        "colon": Table(colon["X"], colon["Y"].ravel(), "binomial"),
        "wine": Table(*datasets.load_wine(return_X_y=True), "multinomial"),
        "digits": Table(*(each[:600] for each in datasets.load_digits(return_X_y=True)), "multinomial"),
        "20 faces": Table(faces["X"][:200], faces["y"][:200], "multinomial"),
    }


def held_out_loss(scores, y, family):
    """Squared error, log loss, Poisson's deviance, or minus Breslow's partial log likelihood for each event."""
    if family in ("binomial", "multinomial"):
        logits = np.hstack([0 * scores, scores]) if family == "binomial" else scores
        return -log_softmax(logits, axis=1)[np.arange(len(y)), y].mean()
    if family == "poisson":
        means = np.exp(scores[:, 0])
        return 2 * np.mean(xlogy(y, y / means) - y + means)
    if family == "cox":
        at_risk = (y[:, 1] >= y[:, 1, None]) @ np.exp(scores[:, 0])
        return np.average(np.log(at_risk) - scores[:, 0], weights=y[:, 0])
    return np.mean((scores - y.reshape(scores.shape)) ** 2)


def folds_of(table):
    """With classes as their numbers."""
    y, has_classes = table.y, table.family in ("binomial", "multinomial")
    y = np.unique(y, return_inverse=True)[1] if has_classes else y
    strata = y if has_classes else y[:, 0] if table.family == "cox" else None
    splitter = (RepeatedKFold if strata is None else RepeatedStratifiedKFold)(n_splits=5, n_repeats=2, random_state=0)
    rows = getattr(table.X, "iloc", table.X)
    return [(rows[train], y[train], rows[test], y[test]) for train, test in splitter.split(y, strata)]


def ours(table, X, y, unseen, truth):
    structure = sparsuit.Line(X.shape[1]) if table.is_spectrum else table.groups and sparsuit.Groups(table.groups)
    if table.family in ("binomial", "multinomial"):
        model, seconds = timed(lambda: sparsuit.StructuredClassifier(structure).fit(X, y))
        scores = model.decision_function(unseen)
    else:
        model = sparsuit.StructuredRegressor(structure, loss="poisson" if table.family == "poisson" else "auto")
        model, seconds = timed(lambda: (sparsuit.StructuredSurvival() if table.family == "cox" else model).fit(X, y))
        scores = np.log(model.predict(unseen)) if table.family == "poisson" else model.predict(unseen)
    return held_out_loss(scores.reshape(len(truth), -1), truth, table.family), seconds


def encoded(X, unseen):
    """Factors as indicators, and gaps as the mean with an indicator of their own."""
    if not isinstance(X, pd.DataFrame):
        return X.astype(float), unseen.astype(float), None
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
        remainder=SimpleImputer(add_indicator=True),
    )
    matrix, factors = encoder.fit_transform(X), encoder.named_transformers_["onehotencoder"]
    sizes = [len(levels) for levels in getattr(factors, "categories_", [])]
    ends = np.cumsum(sizes + [1] * (matrix.shape[1] - sum(sizes)))
    return matrix, encoder.transform(unseen), np.split(np.arange(matrix.shape[1]), ends[:-1]) if sizes else None


def peers(family, groups, is_spectrum, X, y, unseen, truth):
    """Each one's loss, and the elastic net's seconds."""
    X, unseen, factors = encoded(X, unseen)
    scores, groups = {}, groups or factors
    for name, mixing in ("ridge", 0), ("lasso", 1), ("elastic net", 0.5):
        coef, intercept, seconds = glmnet.cross_validated(X, y, family, mixing)
        scores[name] = unseen @ coef + intercept
    if family in ("gaussian", "mgaussian"):
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-3, 1e6, 40)))
        scores["RidgeCV"] = ridge.fit(X, y).predict(unseen)
    if is_spectrum:
        search = GridSearchCV(
            PLSRegression(scale=False), {"n_components": range(1, 16)}, scoring="neg_mean_squared_error"
        )
        scores["PLS"] = search.fit(X, y).predict(unseen)
    if family in ("gaussian", "binomial"):
        scaler, singles = StandardScaler().fit(X), list(np.arange(X.shape[1])[:, None])
        for name, fit in {"abess": best_subset, **({"group lasso": group_lasso} if groups else {})}.items():
            coef, intercept, _ = fit(scaler.transform(X), y, groups or singles, family == "binomial")
            scores[name] = scaler.transform(unseen) @ coef + intercept
    return {name: held_out_loss(each.reshape(len(truth), -1), truth, family) for name, each in scores.items()}, seconds


def compare(given, tables):
    header("Held-out loss", "sparsuit", "Best peer", "Ratio", "Paired errors", "Ridge", "Lasso", "ms", "glmnet's ms")
    cached, ratios = joblib.Memory(given.cache, verbose=0).cache(peers), []
    for name, table in tables.items():
        folds = folds_of(table)
        theirs, their_seconds = zip(*(cached(*table[2:], *fold) for fold in folds), strict=True)
        losses, seconds = np.transpose([ours(table, *fold) for fold in folds])
        theirs = pd.DataFrame(theirs)
        means = theirs.mean(skipna=False)
        best = means.idxmin()
        ratios.append(losses.mean() / means[best])
        # The two repeats share their rows, so the error is that of one.
        errors = (losses.mean() - means[best]) / (stats.sem(losses - theirs[best]) * np.sqrt(2))
        plain = means.filter(["ridge", "RidgeCV"]).min(), means["lasso"]
        times = (round(1e3 * np.median(each)) for each in (seconds, their_seconds))
        row(name, losses.mean(), f"{means[best]:.3g}, {best}", f"{ratios[-1]:.2f}", f"{errors:+.1f}", *plain, *times)
    row("Geometric mean", "", "", f"{stats.gmean(ratios):.2f}", *[""] * 5)


def shared(given):
    compare(given, shared_tables(given.data))


def further(given):
    compare(given, further_tables(given.data))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, {each.__name__: each for each in (shared, further)})
