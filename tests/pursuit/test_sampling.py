"""The walk, against the posterior summed over every support."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

import sparsuit as ss
from sparsuit.pursuit.code_length import region_bits, support_bits
from sparsuit.pursuit.dictionary import make_dictionary
from sparsuit.pursuit.search.sampling import chain
from sparsuit.pursuit.search.sampling.sample import Plan, Sampler
from sparsuit.structures.costs import BITS
from sparsuit.structures.trees import with_ancestors
from tests.structures.examples import structures

RIDGES = np.geomspace(1e-12, 1, 241)[:-1] * 10 ** (12 / 480)
PLAN = Plan(np.array([1.0, 0.5]), 2000, 2000, 12, 16)


def prior(structure):
    """Each state's features and bits, from the definitions."""
    moves, p = structure.pricing().moves, structure.n_features
    costs = moves.costs
    adjacency = costs.neighbors.matrix(len(costs.parents))
    for mask in itertools.product([False, True], repeat=p if moves.drops_features else moves.blocks.n_sets):
        units = np.flatnonzero(mask)
        features = units if moves.drops_features else np.unique(moves.blocks.take(units).members)
        nodes = with_ancestors(features, costs.parents)
        if structure.pricing().complexity:
            yield features, structure.coding_length(features)
        elif costs.pieces_are_blocks:
            yield features, support_bits(structure.costs[units].sum(), len(units), len(structure.costs))
        elif np.count_nonzero(nodes < p) == len(features):
            inside = adjacency[nodes][:, nodes]
            n_pieces = sparse.csgraph.connected_components(inside)[0] if len(nodes) else 0
            bits = costs.per_node[BITS, nodes].sum() + costs.per_piece[BITS] * n_pieces
            n_cut = adjacency[nodes].nnz - inside.nnz
            if costs.grows_freely:
                yield features, region_bits(bits, len(features), n_pieces, n_cut, p)
            else:
                yield features, support_bits(bits + costs.per_cut * n_cut, n_pieces, costs.n_places)


def enumerate_posterior(A, y, structure, *, noise=0.0, positive=False):
    """Each feature's probability and mean. `y` has one channel a row."""
    (m, p), logs, members, means = A.shape, [], [], []
    for features, bits in prior(structure):
        sizes, axes = np.linalg.eigh(A[:, features].T @ A[:, features])
        along = y @ A[:, features] @ axes
        shrunk = along / (sizes + RIDGES[:, None, None])
        energies = np.sum(y**2) - np.sum(along * shrunk, axis=(1, 2))
        log = -len(y) / 2 * np.log1p(sizes / RIDGES[:, None]).sum(axis=1) - bits * np.log(2)
        log -= energies / (2 * noise) if noise else len(y) * m / 2 * np.log(energies)
        coef = np.zeros((len(RIDGES), len(y), p))
        coef[:, :, features] = shrunk @ axes.T
        if positive and len(features):
            normals = stats.norm.rvs(size=(400, len(features)), random_state=0)
            draws = coef[:, :, features] + (normals * np.sqrt(noise / (sizes + RIDGES[:, None, None]))) @ axes.T
            is_kept = (draws > 0).all(axis=2, keepdims=True)
            log += np.log(is_kept.mean(axis=(1, 2)) + 1e-300) + len(features) * np.log(2)
            coef[:, 0, features] = (draws * is_kept).sum(axis=1) / np.maximum(is_kept.sum(axis=1), 1)
        logs.append(special.logsumexp(log))
        members.append(np.isin(np.arange(p), features))
        means.append(np.tensordot(special.softmax(log), coef, 1))
    weights = special.softmax(logs)
    return weights @ members, np.tensordot(weights, means, 1)


def problem(rng, n_channels=1):
    """Eight alike columns, so that several supports are plausible."""
    A = rng.standard_normal((14, 8)) + 0.9 * np.cumsum(rng.standard_normal((14, 8)), axis=1)
    A /= np.linalg.norm(A, axis=0)
    return A, rng.uniform(0.7, 1.3, (n_channels, 2)) @ A[:, [1, 4]].T + 0.15 * rng.standard_normal((n_channels, 14))


def assert_exact(A, y, structure, *, container=np.asarray, noise=0.0, positive=False):
    sampler = Sampler(make_dictionary([container(A)]), structure.pricing(), positive=positive)
    samples = sampler.sample(y, np.zeros(0, int), 0.1, PLAN, np.zeros(1, bool), noise=noise)
    probability, mean = enumerate_posterior(A, y, structure, noise=noise, positive=positive)
    assert ((probability > 0.04) & (probability < 0.96)).any()
    assert_allclose(
        np.bincount(samples.supports.members, minlength=8) / samples.supports.n_sets, probability, atol=0.04
    )
    assert_allclose(samples.mean[:, :8], mean, atol=0.04)


@pytest.mark.parametrize("name", structures(8))
def test_every_structure(name):
    assert_exact(*problem(np.random.default_rng(3)), structures(8)[name])


@pytest.mark.parametrize(("n_channels", "noise"), [(1, 0.03), (3, 0.0), (3, 0.08)])
def test_channels_and_a_known_noise(n_channels, noise):
    assert_exact(*problem(np.random.default_rng(4), n_channels), ss.Line(8), noise=noise)


def test_positive_coefficients():
    assert_exact(*problem(np.random.default_rng(5)), ss.Unstructured(8), noise=0.03, positive=True)


def test_a_sparse_matrix_whose_gram_rows_do_not_all_fit(monkeypatch, rng):
    A = rng.standard_normal((30, 200)) * (rng.random((30, 200)) < 0.5)
    y = (A[:, [3, 70]].sum(axis=1) + 0.7 * rng.standard_normal(30))[None]

    def mean(matrix):
        sampler = Sampler(make_dictionary([matrix]), ss.Unstructured(200).pricing())
        return sampler.sample(y, np.zeros(0, int), 0.1, PLAN._replace(capacity=8), np.zeros(1, bool)).mean

    expected = mean(A)
    monkeypatch.setattr(chain, "_GRAM_BYTES", 0)
    assert_allclose(mean(sparse.csr_array(A)), expected, atol=0.05 * np.abs(expected).max())
