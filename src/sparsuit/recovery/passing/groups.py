"""Belief propagation over groups: a feature is likely on when any group that holds it is."""

import numpy as np
from scipy.special import expit

from sparsuit._runtime.types import Array, Matrix

# Imagined features, so that a state's learned chance never reaches zero.
_PSEUDO_COUNT = 2.0
# In each round, for groups that overlap. The others need one.
_SWEEPS = 3


class GroupField:
    """It learns how many groups are on, and the states' chances inside and outside those that are."""

    def __init__(self, groups: Matrix, log_odds: Array, shares: Array) -> None:
        entries = groups.tocoo()
        self._group, self._feature, self._log_odds = entries.row, entries.col, log_odds
        self._n_groups, self._n_features = groups.shape
        self._is_overlapping = np.bincount(self._feature).max() > 1
        on = 1 - shares[0]
        self._rate = min(on * self._n_features / entries.nnz, 0.9)
        self._first = np.array([np.append(1 - rate, rate * shares[1:] / on) for rate in (0.01 * on, 0.9)])
        self._shares = self._first  # of each state, outside and inside a group that is on
        self._messages = np.zeros(entries.nnz)  # from each feature to each of its groups, as log odds

    def infer(self, likelihood: Array, prior_weight: float | None) -> Array:
        """Each feature's posterior over states, (n_features, N_STATES).

        Unless `prior_weight` is None, it also learns a step further, with that weight on its first guess.
        """
        evidence = likelihood @ self._shares.T
        ratio = (evidence[:, 1] / evidence[:, 0])[self._feature]
        for _ in range(_SWEEPS if self._is_overlapping else 1):
            log_off, log_all_off, _ = self._from_groups()
            others_off = np.exp(log_all_off[self._feature] - log_off)
            update = np.log(ratio / (others_off + (1 - others_off) * ratio))
            self._messages = (self._messages + update) / 2 if self._is_overlapping else update
        _, log_all_off, group_odds = self._from_groups()

        weights = np.column_stack([np.exp(log_all_off), -np.expm1(log_all_off)])
        weights /= np.einsum("ij,ij->i", weights, evidence)[:, None]
        posterior = (weights @ self._shares) * likelihood
        if prior_weight is not None:
            counts = (weights.T @ likelihood) * self._shares
            counts += (_PSEUDO_COUNT + prior_weight * counts.sum(axis=1, keepdims=True)) * self._first
            self._shares = counts / counts.sum(axis=1, keepdims=True)
            self._rate = (expit(group_odds).sum() + 0.5) / (self._n_groups + 1)
        return posterior

    def _from_groups(self) -> tuple[Array, Array, Array]:
        """Log chances that a group is off, without one feature's word; that all of a feature's are; and log odds."""
        odds = (
            np.log(self._rate / (1 - self._rate))
            + self._log_odds
            + np.bincount(self._group, self._messages, self._n_groups)
        )
        log_off = -np.logaddexp(0, odds[self._group] - self._messages)
        return log_off, np.bincount(self._feature, log_off, self._n_features), odds
