"""The posterior mean competes with plainer models, on predictions that were made without their rows.

A likelihood does not see everything. Where a few genes separate the classes but have heavy tails, ridge regression on
all of them predicts far better.
"""

import numpy as np
from scipy.special import softmax

from sparsuit._runtime.types import Array
from sparsuit.selection.background import strengths_of
from sparsuit.selection.estimate import Estimate
from sparsuit.selection.losses import Loss, Rescaling
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.spectrum import Spectrum

# A rival gets the posterior mean of these shares. Held-out scores are noisy, so beforehand the whole is this many nats
# less likely than none.
_SHARES, _RELUCTANCE = np.linspace(0, 1, 5), 4.0
# It gets none unless some share saves this many nats.
_LEAST_GAIN = 1.0


def ridge_rival(model: Quadratic, spectrum: Spectrum) -> list[Estimate]:
    """Ridge regression at the strength with the least leave-one-out error. Kept columns would need their own fit."""
    strengths, left = strengths_of(model, spectrum)[1:], spectrum.left
    if not len(strengths) or spectrum.rest or len(model.design.kept_columns):
        return []
    ratios = np.outer(strengths, spectrum.values)
    kept, coordinates = ratios / (1 + ratios), left.T @ model.signal
    unfitted = np.maximum(model.left_out(1 - np.sum(model.basis**2, axis=1) - kept @ (left**2).T), 1e-12)
    fitted = np.tensordot(kept[:, :, None] * coordinates, left, (1, 1)).transpose(0, 2, 1)
    errors = (model.signal - fitted) / unfitted[:, :, None]
    best = np.einsum("tic,tic->t", errors, errors).argmin()
    coef = spectrum.right @ ((kept[best] / spectrum.values)[:, None] * coordinates) @ model.unmixing
    scores, held_out = (
        model.response - each @ model.unmixing / model.roots[:, None]
        for each in (model.signal - fitted[best], errors[best])
    )
    return [Estimate(coef, coef, scores, held_out, 1 / strengths[best], unfitted[best] / unfitted[best].mean())]


def blended(model: Quadratic, main: Estimate, rivals: list[Estimate]) -> tuple[Estimate, Rescaling]:
    """With each rival's share, and rescaled as the loss asks. Also returns what `main` got."""
    loss = model.loss
    if loss.can_separate:
        (main, rescaling), rivals = rescaled(model, main), [rescaled(model, rival)[0] for rival in rivals]
    for rival in rivals:
        gap = rival.held_out_scores - main.held_out_scores
        nats = np.array([_nats(loss, main.held_out_scores + share * gap) for share in _SHARES])
        nats /= model.inflation
        if nats.min() < nats[0] - _LEAST_GAIN:
            main = _between(main, rival, softmax(-nats - _RELUCTANCE * _SHARES) @ _SHARES)
    return (main, rescaling) if loss.can_separate else rescaled(model, main)


def _between(main: Estimate, rival: Estimate, share: float) -> Estimate:
    coef, background, scores, held_out = (a + share * (b - a) for a, b in zip(main[:4], rival[:4], strict=True))
    return Estimate(coef, background, scores, held_out, *main[4:])


def rescaled(model: Quadratic, estimate: Estimate) -> tuple[Estimate, Rescaling]:
    slopes, shifts, _ = rescaling = model.loss.rescaling(estimate.held_out_scores, model.inflation)
    coef, background, scores, held_out = (each * slopes for each in estimate[:4])
    return Estimate(coef, background, scores + shifts, held_out + shifts, *estimate[4:]), rescaling


def _nats(loss: Loss, scores: Array) -> float:
    """Under squared error, each output's noise is unknown. A row counts once, however many outputs it has."""
    if not loss.is_quadratic:
        return loss.value(scores)
    return float(loss.weights.sum() / 2 * np.mean(np.log(loss.hessian(scores) @ (scores - loss.targets) ** 2 + 1e-300)))
