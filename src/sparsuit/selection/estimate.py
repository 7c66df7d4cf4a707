"""From a walk's tally to the averaged model."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.sparse.linalg import LinearOperator, cg

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.selection.losses import Loss
from sparsuit.selection.naming import Choice
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.screening import RidgeFit
from sparsuit.selection.walk import Walk

# The ridge on the intercept, which Cox's loss does not determine.
_LEAST_RIDGE = 1e-8
# The optimiser stops once its coordinates, which are standard errors, are within this of the optimum.
_TOLERANCE, _MOST_ITERATIONS = 1e-3, 60
# Stein's leverage can pass 1. So a row is taken to keep at least this share of what the best support leaves it.
_LEAST_UNFITTED = 0.2


class Estimate(NamedTuple):
    """Coefficients are standardised, and (n_columns, n_outputs)."""

    coef: Array
    background: Array  # that part of them
    scores: Array
    held_out_scores: Array  # as they would be if each row were left out
    ridge: float
    precisions: Array  # of those, relative to each other


def estimate(walk: Walk, best: Choice, *, refines: bool) -> Estimate:
    """The posterior mean. If it `refines`, the loss itself then corrects its quadratic model."""
    model, tally, (spectrum, strengths, _) = walk.model, walk.tally, walk.background
    design, n_samples = model.design, tally.level_counts.sum()
    shares, means = tally.level_counts / n_samples, tally.means[:, :, : len(walk.columns)] / n_samples
    coef, background = np.zeros((2, design.shape[1], model.signal.shape[1]))
    coef[walk.columns] = means.sum(axis=0).T
    if shares[1:].any() and spectrum.rest:
        background = _solve_background(
            model, coef, walk.columns[tally.times_in[: len(walk.columns)] == n_samples], shares @ strengths
        )
    elif shares[1:].any():
        background = _mean_background(walk, shares, means)
    coef += background
    coef, background = coef @ model.unmixing, background @ model.unmixing
    scores = model.scores(coef)

    ridge = float(spectrum.information(model, strengths)[shares.argmax()]) / best.variance
    errors, precisions = _held_out_errors(walk, best, int(shares.argmax()))
    found = Estimate(coef, background, scores, model.response - errors, ridge, precisions)
    return _refined(walk, best, found, shares @ strengths) if refines else found


def _refined(walk: Walk, best: Choice, found: Estimate, strength: float) -> Estimate:
    """Move `best`'s coefficients and the background's to where the loss itself, and not its model, is least."""
    model, design, spectrum = walk.model, walk.model.design, walk.background.spectrum
    columns = design.columns_in(best.features)
    axes = spectrum.right * design.is_free[:, None] / np.sqrt(spectrum.values) if strength else spectrum.right[:, :0]
    matrix = np.hstack([design.columns(columns), design.predict(axes, is_rough=True), model.fixed])
    ridges = np.zeros(matrix.shape[1])
    ridges[: len(columns)] = np.where(design.is_free[columns], found.ridge, model.kept_ridge)
    ridges[len(columns) : len(columns) + axes.shape[1]] = 1 / (strength or 1)
    slopes = model.weights[:, None] * (model.response - found.scores)
    steps = descend(model.loss, found.scores, matrix, ridges * model.inflation, slopes * model.inflation)
    own, spread, _ = np.split(steps, np.cumsum([len(columns), axes.shape[1]]))
    background = axes @ spread
    coef = found.coef + background
    coef[columns] += own
    change = matrix @ steps
    return Estimate(
        coef, found.background + background, found.scores + change, found.held_out_scores + change, *found[4:]
    )


def _held_out_errors(walk: Walk, best: Choice, level: int) -> tuple[Array, Array]:
    """Of each response, had its row been left out: its residual over one less its leverage. Also their precisions.

    By Stein's lemma, a leverage is the score's posterior variance over the noise's. That holds the doubt about the
    support too, so the choice of features is allowed for.
    """
    model, tally, spectrum = walk.model, walk.tally, walk.background.spectrum
    strength, n_samples = float(walk.background.strengths[level]), tally.level_counts[level]
    seen = np.flatnonzero(tally.products[level].diagonal())
    means = tally.means[level][:, seen] / n_samples
    covariance = tally.products[level][np.ix_(seen, seen)] - n_samples * means.T @ means
    solved = spectrum.solve(strength, model.columns(walk.columns[seen]))
    outside, shrinkage = spectrum.shrinkage(strength)
    unfitted = outside * (1 - np.sum(model.basis**2, axis=1)) - (spectrum.left**2 @ shrinkage if strength else 0)
    fitted = np.einsum("ij,ij->i", solved @ covariance, solved) / (len(means) * tally.noises[level])
    if (fitted > (1 - _LEAST_UNFITTED) * unfitted).any():
        fit = RidgeFit(model, spectrum, best._replace(strength=strength))
        within = np.einsum("ij,ij->i", fit.solved @ fit.inverse, fit.solved)
        fitted = np.minimum(fitted, unfitted - _LEAST_UNFITTED * (unfitted - within))
    unfitted = np.maximum(model.left_out(unfitted - fitted), 1e-12)
    residual = spectrum.solve(strength, model.signal) - solved @ means.T
    return residual @ model.unmixing / (model.roots * unfitted)[:, None], unfitted / unfitted.mean()


def _mean_background(walk: Walk, shares: Array, means: Array) -> Array:
    """The mean over the levels of `t X' V^-1 (z - X b)`."""
    model, (spectrum, strengths, _) = walk.model, walk.background
    coordinates = shares[:, None, None] * (model.signal.T @ spectrum.left) - means @ spectrum.right[walk.columns]
    gains = strengths[:, None] / (1 + np.outer(strengths, spectrum.values))
    return spectrum.right @ np.einsum("tr,tcr->rc", gains, coordinates) * model.design.is_free[:, None]


def _solve_background(model: Quadratic, coef: Array, sure: Array, strength: float) -> Array:
    """The same at one strength, by conjugate gradients, where the spectrum is only rough.

    The `sure` columns are projected out, and their entries of `coef` are then fitted again, in place.
    """
    design, columns = model.design, model.columns(sure)
    basis, shape = linalg.orth(columns), model.signal.shape

    def outside(vectors: Array) -> Array:
        return vectors - basis @ (basis.T @ vectors)

    def background_of(dual: Array) -> Array:
        return strength * model.correlate(dual.reshape(shape)) * design.is_free[:, None]

    def covariance(dual: Array) -> Array:
        count_step()
        return dual + outside(model.whiten(design.predict(background_of(dual), is_rough=True))).ravel()

    residual = model.signal - model.whiten(design.predict(coef))
    operator = LinearOperator((residual.size, residual.size), covariance, dtype=float)
    background = background_of(cg(operator, outside(residual).ravel(), rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)[0])
    coef[sure] += np.linalg.lstsq(columns, residual - model.whiten(design.predict(background)))[0]
    return background


def descend(loss: Loss, scores: Array, matrix: Array, ridges: Array, tilt: Array) -> Array:
    """The b that minimises `loss(scores + matrix b) + tilt' matrix b + ridges' b^2 / 2`.

    With the tilt, a Gaussian prior has the slope that the true one has at these scores. The method is L-BFGS, in
    coordinates that make the first Hessian the identity.
    """
    hessian = (matrix.T * loss.hessian(scores)) @ matrix
    ridges = np.maximum(ridges, _LEAST_RIDGE * (hessian.diagonal() + 1))
    factor = linalg.cholesky(hessian + np.diag(ridges), check_finite=False)
    unscaling = linalg.solve_triangular(factor, np.eye(len(factor)), check_finite=False)

    def objective(scaled: Array) -> tuple[float, Array]:
        steps = unscaling @ scaled.reshape(len(factor), -1)
        change, penalised = matrix @ steps, ridges[:, None] * steps
        value = loss.value(scores + change) + np.vdot(tilt, change) + np.vdot(steps, penalised) / 2
        return value, (unscaling.T @ (matrix.T @ (loss.gradient(scores + change) + tilt) + penalised)).ravel()

    start, options = np.zeros(len(factor) * scores.shape[1]), {"gtol": _TOLERANCE, "maxiter": _MOST_ITERATIONS}
    found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return unscaling @ found.x.reshape(len(factor), -1)
