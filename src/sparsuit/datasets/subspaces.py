"""Points on a union of subspaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsuit._runtime.checks import check_choice
from sparsuit._runtime.types import Array


def union_of_subspaces(
    n_subspaces: int = 5,
    dimension: int | Sequence[int] = 5,
    n_features: int = 50,
    n_points: int | Sequence[int] = 100,
    *,
    noise: float = 0.0,
    offset: float = 0.0,
    outliers: float = 0.0,
    missing: float = 0.0,
    random_state: Any = 0,
) -> tuple[Array, Array]:
    """Points spread evenly over the unit spheres of random subspaces, in random order, and their labels.

    Parameters
    ----------
    n_subspaces : int
        The number of clusters.
    dimension : int, or one for each subspace
        Of the subspaces.
    n_features : int
        The dimension of the space that holds them.
    n_points : int, or one for each subspace
        On each subspace.
    noise : float
        The typical norm of the Gaussian noise on a point.
    offset : float
        How far each subspace is moved from the origin, which makes it affine. Its points are then Gaussian.
    outliers : float
        The share of all points that are random unit vectors, labelled -1.
    missing : float
        The share of entries that are NaN.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    X : array (n_samples, n_features)
        The points.
    labels : array (n_samples,)
        Each point's subspace, counted from 0.
    """
    rng = np.random.default_rng(random_state)
    sizes = np.broadcast_to(n_points, n_subspaces)
    clusters = []
    for rank, size in zip(np.broadcast_to(dimension, n_subspaces), sizes, strict=True):
        basis = np.linalg.qr(rng.standard_normal((n_features, rank)))[0]
        coef = rng.standard_normal((size, rank)) / np.sqrt(rank) if offset else _on_sphere(size, rank, rng)
        clusters.append(coef @ basis.T + offset * _on_sphere(1, n_features, rng))
    n_outliers = round(sizes.sum() * outliers / (1 - outliers))
    points = np.vstack([*clusters, _on_sphere(n_outliers, n_features, rng)])
    labels = np.concatenate([np.repeat(np.arange(n_subspaces), sizes), np.full(n_outliers, -1)])
    order = rng.permutation(len(points))
    points += noise / np.sqrt(n_features) * rng.standard_normal(points.shape)
    points[rng.random(points.shape) < missing] = np.nan
    return points[order], labels[order]


def _on_sphere(n_points: int, dimension: int, rng: np.random.Generator) -> Array:
    points = rng.standard_normal((n_points, dimension))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def model_spectrum(kind: str, dimension: int, overlap: int) -> Array:
    """A cross-spectrum of one of the shapes in Dyer, Sankaranarayanan and Baraniuk.

    Parameters
    ----------
    kind : "orthoblock", "lorentzian" or "exponential"
        The first has only ones, the second falls early, and the third stays high. The paper gives no formula for the
        last two, so these follow its plots, to within 0.05.
    dimension : int
        Of each subspace.
    overlap : int
        How many cosines are not zero.

    Returns
    -------
    array (dimension,)
        The cosines, largest first.
    """
    check_choice("kind", kind, ("orthoblock", "lorentzian", "exponential"))
    if not 0 <= overlap <= dimension:
        raise ValueError(f"overlap must be from 0 to the dimension, {dimension}, not {overlap}")
    place = np.arange(dimension) / max(dimension - 1, 1)
    shapes = {
        "orthoblock": np.ones(dimension),
        "lorentzian": (1 - place**12) / (1 + (place / 0.38) ** 1.5),
        "exponential": np.sqrt(np.expm1(-1.9 * (1 - place)) / np.expm1(-1.9)) * (1 - 0.08 * np.sqrt(place)),
    }
    return np.where(np.arange(dimension) < overlap, shapes[kind], 0)


def bases_with_spectrum(spectrum: Any) -> tuple[Array, Array]:
    """Two subspaces with given principal angles.

    Parameters
    ----------
    spectrum : array (k,)
        The angles' cosines, from 0 to 1.

    Returns
    -------
    U, V : arrays (2 k, k)
        Orthonormal bases. Their i-th columns have the i-th cosine between them, and other pairs are orthogonal.
    """
    cosines = np.asarray(spectrum, float)
    if cosines.ndim != 1 or not ((cosines >= 0) & (cosines <= 1)).all():
        raise ValueError("spectrum must be a list of cosines from 0 to 1")
    return np.eye(2 * len(cosines), len(cosines)), np.vstack([np.diag(cosines), np.diag(np.sqrt(1 - cosines**2))])


def shifted_atom_bases(atom: Any, shifts: Sequence[int]) -> tuple[Array, Array]:
    """Copies of a waveform, far apart, and the same each moved by its shift. The cosines are autocorrelations.

    Parameters
    ----------
    atom : array (length,)
        The waveform.
    shifts : list of int
        In samples, one for each dimension.

    Returns
    -------
    U, V : arrays (n_features, len(shifts))
        Orthonormal bases, of the copies and of the moved copies.
    """
    waveform = np.asarray(atom, float) / np.linalg.norm(atom)
    cell = len(waveform) + max(shifts)
    bases = np.zeros((2, len(shifts) * cell, len(shifts)))
    for i, shift in enumerate(shifts):
        for basis, start in zip(bases, (i * cell, i * cell + shift), strict=True):
            basis[start : start + len(waveform), i] = waveform
    return bases[0], bases[1]


def points_on_bases(
    bases: Sequence[Array], n_points: int, *, overlap: int = 0, common: float | None = None, random_state: Any = 0
) -> tuple[Array, Array]:
    """Random points of unit norm on each basis.

    Parameters
    ----------
    bases : list of arrays (n_features, dimension)
        Orthonormal columns for each subspace.
    n_points : int
        On each. Their coefficients are Gaussian, which is the second paper's model M1.
    overlap : int
        How many leading columns of each basis `common` is about.
    common : float, optional
        The norm of each point's part on those columns, which is the paper's model M2. Its formula would not give unit
        points, so this follows its caption.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    X : array (n_samples, n_features)
        The points, cluster by cluster.
    labels : array (n_samples,)
        Each point's basis.
    """
    rng, clusters = np.random.default_rng(random_state), []
    for basis in bases:
        rank = basis.shape[1]
        coef = _on_sphere(n_points, rank, rng)
        if common is not None and 0 < overlap < rank:
            coef = np.hstack(
                [
                    common * _on_sphere(n_points, overlap, rng),
                    np.sqrt(1 - common**2) * _on_sphere(n_points, rank - overlap, rng),
                ]
            )
        clusters.append(coef @ basis.T)
    return np.vstack(clusters), np.repeat(np.arange(len(bases)), n_points)
