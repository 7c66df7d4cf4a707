"""The Gibbs sampler against the exact posterior, found by enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import sparsuit
from sparsuit._runtime.compiler.callback import callback
from sparsuit.selection.design import Design
from sparsuit.selection.gibbs import sweeps
from sparsuit.selection.gibbs.prior import set_support
from sparsuit.selection.losses import SquaredLoss
from sparsuit.selection.naming import NONE, Choice, Naming
from sparsuit.selection.quadratic import Problem, Quadratic
from sparsuit.selection.screening import screen
from sparsuit.selection.spectrum import spectrum_of
from sparsuit.selection.walk import Background, Walk

N_ROWS, N_FEATURES, STRENGTHS = 30, 6, np.array([0, 0.02, 0.1])


class Early(sparsuit.Structure):
    def coding_length(self, support):
        return 0.5 * sum(3 + feature for feature in self._features(support)) + 0.3 * len(self._features(support)) ** 2


STRUCTURES = {
    "none": sparsuit.Unstructured(6),
    "groups": sparsuit.Groups([[0, 1, 2], [2, 3], [4, 5]]),
    "line": sparsuit.Line(6),
    "grid": sparsuit.Grid((2, 3)),
    "tree": sparsuit.Tree([-1, 0, 0, 1, 1, 2]),
    "field": sparsuit.RandomField(sparsuit.Line(6), field=-1.0, coupling=0.7),
    "python": Early(6),
}


def naming_bits(naming, is_chosen):
    """Summed over the groups that may be active."""
    n_groups = naming.prior.groups.n_sets
    actives = (np.array(each, bool) for each in itertools.product([0, 1], repeat=n_groups))
    bits = [set_support(naming.prior, is_chosen, each, NONE, np.zeros(0, np.float32)) for each in actives]
    parents = naming.prior.support.costs.parents
    is_allowed = all(parents[at] < 0 or is_chosen[parents[at]] for at in np.flatnonzero(is_chosen))
    return -np.logaddexp2.reduce(np.negative(bits)) if is_allowed else np.inf


def exact_posterior(X, y, owners, walk):
    """The chance of each feature, the mean of each coefficient, and the chance of each strength."""
    basis = np.linalg.svd(np.eye(N_ROWS) - 1 / N_ROWS)[0][:, :-1]
    X, y = basis.T @ (X / X.std(axis=0)), basis.T @ y
    variances = 2 / np.sqrt(y.shape[1]) * np.sqrt(2) ** np.arange(walk.chain.state["most_steps"] + 1)[:45]
    bits, masks, means, levels = [], [], [], []
    for mask in map(np.array, itertools.product([False, True], repeat=N_FEATURES)):
        own, price = X * mask[owners], naming_bits(walk.naming, mask)
        for level, strength in enumerate(STRENGTHS):
            background = np.eye(N_ROWS - 1) + strength * X @ X.T
            slabs = variances / np.mean(np.sum(X * np.linalg.solve(background, X), axis=0))
            covariances = background + slabs[:, None, None] * (own @ own.T)
            solved = np.linalg.solve(covariances, y)
            nats = (
                y.shape[1] / 2 * (np.linalg.slogdet(covariances)[1] + len(y) * np.log(np.sum(y * solved, axis=(1, 2))))
            )
            bits.extend(price + nats / np.log(2) + np.maximum(np.log2(variances / len(y)), 0) / 2)
            means.extend(slabs[:, None, None] * (own.T @ solved))
            masks += [mask] * len(slabs)
            levels += [np.arange(len(STRENGTHS)) == level] * len(slabs)
    chances = softmax(-np.log(2) * np.array(bits))
    return chances @ masks, np.tensordot(chances, means, 1), chances @ levels


@pytest.mark.parametrize(
    ("name", "has_factor", "n_outputs"), [*((name, False, 1) for name in STRUCTURES), ("groups", True, 2)]
)
def test_the_walk_draws_from_the_posterior(name, has_factor, n_outputs, rng):
    owners = np.array([0, 1, 1, 1, 2, 3, 4, 5]) if has_factor else np.arange(N_FEATURES)
    X = rng.standard_normal((N_ROWS, len(owners))) + rng.standard_normal((N_ROWS, 1))
    X[:, -2] = X[:, 0] + 0.3 * rng.standard_normal(N_ROWS)
    y, weights = 0.7 * (X[:, :1] - X[:, 2:3]) + rng.standard_normal((N_ROWS, n_outputs)), np.ones(N_ROWS)
    scores = np.tile(y.mean(axis=0), (N_ROWS, 1))
    model = Quadratic(Problem(Design(X, weights, owners, NONE), scores, False), SquaredLoss(y, weights), scores)
    naming, spectrum = Naming(STRUCTURES[name], np.ones(N_FEATURES, bool)), spectrum_of(model, model.signal)
    with callback(naming.python_costs, np.zeros(1, bool)) as address:
        naming.prior.support.state["callback"] = address
        walk = Walk(
            model, naming, screen(model, naming, spectrum, [Choice()]), Background(spectrum, STRENGTHS, 0 * STRENGTHS)
        )
        n_samples = 15_000 if name == "python" else 60_000
        walk.start_tally(n_samples)
        walk.move_to(Choice())
        while n_left := n_samples - walk.tally.sums["n_samples"]:
            walk.run(sweeps.SAMPLE, n_left)
        chances, means, levels = exact_posterior(X, y @ model.mixing, owners, walk)
    tally, count = walk.tally, len(owners)
    assert ((chances > 0.05) & (chances < 0.9)).sum() >= 2
    assert_allclose(tally.times_in[:count] / n_samples, chances[owners[walk.columns]], atol=0.03)
    assert_allclose(tally.level_counts / n_samples, levels, atol=0.03)
    assert_allclose(
        tally.means.sum(axis=0)[:, :count].T / n_samples, means[walk.columns], atol=0.04 * np.abs(means).max()
    )
