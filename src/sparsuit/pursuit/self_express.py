"""Code each point by the others (Dyer, Sankaranarayanan and Baraniuk, 2013)."""

import functools
from typing import Any, Literal

import numpy as np

from sparsuit._runtime.checks import as_points, check_amount, check_choice, check_count, precision_of
from sparsuit._runtime.types import Matrix
from sparsuit.pursuit.batch import Signals
from sparsuit.pursuit.dictionary import make_dictionary
from sparsuit.pursuit.engine import Settings, pursue


def self_express(
    X: Any,
    n_nonzero: int = 5,
    *,
    max_residual: float = 0.0,
    rule: Literal["omp", "ols"] = "omp",
    ridge: float = 0.0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Matrix:
    """Write each point as a combination of a few of the others.

    Parameters
    ----------
    X : array or sparse array, (n_samples, n_features)
    n_nonzero : int
        The most points to use for each. An exact fit stops sooner.
    max_residual : float
        Also stop when the residual is at most this share of the point's norm.
    rule : "omp" or "ols"
    ridge : float
        The penalty on the squared coefficients, for points scaled to unit norm. It spreads a
        code over more points of the same subspace, and counts as part of the residual.
    n_jobs, client, progress
        As for `omp`. Every worker holds all the points.

    Returns
    -------
    sparse array, (n_samples, n_samples)
        `C` with a zero diagonal, such that `C @ X` is close to `X`.

    Examples
    --------
    >>> self_express([[1, 0], [0, 1], [2, 0], [0, -1]]).toarray()[0]
    array([0. , 0. , 0.5, 0. ])
    """
    points = as_points("X", X)
    check_choice("rule", rule, ("omp", "ols"))
    n_points, n_features = points.shape
    settings = Settings(
        n_points,
        min(check_count("n_nonzero", n_nonzero), n_points),
        ols=rule == "ols",
        ridge=check_amount("ridge", ridge),
        precision=precision_of(points),
    )
    limit = check_amount("max_residual", max_residual)
    dictionary = make_dictionary([points.T], name="X")

    decode = functools.partial(_own_atoms, n_features, limit)
    codes = pursue(
        dictionary,
        lambda block: (block.start, block.stop),
        decode,
        n_points,
        settings,
        n_jobs=n_jobs,
        client=client,
        progress=progress,
    ).codes
    coef = codes.coef.ravel() * np.repeat(dictionary.norms[:n_points], codes.sizes)
    return codes._replace(coef=coef).rows(n_points)


def _own_atoms(n_features: int, limit: float, ends: tuple[int, int]) -> Signals:
    atoms = np.arange(*ends, dtype=np.int64)
    return Signals(np.zeros((0, 1, n_features)), np.zeros((len(atoms), 0), bool), np.full(len(atoms), limit), atoms)
