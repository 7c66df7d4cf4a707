"""Subspace clustering as an estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import as_points, check_choice, check_count, check_finite
from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.devices import fetched, home_of
from sparsuit._runtime.distributed import computed, is_dask
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Options
from sparsuit.clustering.cluster import cluster, rows_to_cluster
from sparsuit.clustering.count import count_by_gap
from sparsuit.clustering.cut import spectral_cut
from sparsuit.clustering.graphs import KINDS, Affinity
from sparsuit.clustering.precomputed import check_affinity
from sparsuit.clustering.spectral import renumber
from sparsuit.clustering.subspaces import STANDING, row_norms
from sparsuit.estimators.hardware import RunsAnywhere
from sparsuit.estimators.inputs import for_validation


def _has_points(estimator: SubspaceClustering) -> bool:
    return not (isinstance(estimator.affinity, str) and estimator.affinity == "precomputed")


def _has_direction(points: Matrix) -> Array:
    return row_norms(points) > 0


def _has_value(points: Matrix) -> Array:
    return np.ones(points.shape[0], bool) if sparse.issparse(points) else ~np.isnan(points).all(axis=1)


def _without_infinity(block: Array) -> Array:
    assert_all_finite(block, allow_nan=True, input_name="X")
    return block


class SubspaceClustering(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, RunsAnywhere):
    """Cluster points that lie near a union of linear or affine subspaces.

    `X` may be sparse, or have NaN or a mask for missing entries. Rows that are all zero or all missing are
    labelled -1. It may be a Dask array larger than memory, or a PyTorch or CuPy array; results are NumPy's.

    Parameters
    ----------
    n_clusters : int, optional
        By default it is found, from 1 to 100.
    affinity : str, or a sequence of `Affinity`
        "auto" tries the "whitened" and "ridge" graphs at several settings, and chooses without labels.
        Either may be named alone. "omp", "l1" and "neighbors" are the graphs of Dyer, Sankaranarayanan
        and Baraniuk. With "precomputed", `X` is the affinity. `affinity_` may be passed back here.
    n_nonzero : int, optional
        Links from each point. By default it is chosen, or 5 for the paper's graphs.
    affine : "auto" or bool
        Whether subspaces may miss the origin. With False, a point's sign and scale never matter.
        "auto" tries both on dense data, and is False on sparse data.
    assign : "spectral" or "consensus"
        Cut the graph, or merge the local subspaces that each point's links span.
    laplacian : "normalized" or "unnormalized"
    refine : bool
        Split, merge and reassign while that improves the subspaces.
    reject_outliers : bool
        Label -1 the points whose `outlier_score_` passes `outlier_threshold_`.
    random_state : int, RandomState or None
    n_jobs, client, device, progress
        As for `omp`. A cluster or a device builds the graphs.

    Attributes
    ----------
    labels_ : array (n_samples,)
    n_clusters_ : int
    affinity_ : tuple of Affinity
        The graphs that were used, best first.
    affinity_matrix_ : sparse array (n_samples, n_samples)
        Copies of earlier points have no links, nor do points outside the sample of a large set.
    affine_ : bool
    bases_ : list of arrays (n_features, dimension)
    dimensions_ : array (n_clusters,)
    offsets_ : array (n_clusters, n_features)
    confidence_ : array (n_samples,)
        From 0, where another subspace is as near as the point's own, to 1, where it lies in its own.
    outlier_score_ : array (n_samples,)
        The distance to the nearest subspace, as a share of the point's norm or of affine data's radius.
    outlier_threshold_ : float

    Examples
    --------
    >>> from sparsuit.datasets import union_of_subspaces
    >>> X, _ = union_of_subspaces(3, [2, 3, 4], n_features=20, n_points=50)
    >>> sorted(SubspaceClustering().fit(X).dimensions_.tolist())
    [2, 3, 4]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        affinity: str | Sequence[Affinity] = "auto",
        n_nonzero: int | None = None,
        affine: Literal["auto"] | bool = "auto",
        assign: Literal["spectral", "consensus"] = "spectral",
        laplacian: Literal["normalized", "unnormalized"] = "normalized",
        refine: bool = True,
        reject_outliers: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        client: Any = None,
        device: Any = None,
        progress: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.affinity = affinity
        self.n_nonzero = n_nonzero
        self.affine = affine
        self.assign = assign
        self.laplacian = laplacian
        self.refine = refine
        self.reject_outliers = reject_outliers
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.client = client
        self.device = device
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored."""
        home = home_of(X)
        options = self._options(Hardware.of(self.n_jobs, self.client, self.device, self.progress, home=home))
        n_clusters = None if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        X = self._check(X, reset=True)
        with serial_blas():
            if _has_points(self):
                self._fit_points(X, n_clusters, options)
            else:
                self._fit_graph(computed(X, self.client), n_clusters, options)
        return self

    @available_if(_has_points)
    def transform(self, X: Any) -> Array:
        """Each point's distance to each subspace, (n_samples, n_clusters)."""
        check_is_fitted(self)
        return self._union.distances(self._check(X, reset=False), **self._running)

    @available_if(_has_points)
    def predict(self, X: Any) -> Array:
        """The cluster whose subspace is nearest; -1 as in `labels_`."""
        check_is_fitted(self)
        X = self._check(X, reset=False)
        found = self._union.place(X, **self._running)
        return self._without_outliers(np.where(self._is_usable(X), found["label"], -1), found["outlier_score"])

    @available_if(_has_points)
    def assess(self, X: Any) -> tuple[Array, Array]:
        """The confidence and the outlier score of new points, in the clusters that `predict` gives."""
        check_is_fitted(self)
        found = self._union.place(self._check(X, reset=False), **self._running)
        return found["confidence"].copy(), found["outlier_score"].copy()

    @available_if(_has_points)
    def complete(self, X: Any) -> Array:
        """A copy of dense `X` whose NaNs are filled from the nearest subspace."""
        check_is_fitted(self)
        X = computed(self._check(X, reset=False), self.client)
        if sparse.issparse(X):
            raise ValueError("X is sparse, so it has no missing entries to complete")
        return self._union.complete(X, self._union.distances(X, n_jobs=self.n_jobs).argmin(axis=1))

    def _fit_points(self, X: Matrix, n_clusters: int | None, options: Options) -> None:
        is_usable = self._is_usable(X)
        if not is_usable.any():
            raise ValueError("every row of X is zero or missing")
        rows = rows_to_cluster(X, np.flatnonzero(is_usable), options)
        points = computed(X if len(rows) == X.shape[0] else X[rows], self.client)
        if sparse.issparse(X) and options.affine is None:  # in sparse data the origin means "absent"
            options = replace(options, affine=False)
        found = cluster(points, n_clusters, options)
        self._union, self.outlier_threshold_ = found.fitted.union, found.fitted.outlier_limit
        subspaces = self._union.subspaces
        self.n_clusters_, self.affinity_, self.affine_ = len(subspaces), found.affinities, self._union.affine
        self.bases_ = [subspace.basis for subspace in subspaces]
        self.dimensions_ = np.array([basis.shape[1] for basis in self.bases_])
        self.offsets_ = np.array([subspace.offset for subspace in subspaces])
        links = found.graph.tocoo()
        self.affinity_matrix_ = sparse.csr_array((links.data, (rows[links.row], rows[links.col])), (X.shape[0],) * 2)

        is_sample = len(rows) < is_usable.sum()
        standing = self._union.place(X, **self._running) if is_sample else np.zeros(X.shape[0], STANDING)
        standing[rows] = self._union.standing(points, self._union.distances(points, n_jobs=self.n_jobs), found.labels)
        standing[~is_usable] = -1, 0, 0
        labels, self.confidence_, self.outlier_score_ = (standing[name].copy() for name in STANDING.fields or ())
        self.labels_ = self._without_outliers(labels, self.outlier_score_)

    def _fit_graph(self, X: Matrix, n_clusters: int | None, options: Options) -> None:
        check_affinity(X)
        if (n_clusters or 1) > X.shape[0]:
            raise ValueError(f"n_clusters is {n_clusters}, but X has only {X.shape[0]} point(s)")
        if self.assign == "consensus" or self.reject_outliers:
            raise ValueError("consensus and reject_outliers need the points, not a precomputed affinity")
        graph = sparse.csr_array(X, dtype=np.float64)
        self.affinity_matrix_, self.affinity_ = (graph + graph.T) / 2, ()
        self.n_clusters_ = n_clusters or count_by_gap(self.affinity_matrix_, seed=options.seed)
        cut = spectral_cut(
            self.affinity_matrix_, self.n_clusters_, None, normalized=options.normalized, seed=options.seed
        )
        self.labels_ = renumber(cut.labels)

    def _options(self, hardware: Hardware) -> Options:
        affinity = (self.affinity,) if isinstance(self.affinity, Affinity) else self.affinity
        if not (isinstance(affinity, list | tuple) and affinity and all(isinstance(a, Affinity) for a in affinity)):
            check_choice("affinity", affinity, ("auto", *KINDS, "precomputed"))
        check_choice("assign", self.assign, ("spectral", "consensus"))
        check_choice("laplacian", self.laplacian, ("normalized", "unnormalized"))
        if self.affine not in ("auto", True, False):
            raise ValueError(f"affine must be 'auto', True or False, not {self.affine!r}")
        return Options(
            affinity=affinity if isinstance(affinity, str) else tuple(affinity),
            n_nonzero=None if self.n_nonzero is None else check_count("n_nonzero", self.n_nonzero),
            affine=None if self.affine == "auto" else bool(self.affine),
            refine=bool(self.refine),
            normalized=self.laplacian == "normalized",
            by_consensus=self.assign == "consensus",
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            hardware=hardware,
        )

    def _check(self, X: Any, *, reset: bool) -> Matrix:
        X = for_validation(self, X, reset=reset)
        if is_dask(X):
            X = validate_data(self, as_points("X", X, in_place=True), reset=reset, skip_check_array=True)
            return X.map_blocks(_without_infinity, meta=np.zeros((0, 0), X.dtype))
        X = validate_data(self, fetched(X), accept_sparse="csr", ensure_all_finite="allow-nan", reset=reset)
        if sparse.issparse(X):
            check_finite("sparse X", X)
            return sparse.csr_array(X, dtype=np.float64)
        return X

    def _is_usable(self, X: Matrix) -> Array:
        test = _has_value if self.affine is True else _has_direction
        return test(X) if sparse.issparse(X) else map_rows(test, X, **self._running)

    @property
    def _running(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, "client": self.client}

    def _without_outliers(self, labels: Array, scores: Array) -> Array:
        return np.where(scores > self.outlier_threshold_, -1, labels) if self.reject_outliers else labels

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, _has_points(self)
        tags.input_tags.pairwise = tags.input_tags.positive_only = not _has_points(self)
        return tags
