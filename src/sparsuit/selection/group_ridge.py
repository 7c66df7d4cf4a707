"""Ridge regression with a variance for each group. It pools many weak groups, none of which a support could afford.

Whitened rows have the covariance `V = I + sum(t[g] K[g])`, where K[g] is the kernel of group g, scaled to a trace of 1.
MacKay's (1992) update, `t[g] *= (a' K[g] a / noise) / trace(V^-1 K[g])` with `a = V^-1 z`, climbs the evidence.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array, Matrix
from sparsuit.selection.estimate import Estimate
from sparsuit.selection.naming import Naming
from sparsuit.selection.quadratic import Quadratic

# So many variances overfit the evidence if it is climbed to the top.
_ROUNDS = 8
# The variances are learned again without each of these folds, since a formula for leaving a row out would flatter them.
_FOLDS = 5
# The most multiply-adds in one product of the rows' covariance with every column.
_MOST_WORK = 1e9
# It takes longer than the rest of the fit, so it is tried only where that leaves this share of the variance.
_MUCH_LEFT = 1 / 3
# It is given up once the squared errors in the folds so far are this many times those of the fit that it must beat.
_FAR_BEHIND = 1.25
# A variance that leaves the intercept all but free.
_VAGUE = 1e6


def group_rival(model: Quadratic, naming: Naming, to_beat: Estimate) -> list[Estimate]:
    """For a wide table with groups. Kept columns would need their own fit."""
    design, (n_rows, n_columns) = model.design, model.design.shape
    is_wide = 2 * _FOLDS <= n_rows < n_columns <= _MOST_WORK / n_rows**2
    if not (naming.has_groups and is_wide) or len(design.kept_columns):
        return []
    other_errors = model.roots[:, None] * (model.response - to_beat.held_out_scores) @ model.mixing
    if np.sum(other_errors**2) < _MUCH_LEFT * np.sum(model.signal**2):
        return []
    columns, shares = model.columns(np.arange(n_columns)), _shares(model, naming)
    errors, folds = np.zeros_like(model.signal), np.random.default_rng(0).permutation(n_rows) % _FOLDS
    for fold in range(_FOLDS):
        count_step()
        fitted, held = folds != fold, folds == fold
        own_variances, own_dual = _fit(columns[fitted], model.basis[fitted], model.signal[fitted], shares)
        covariance = (columns[held] * own_variances) @ columns[fitted].T
        covariance += _VAGUE * model.basis[held] @ model.basis[fitted].T
        errors[held] = model.signal[held] - covariance @ own_dual
        if np.sum(errors**2) > _FAR_BEHIND * np.sum(other_errors[folds <= fold] ** 2):
            return []

    variances, dual = _fit(columns, model.basis, model.signal, shares)
    coef = variances[:, None] * (columns.T @ dual) @ model.unmixing
    held_out = model.response - errors @ model.unmixing / model.roots[:, None]
    return [Estimate(coef, coef, model.scores(coef), held_out, 1 / variances.mean(), np.ones(n_rows))]


def _shares(model: Quadratic, naming: Naming) -> Matrix:
    """(n_groups, n_columns): each column's variance for a unit of its group's. Those in no group are one more."""
    design = model.design
    members = naming.prior.groups.matrix(design.columns_of.n_sets)[:, design.owners]
    members = sparse.vstack([members, sparse.csr_array([members.sum(axis=0) == 0])], format="csr")
    traces = members @ model.energies
    return sparse.diags_array(1 / traces[traces > 0]) @ members[traces > 0]


def _fit(columns: Array, basis: Array, signal: Array, shares: Matrix) -> tuple[Array, Array]:
    """Each column's variance, over the noise's, and `V^-1 signal`. At first the groups together equal the noise."""
    n_rows, n_groups = len(columns), shares.shape[0]
    strengths, fixed = np.full(n_groups, n_rows / n_groups), np.eye(n_rows) + _VAGUE * basis @ basis.T
    by_column = shares.T
    for _ in range(_ROUNDS):
        whitener = _whitener(fixed, columns, by_column @ strengths)
        white_signal, white_columns = whitener @ signal, whitener @ columns
        noise = np.vdot(white_signal, white_signal) / n_rows
        found = np.sum((white_columns.T @ white_signal) ** 2, axis=1) / noise
        expected = np.einsum("ij,ij->j", white_columns, white_columns)
        strengths = strengths * (shares @ found) / (shares @ expected + 1e-300)
    variances = by_column @ strengths
    whitener = _whitener(fixed, columns, variances)
    return variances, whitener.T @ (whitener @ signal)


def _whitener(fixed: Array, columns: Array, variances: Array) -> Array:
    """The inverse of the Cholesky factor of the rows' covariance."""
    scaled = columns * np.sqrt(variances)
    return lapack.dtrtri(np.linalg.cholesky(fixed + scaled @ scaled.T), lower=True)[0]
