"""Dictionary learning as a transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import as_numbers, check_amount, check_count, check_finite, dense, is_single, precision_of
from sparsuit._runtime.devices import fetched, home_of
from sparsuit._runtime.distributed import computed
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.progress import counting_steps
from sparsuit._runtime.types import Array, Matrix
from sparsuit.estimators.coder import decoded
from sparsuit.estimators.hardware import RunsAnywhere
from sparsuit.estimators.inputs import as_samples, unchanged_on_error
from sparsuit.learning.atoms import unit
from sparsuit.learning.coding import Coding
from sparsuit.learning.learn import learn
from sparsuit.learning.learner import WARM_UP, Learner
from sparsuit.learning.samples import Batch, Samples, norms_of
from sparsuit.learning.start import first_atoms, spread_groups
from sparsuit.structures.base import check_structure
from sparsuit.structures.blocks import Groups


class DictionaryLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RunsAnywhere):
    """Learn atoms, so that each sample is near a combination of a few of them.

    `X` has a sample in each row. It may be real or complex, sparse, a mapped file or a Dask array, and NaN marks a
    missing entry. It is not centred.

    Parameters
    ----------
    n_atoms : int
        The size of the dictionary.
    n_nonzero : int, optional
        Atoms in each code. By default it is found from the data.
    structure : Structure, optional
        On the atoms. Codes then follow its groups or its tree, by `struct_omp`.
    positive : bool
        Keep atoms and codes non-negative.
    initial : array (at most n_atoms, n_features), optional
        The first atoms to start from. They are scaled to unit norm.
    n_fixed : int
        How many of the leading `initial` atoms never change.
    tol : float
        Stop when the last third of the work has lowered the held-out error by less than this share.
    max_iter : int
        The most rounds, each of which codes one batch. Small data then get a few more, with the held-out samples.
    sparse_output : bool
        Return codes as a SciPy sparse array.
    random_state : int, RandomState or None
        The seed. The same one gives the same result.
    n_jobs, client, device, progress
        As for `omp`. The atoms do not depend on `n_jobs`.

    Attributes
    ----------
    components_ : array (n_atoms, n_features)
        The atoms, of unit norm; in single precision if `X` is.
    n_nonzero_ : int
        Atoms in each code that `transform` gives.
    error_ : float
        After `fit`, the norm of the held-out samples' residuals, as a share of their own.
    history_ : array (n_checks, 2)
        After `fit`, the number of samples seen and that error, at each check.
    n_iter_ : int
        The number of rounds.

    See Also
    --------
    OMPCoder, omp

    References
    ----------
    Mairal, Bach, Ponce and Sapiro, *Online Dictionary Learning for Sparse Coding*, ICML (2009).

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((600, 1)) * np.tile(np.eye(3), (200, 1))
    >>> learner = DictionaryLearner(3, n_nonzero=1).fit(X)
    >>> bool(np.allclose(learner.inverse_transform(learner.transform(X)), X, atol=1e-4))
    True
    """

    def __init__(
        self,
        n_atoms: int,
        n_nonzero: int | None = None,
        *,
        structure: Any = None,
        positive: bool = False,
        initial: Any = None,
        n_fixed: int = 0,
        tol: float = 0.015,
        max_iter: int = 1000,
        sparse_output: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        client: Any = None,
        device: Any = None,
        progress: bool = True,
    ) -> None:
        self.n_atoms = n_atoms
        self.n_nonzero = n_nonzero
        self.structure = structure
        self.positive = positive
        self.initial = initial
        self.n_fixed = n_fixed
        self.tol = tol
        self.max_iter = max_iter
        self.sparse_output = sparse_output
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.client = client
        self.device = device
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows of `X`, until the error on a few that are held out stops falling.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : None
            It is ignored.

        Returns
        -------
        self
            The fitted learner.
        """
        with unchanged_on_error(self), serial_blas(), counting_steps(self.progress):
            limits = check_amount("tol", self.tol), check_count("max_iter", self.max_iter)
            hardware, rng = self._hardware(X), self._generator()
            samples = Samples(as_samples(self, fetched(X), reset=True), rng, hardware)
            learner = self._start(samples.draw(self._n_to_start), rng)
            if not samples.has_distinct(n_free := self.n_atoms - learner.n_fixed):
                raise ValueError(
                    f"{n_free} atoms are to be learned, but X has fewer distinct samples that are not zero "
                    f"(n_samples={np.shape(X)[0]})"
                )
            learner, self.error_, history = learn(learner, samples, *limits, hardware)
            self._keep(learner, None)
            self.history_ = np.array(history)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go once through the rows of `X`, from the present atoms.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : None
            It is ignored.

        Returns
        -------
        self
            The learner.
        """
        with unchanged_on_error(self), serial_blas():
            is_first, hardware = not hasattr(self, "_learner"), self._hardware(X)
            X = computed(as_samples(self, fetched(X), reset=is_first), self.client)
            norms = norms_of(X, self.n_jobs)
            rows = self._generator().permutation(np.flatnonzero(norms))
            if is_first and not len(rows):
                raise ValueError("every row of X is zero or missing")
            if not len(rows):
                return self
            scale = getattr(self, "_scale", None) or norms[rows].mean()

            def batch(chosen: Array) -> Batch:
                return Batch(X[chosen], np.full(len(chosen), 1 / scale))

            learner = self._start(batch(rows[: self._n_to_start]), self._generator()) if is_first else self._learner
            if X.dtype.kind == "c" != learner.atoms.dtype.kind:
                raise ValueError("X is complex, but the atoms are real")
            for part in np.array_split(rows, max(round(len(rows) / learner.batch_size), 1)):
                learner = learner.after(batch(part), hardware, share=min(len(part) / learner.batch_size, 1))
            self._keep(learner, scale)
        return self

    def transform(self, X: Any) -> Matrix:
        """Code each sample by `n_nonzero_` atoms.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array or sparse array, (n_samples, n_atoms)
            The codes.
        """
        check_is_fitted(self)
        coding = self._learner.coding._replace(n_nonzero=self.n_nonzero_)
        hardware = self._hardware(X)._replace(progress=self.progress)
        fit = coding.fit(as_samples(self, X, reset=False), self.components_, hardware)
        return fit.sparse.T if self.sparse_output else fit.coef.T

    def inverse_transform(self, X: Any) -> Matrix:
        """The samples that these codes stand for, with any missing entries filled.

        Parameters
        ----------
        X : array or sparse array, (n_samples, n_atoms)
            The codes.

        Returns
        -------
        array (n_samples, n_features)
            Their product with `components_`.
        """
        check_is_fitted(self)
        return decoded(X, self.components_)

    def _start(self, batch: Batch, rng: np.random.Generator) -> Learner:
        n_atoms, n_fixed = check_count("n_atoms", self.n_atoms), check_count("n_fixed", self.n_fixed, least=0)
        n_nonzero = None if self.n_nonzero is None else check_count("n_nonzero", self.n_nonzero)
        initial = self._initial(batch.rows.shape[1])
        if not n_fixed <= len(initial) <= n_atoms:
            raise ValueError(f"initial has {len(initial)} atoms, but needs from n_fixed={n_fixed} to n_atoms={n_atoms}")
        dtype = np.dtype(np.float32 if is_single(precision_of(batch.rows)) else np.float64)
        if np.iscomplexobj(batch.rows) or np.iscomplexobj(initial):
            dtype = np.result_type(dtype, np.complex64)
        if self.positive and (dtype.kind == "c" or (initial < 0).any()):
            raise ValueError("positive=True needs real X, and no negative entry in initial")
        structure = None if self.structure is None else check_structure(self.structure, n_atoms)
        samples = np.nan_to_num(batch.values(dtype))
        atoms = first_atoms(samples, n_atoms, self.positive, rng)
        if isinstance(structure, Groups):
            spread_groups(atoms, structure.pricing().moves.blocks, samples, rng)
        atoms[: len(initial)] = unit(initial)
        # A block's atoms may be alike, and only the projection on them then says what it explains.
        coding = Coding(n_nonzero, bool(self.positive), structure, rule="omp" if structure is None else "ols")
        learner = Learner(atoms, n_fixed, coding, n_nonzero or 1)
        if len(initial) < n_atoms:
            return learner
        return replace(learner, n_rounds=WARM_UP).with_length(batch, Hardware(self.n_jobs))

    def _initial(self, n_features: int) -> Array:
        if self.initial is None:
            return np.zeros((0, n_features))
        initial = dense(as_numbers("initial", self.initial)) + 0.0
        check_finite("initial", initial)
        if initial.shape[1] != n_features or not initial.any(axis=1).all():
            raise ValueError(
                f"initial must have rows of {n_features} values, none all zero; its shape is {initial.shape}"
            )
        return initial

    def _keep(self, learner: Learner, scale: float | None) -> None:
        self._learner, self._scale = learner, scale
        self.components_, self.n_nonzero_ = learner.dictionary, learner.usual_length
        self.n_iter_ = round(learner.n_rounds)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _hardware(self, X: Any) -> Hardware:
        return Hardware.of(self.n_jobs, self.client, self.device, False, home=home_of(X))

    @property
    def _n_to_start(self) -> int:
        """Samples that the first atoms are made from. Groups need enough to have near neighbors."""
        return check_count("n_atoms", self.n_atoms) * (2 if self.structure is None else 30)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.structure is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
