"""Code each point by the others (Dyer, Sankaranarayanan and Baraniuk, 2013)."""

import functools
from typing import Any, Literal

import numpy as np

from sparsuit._runtime.checks import as_points, check_amount, check_choice, check_count, is_elsewhere, precision_of
from sparsuit._runtime.devices import home_of
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.batched.engine import pursue
from sparsuit.pursuit.batched.workspace import Signals
from sparsuit.pursuit.device.jobs import express_on_device
from sparsuit.pursuit.device.result import Piece, gather
from sparsuit.pursuit.dictionary import make_dictionary
from sparsuit.pursuit.request import LAST, Request
from sparsuit.pursuit.result import Outcome


def self_express(
    X: Any,
    n_nonzero: int = 5,
    *,
    max_residual: float = 0.0,
    rule: Literal["omp", "ols"] = "omp",
    ridge: float = 0.0,
    n_jobs: int | None = None,
    client: Any = None,
    device: Any = None,
    progress: bool = True,
) -> Matrix:
    """Write each point as a combination of a few of the others.

    Parameters
    ----------
    X : array or sparse array, (n_samples, n_features)
        The points, one in each row.
    n_nonzero : int
        The most points to use for each. An exact fit stops sooner.
    max_residual : float
        Also stop when the residual is at most this share of the point's norm.
    rule : "omp" or "ols"
        As for `omp`.
    ridge : float
        The penalty on the squared coefficients, for points scaled to unit norm. It spreads a
        code over more points of the same subspace, and counts as part of the residual.
    n_jobs, client, device, progress
        As for `omp`. Every worker, or the device, holds all the points.

    Returns
    -------
    SciPy sparse array, (n_samples, n_samples)
        `C` with a zero diagonal, such that `C @ X` is close to `X`.

    See Also
    --------
    SubspaceClustering : It builds such graphs, and cuts them.

    References
    ----------
    Dyer, Sankaranarayanan and Baraniuk, *Greedy Feature Selection for Subspace Clustering*, JMLR 14 (2013), 2487-2517.

    Examples
    --------
    >>> self_express([[1, 0], [0, 1], [2, 0], [0, -1]]).toarray()[0]
    array([0. , 0. , 0.5, 0. ])
    """
    points = as_points("X", X, in_place=True)
    hardware = Hardware.of(n_jobs, client, device, progress, home=home_of(points))
    check_choice("rule", rule, ("omp", "ols"))
    n_points = points.shape[0]
    request = Request(
        n_points,
        precision_of(points),
        LAST,
        min(check_count("n_nonzero", n_nonzero), n_points),
        ols=rule == "ols",
        ridge=check_amount("ridge", ridge),
    )
    limit = check_amount("max_residual", max_residual)
    pieces, rest = express_on_device(points, request, limit, hardware)
    if rest is None:
        return _express(points, np.arange(n_points), limit, request, hardware).codes.rows(n_points)
    if len(rest):
        pieces.append(Piece.of(rest, _express(points, rest, limit, request, hardware)))
    return gather(pieces, np.float64).codes.rows(n_points)


def _express(points: Matrix, rows: Array, limit: float, request: Request, hardware: Hardware) -> Outcome:
    dictionary = make_dictionary([(as_points("X", points) if is_elsewhere(points) else points).T], name="X")
    decode = functools.partial(_own_atoms, points.shape[1], limit)
    outcome = pursue(dictionary, rows.__getitem__, decode, len(rows), request, hardware)
    coef = outcome.codes.coef.ravel() * np.repeat(dictionary.norms[rows], outcome.codes.sizes)
    return outcome._replace(codes=outcome.codes._replace(coef=coef))


def _own_atoms(n_features: int, limit: float, rows: Array) -> Signals:
    atoms = np.array(rows, np.int64)
    return Signals(np.zeros((0, 1, n_features)), np.zeros((len(atoms), 0), bool), np.full(len(atoms), limit), atoms)
