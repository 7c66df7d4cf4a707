"""From a walk's tally to the averaged model."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.selection.intervals import Spread
from sparsuit.selection.losses import Loss
from sparsuit.selection.naming import Choice
from sparsuit.selection.screening import RidgeFit
from sparsuit.selection.walk import Walk

# The ridge on the intercept, which Cox's loss does not determine.
_LEAST_RIDGE = 1e-8
# The optimiser stops once its coordinates, which are standard errors, are within this of the optimum.
_TOLERANCE, _MOST_ITERATIONS = 1e-3, 60
# No row is taken to determine more than this share of its own score.
_MOST_LEVERAGE = 0.999


class Estimate(NamedTuple):
    """Coefficients are standardised, and (n_columns, n_outputs)."""

    coef: Array
    background: Array  # that part of them
    scores: Array
    held_out_scores: Array  # as they would be if each row were left out, with the support as it is
    ridge: float


class Doubt(NamedTuple):
    probability: Array  # for each feature
    group_probability: Array
    supports: Sets  # drawn from the posterior
    spread: Spread
    strength: float


def estimate(walk: Walk, best: Choice) -> Estimate:
    """The posterior mean. Unless the loss is quadratic, `best`'s coefficients and the background's are then refined."""
    model, tally, (spectrum, strengths, _) = walk.model, walk.tally, walk.background
    design, n_samples = model.design, tally.level_counts.sum()
    shares, means = tally.level_counts / n_samples, tally.means[:, :, : len(walk.columns)] / n_samples
    background = np.zeros((design.shape[1], model.signal.shape[1]))
    if shares[1:].any():
        background = _background(walk, shares, means) * design.is_free[:, None]
    coef = background.copy()
    coef[walk.columns] += means.sum(axis=0).T
    coef, background = coef @ model.unmixing, background @ model.unmixing
    scores = model.scores(coef)

    fit = RidgeFit(model, spectrum, best._replace(strength=float(strengths[shares.argmax()])))
    leverages = np.clip(fit.leverages(), 0, _MOST_LEVERAGE)[:, None]
    slopes = model.weights[:, None] * (model.response - scores)
    if not model.loss.is_quadratic:
        axes, ridges = np.zeros((len(coef), 0)), np.zeros(0)
        if strength := shares @ strengths:
            axes = spectrum.right * design.is_free[:, None] / np.sqrt(spectrum.values)
            ridges = np.full(axes.shape[1], 1 / strength)
        matrix = np.hstack([design.columns(fit.columns), design.predict(axes, is_rough=True), model.fixed])
        ridges = np.concatenate([fit.ridges, ridges, np.zeros(model.fixed.shape[1])]) * model.inflation
        steps = descend(model.loss, scores, matrix, ridges, slopes * model.inflation)
        own, spread, _ = np.split(steps, np.cumsum([len(fit.columns), axes.shape[1]]))
        coef, background, scores = coef + axes @ spread, background + axes @ spread, scores + matrix @ steps
        coef[fit.columns] += own
        slopes = -model.loss.gradient(scores) / model.inflation
    held_out = scores - leverages / (1 - leverages) * slopes / model.weights[:, None]
    return Estimate(coef, background, scores, held_out, fit.ridge)


def _background(walk: Walk, shares: Array, means: Array) -> Array:
    """The mean over the levels of `t X' V^-1 (z - X b)`."""
    model, (spectrum, strengths, _) = walk.model, walk.background
    coordinates, right = spectrum.left.T @ model.signal, spectrum.right[walk.columns]
    inside, outsides = np.zeros_like(coordinates), np.zeros(len(strengths))
    for level in np.flatnonzero(shares * strengths).tolist():
        strength, residual = strengths[level], shares[level] * coordinates - (means[level] @ right).T
        outsides[level] = strength * spectrum.shrinkage(strength)[0] if spectrum.rest else 0
        inside += (strength / (1 + strength * spectrum.values) - outsides[level])[:, None] * residual
    if not spectrum.rest:
        return spectrum.right @ inside
    coef = np.zeros((len(spectrum.right), means.shape[1]))
    coef[walk.columns] = np.tensordot(outsides, means, 1).T
    rest = outsides @ shares * model.signal - model.whiten(model.design.predict(coef))
    return spectrum.right @ inside + model.correlate(rest)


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


def doubt(walk: Walk, found: Estimate) -> Doubt:
    model, tally, (spectrum, strengths, _) = walk.model, walk.tally, walk.background
    design, n_samples = model.design, int(tally.sums["n_samples"])
    supports = Sets(
        tally.samples.starts[: n_samples + 1], walk.features[tally.samples.members[: tally.sums["n_entries"]]]
    )
    counts = np.bincount(supports.members, minlength=len(walk.places))
    # A feature that was never drawn is still ranked, by its odds of joining.
    unseen = np.exp2(np.minimum(walk.pool.savings, -np.log2(2 * n_samples)))
    probability = np.where(counts > 0, counts / n_samples, unseen) * (design.columns_of.sizes > 0)
    probability[design.kept] = 1
    group_probability = np.zeros(walk.naming.prior.groups.n_sets)
    group_probability[tally.groups] = tally.group_counts / n_samples

    times_in = np.where(design.is_free[walk.columns], counts[design.owners[walk.columns]], n_samples)
    seen = np.flatnonzero(times_in)
    means, squares = (sums[:, seen] / times_in[seen] for sums in (tally.means.sum(axis=0), tally.squares))
    undetermined = 1 - spectrum.freedom(strengths) / max(np.count_nonzero(design.is_free), 1)
    background_variance = tally.noises @ (strengths * undetermined) / n_samples
    columns, chances = walk.columns[seen], times_in[seen] / n_samples
    spread = Spread(
        columns,
        chances,
        found.background[columns],
        (found.coef - found.background)[columns] / chances[:, None],
        np.sqrt(np.maximum(squares - means**2, 0).T @ model.unmixing**2),
        np.sqrt(background_variance * np.sum(model.unmixing**2, axis=0)),
        design.is_free / design.scales,
    )
    return Doubt(probability, group_probability, supports, spread, float(tally.level_counts @ strengths / n_samples))
