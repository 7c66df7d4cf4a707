"""Credible sets, false discoveries and pure noise, with effects planted in real columns. It needs R with glmnet."""

import itertools
import warnings

import glmnet
import joblib
import networkx as nx
import numpy as np
import pysusie
from common import header, row, run_sections, timed
from scipy.special import expit
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import sparsuit
from sparsuit.datasets import structured_signal

N_TRIALS, FIRST_SEED = 100, 1000
#: `discoveries` has sixty cells, so each has fewer trials.
N_FEWER = 40
#: Each kind of outcome, and glmnet's name for it.
OUTCOMES = {
    "Gaussian": "gaussian",
    "t, 3 degrees": "gaussian",
    "Binary": "binomial",
    "Counts": "poisson",
    "Survival": "cox",
}


def designs(folder):
    def load(name):
        return scale(np.load(folder / "tables" / f"{name}.npz")["X"].astype(float))

    return {"Genotypes": load("n3"), "Markers": load("wheat"), "Expression": load("srbct")}


def generators(count=None):
    return map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + (count or N_TRIALS)))


def planted(X, support, strength, rng):
    """Scores whose effects are on average this many standard errors of unit noise, from half to 1.5 times that."""
    sizes = rng.choice([-1, 1], len(support)) * rng.uniform(0.5, 1.5, len(support))
    return X[:, support] @ sizes * strength / np.sqrt(len(X))


def outcome(kind, scores, rng):
    """Scores are scaled so that each kind holds about as much information."""
    n = len(scores)
    if kind == "Binary":
        return (rng.random(n) < expit(2 * scores)).astype(int)
    if kind == "Counts":
        return rng.poisson(4 * np.exp(0.85 * scores) * rng.gamma(2, 0.5, n))
    if kind == "Survival":
        times, censored = rng.exponential(np.exp(-1.2 * scores)), rng.exponential(2.5, n)
        return np.column_stack([times < censored, np.round(np.minimum(times, censored), 2) + 0.01])
    return scores + (rng.standard_normal(n) if kind == "Gaussian" else 0.82 * rng.standard_t(3, n))


def estimator(kind, structure=None, **options):
    if kind in ("Binary", "Survival"):
        return (sparsuit.StructuredClassifier if kind == "Binary" else sparsuit.StructuredSurvival)(
            structure, **options
        )
    return sparsuit.StructuredRegressor(structure, loss="poisson" if kind == "Counts" else "auto", **options)


def susie(X, y, n_effects):
    fit, seconds = timed(lambda: pysusie.susie(X, y, L=max(10, n_effects)))
    return list(fit.sets["cs"] or []), seconds


def compare_sets(given, name, X, structure, draw, strength):
    results = [], []
    for rng in generators():
        support = draw(rng)
        y = outcome("Gaussian", planted(X, support, strength, rng), rng)
        model, seconds = timed(lambda: sparsuit.StructuredRegressor(structure).fit(X, y))  # noqa: B023
        theirs = joblib.Memory(given.cache, verbose=0).cache(susie)(X, y, len(support))
        results[0].append((support, model.credible_sets_, seconds))
        results[1].append((support, *theirs))
    cells = []
    for trials in results:
        hits = [np.isin(each, support).any() for support, sets, _ in trials for each in sets]
        found = [np.isin(support, list(itertools.chain(*sets))).mean() for support, sets, _ in trials]
        sizes = [len(each) for _, sets, _ in trials for each in sets]
        seconds = np.median([each for *_, each in trials])
        cells.append((f"{np.mean(hits):.2f}", f"{np.mean(found):.2f}", f"{np.mean(sizes):.1f}", f"{1e3 * seconds:.0f}"))
    row(name, *(", ".join(pair) for pair in zip(*cells, strict=True)))


def scattered(X, count):
    return lambda rng: rng.choice(X.shape[1], count, replace=False)


def sets(given):
    header("sparsuit, SuSiE", "Coverage", "Power", "Mean size", "ms")
    for (name, X), (count, strength) in itertools.product(designs(given.data).items(), [(1, 6), (3, 6), (5, 9)]):
        compare_sets(given, f"{name}, {count} of {strength} errors", X, None, scattered(X, count), strength)


def structures(p):
    """Each with a way to draw a support. Their neighbors are not those of the real columns."""
    order = np.random.default_rng(0).permutation(p)
    small, large, network = order // 5, order // 20, sparsuit.Graph(nx.barabasi_albert_graph(p, 2, seed=0))

    def within(labels, n_groups, n_members):
        def draw(rng):
            groups = rng.choice(labels.max(), n_groups, replace=False)
            return np.concatenate([rng.permutation(np.flatnonzero(labels == each))[:n_members] for each in groups])

        return sparsuit.Groups(labels), draw

    def region(rng):
        return np.flatnonzero(structured_signal(network, 6, connected=True, random_state=rng))

    return {
        "2 groups of 5": within(small, 2, 5),
        "5 of a group of 20": within(large, 1, 5),
        "a network": (network, region),
    }


def structured(given):
    header("sparsuit, SuSiE", "Coverage", "Power", "Mean size", "ms")
    for name, X in designs(given.data).items():
        for kind, (structure, draw) in structures(X.shape[1]).items():
            compare_sets(given, f"{name}, {kind}", X, structure, draw, 5 if len(X) > 100 else 7)


def lasso_power(penalties, supports, rate):
    """The most that the path reaches at this rate of false discoveries, when each is cut at one share of its start."""
    shares = penalties / penalties.max(axis=1, keepdims=True)
    best = 0.0
    for cuts in penalties, shares:
        for cut in np.quantile(cuts[cuts > 0], np.linspace(0, 1, 400)):
            false, power = rates([np.flatnonzero(each >= cut) for each in cuts], supports)
            best = max(best, power) if false <= rate else best
    return best


def rates(lists, supports):
    hits = np.array([len(np.intersect1d(*pair)) for pair in zip(lists, supports, strict=True)])
    sizes = np.array(list(map(len, lists)))
    return np.mean((sizes - hits) / np.maximum(sizes, 1)), np.mean(hits / np.array(list(map(len, supports))))


def discoveries(given):
    header("`fdr=0.1`: false share, power, the lasso's power", *OUTCOMES)
    for name, X in designs(given.data).items():
        cases = {"3 alone": (None, scattered(X, 3)), **structures(X.shape[1])}
        for case, (structure, draw) in cases.items():
            cells = []
            for kind, family in OUTCOMES.items():
                supports, ys, strength = [], [], 5 if structure and len(X) > 100 else 6
                for rng in generators(N_FEWER):
                    supports.append(draw(rng))
                    ys.append(outcome(kind, planted(X, supports[-1], strength, rng), rng))
                lists = [estimator(kind, structure, fdr=0.1).fit(X, y).get_support(indices=True) for y in ys]
                false, power = rates(lists, supports)
                penalties = joblib.Memory(given.cache, verbose=0).cache(glmnet.entry_penalties)(X, ys, family)
                cells.append(f"{false:.2f}, {power:.2f}, {lasso_power(penalties, supports, false):.2f}")
            row(f"{name}, {case}", *cells)


def noise(given):
    draws = {kind: lambda rng, n, kind=kind: outcome(kind, np.zeros(n), rng) for kind in OUTCOMES} | {
        "Lognormal": lambda rng, n: rng.lognormal(size=n),
        "An outlier": lambda rng, n: rng.standard_normal(n) + 15 * (np.arange(n) == rng.integers(n)),
        "Binary, a tenth": lambda rng, n: rng.permutation(n) < n / 10,
    }
    header("Trials of 100 with nothing selected", *draws)
    for (name, X), case in itertools.product(designs(given.data).items(), ("", ", weights", ", groups")):
        structure, cells = sparsuit.Groups(np.arange(X.shape[1]) // 5) if "groups" in case else None, []
        for kind, draw in draws.items():
            model, count = estimator(kind.removesuffix(", a tenth"), structure), 0
            for rng in generators():
                weights = rng.lognormal(size=len(X)) if "weights" in case else None
                count += not model.fit(X, draw(rng, len(X)), weights).selected_features_
            cells.append(round(100 * count / N_TRIALS))
        row(name + case, *cells)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        run_sections(__doc__, {each.__name__: each for each in (sets, structured, discoveries, noise)})
