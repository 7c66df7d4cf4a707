"""The plain candidate: a dense Gaussian estimate, with its strength chosen by the evidence.

In the eigenvectors of `A A'`, whose eigenvalues are e, a signal's coordinates are independent, with variances
`noise * (1 + e ** power / ridge)`. A power of 1 is ridge regression. Higher ones say that the signal, like a smooth
one under a blur, is weak where A is. The likeliest power is taken, with the median of the ridge's posterior. The
entries scatter about zero, or about a common level if that pays for its bits.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit, softmax

from sparsuit._runtime.checks import dense
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array
from sparsuit.recovery.dense_priors import Independent, Prior, Smooth
from sparsuit.recovery.estimate import CLEAR_BITS, Estimate, optimism_of
from sparsuit.recovery.spectra import RESOLVED, Spectrum, can_decompose, decomposition, divisors_of, spectra_of
from sparsuit.recovery.task import Shared, Task

# Over the largest eigenvalue's power: from the rounding of float64 to a signal far below the noise.
_RIDGES = np.geomspace(1e-30, 1e3, 80)
# Plain ridge regression has half of the prior's weight.
_POWERS, _PRIOR = np.array([1, 1.5, 2, 3, 5]), np.array([4, 1, 1, 1, 1]) / 8
# A common level is tried if it is this many squared deviations from zero.
_LEVEL_SCORE = 9.0
# A ridge this far above the eigenvalues that are not resolved makes them harmless.
_CLEARANCE = 100.0
# A dense code that is this many times as long as a sparse one, beyond the noise's bits, cannot catch up by a power.
_FAR = 1.5
# Steps towards a non-negative estimate. Where they fall short, its score shows it.
_POSITIVE_ROUNDS = 150


class _Grid(NamedTuple):
    """For each power and ridge."""

    unfitted: Array  # the share of each coordinate that is left in the residual
    spare: Array  # the sum of those shares
    volumes: Array  # the log determinant of the signal's covariance, over the noise's


class _Fit(NamedTuple):
    """Of signals that share a power and a ridge, one a row."""

    coef: Array
    std: Array
    log_odds: Array  # Savage and Dickey's, against each entry being zero
    noise: Array
    optimism: Array
    spare: Array
    bits: Array
    ridge: Array  # the plain one with as many degrees of freedom
    as_given: Array


def ridge_estimate(task: Task, signals: Array | None = None, smooth: Smooth | None = None) -> Estimate:
    """Of the task's signals, or else of these in their place. The entries are independent, unless `smooth`."""
    signals, shared, fits = task.signals if signals is None else signals, task.shared, []
    n_matrices = len(shared.problem.matrices)
    priors: list[Prior] = [smooth] if smooth else [Independent(as_given) for as_given in shared.scalings]
    # Signals under one matrix share a ridge, unless their noise is known to differ.
    are_apart = n_matrices > 1 or (task.noise is not None and task.noise.min() < task.noise.max())
    for rows in np.arange(len(signals)).reshape((-1, 1) if are_apart else (1, -1)):
        noise, index = None if task.noise is None else task.noise[rows], int(rows[0]) % n_matrices
        rivals = [_fit_all(shared, index, prior, signals[rows], noise) for prior in priors]
        rivals += _fits_about_a_level(shared, index, priors, signals[rows], noise)
        fits.append(min(rivals, key=lambda fit: fit.bits.sum() + shared.scaling_bits(fit.as_given[0])))
    fit = _joined(fits)
    # Beforehand, an entry is as likely as half the share of the features that the measurements determine.
    spare = float(fit.spare.mean())
    share = np.clip((task.n_measurements - spare) / (2 * fit.coef.shape[1]), 1e-12, 0.5)
    probability = expit(fit.log_odds.sum(axis=0) + np.log(share / (1 - share))) * fit.std.any(axis=0)
    bits, as_given = float(fit.bits.sum()) + shared.scaling_bits(fit.as_given[0]), bool(fit.as_given[0])
    return Estimate(
        fit.coef,
        fit.std,
        probability,
        fit.noise,
        fit.optimism,
        spare,
        "ridge",
        bits,
        as_given,
        head_start=CLEAR_BITS,
        details=fit,
    )


def _joined(fits: list[_Fit]) -> _Fit:
    return _Fit(*map(np.concatenate, zip(*fits, strict=True)))


def _fits_about_a_level(
    shared: Shared, index: int, priors: list[Prior], signals: Array, noise: Array | None
) -> list[_Fit]:
    """Of what is left by the best constant signal, if that explains more than noise would.

    Where the columns have much in common, a level puts most of the energy in one coordinate, and so misleads the rest.
    """
    is_seen, m = np.isfinite(divisors_of(shared, index, priors[0])), signals.shape[1]
    flat = shared.operator(index).forward(is_seen.astype(float))
    levels = signals @ flat.conj() / (np.vdot(flat, flat).real or 1)
    rest = signals - levels[:, None] * flat
    if not np.sum(np.abs(rest) ** 2) < (1 - _LEVEL_SCORE / m) * np.sum(np.abs(signals) ** 2):
        return []
    fits = []
    for prior in priors:
        fit = _fit_all(shared, index, prior, rest, noise)
        ratios = np.sum(np.abs(signals) ** 2, axis=1) / (np.mean(np.abs(rest) ** 2, axis=1) + 1e-300)
        bits = fit.bits + (1 + np.iscomplexobj(signals)) / 2 * np.log2(ratios)
        fits.append(fit._replace(coef=fit.coef + levels[:, None] * is_seen, bits=bits))
    return fits


def _fit_all(shared: Shared, index: int, prior: Prior, signals: Array, noise: Array | None) -> _Fit:
    """The small eigenvalues are resolved only if the noise is small enough for them to matter."""
    for is_fine in False, True:
        spectra, divisors = spectra_of(shared, index, prior, is_fine, signals), divisors_of(shared, index, prior)
        is_exact = can_decompose(shared, prior)
        grids = [
            shared.once(_exact_grid, index, prior, is_fine)
            if is_exact
            else _make_grid(each.values, each.nodes, each.counts, prior)
            for each in spectra
        ]
        noises = [None] * len(spectra) if noise is None else np.split(noise, len(spectra))
        fit = _joined([_fit(*each, divisors, signals.shape[1]) for each in zip(spectra, noises, grids, strict=True)])
        values = spectra[0].values
        unresolved = _CLEARANCE * RESOLVED * values.max(initial=0)
        has_all = len(values) == min(signals.shape[1], len(divisors)) and values.min() > _CLEARANCE * unresolved
        if not is_exact or has_all or fit.ridge.min() > unresolved:
            break
    return fit._replace(as_given=np.full(len(signals), isinstance(prior, Smooth) or prior.as_given))


def _signal_to_noise(values: Array, top: float, power: Array | float, ridge: Array | float) -> Array:
    return (values / top) ** power / ridge


def _make_grid(values: Array, nodes: Array, counts: Array, prior: Prior) -> _Grid:
    powers = _POWERS if isinstance(prior, Independent) else _POWERS[:1]  # a smooth prior has a decay of its own
    top, grid = values.max(initial=1e-300), (powers[:, None, None], _RIDGES[:, None])
    unfitted = 1 / (1 + _signal_to_noise(values, top, *grid))
    at_nodes = unfitted if nodes is values else 1 / (1 + _signal_to_noise(nodes, top, *grid))
    return _Grid(unfitted, at_nodes @ counts, -np.log(at_nodes) @ counts)


def _exact_grid(shared: Shared, index: int, prior: Prior, is_fine: bool) -> _Grid:
    values = shared.once(decomposition, index, prior, is_fine).values
    return _make_grid(values, values, np.ones(len(values)), prior)


def _fit(spectrum: Spectrum, noise: Array | None, grid: _Grid, divisors: Array, m: int) -> _Fit:
    values, counts = spectrum.values, spectrum.counts
    squares = np.abs(spectrum.coordinates) ** 2
    n_parts, n_signals = 1 + np.iscomplexobj(spectrum.coordinates), len(squares)
    nats, variances = _evidence(grid, squares, spectrum.outside, noise, m)
    nats = n_parts * nats
    cumulative = np.cumsum(np.exp(nats.min(axis=1, keepdims=True) - nats), axis=1)
    medians = np.count_nonzero(cumulative < cumulative[:, -1:] / 2, axis=1)
    power = int(np.argmax(np.log(cumulative[:, -1] * _PRIOR[: len(nats)]) - nats.min(axis=1)))
    step = medians[power]

    top, unfitted = values.max(initial=1e-300), grid.unfitted[power, step]
    kept = _signal_to_noise(values, top, _POWERS[power], _RIDGES[step]) * unfitted
    coef = spectrum.synthesise(kept * spectrum.coordinates / values)
    spare = max(round(m - counts.sum()), 0) + grid.spare[power, step]
    # Doubt is that of plain ridge regression, which does not presume that what A hardly sees is small.
    # It has at least the fit's noise.
    plain = int(np.count_nonzero(variances[0].sum(axis=1) < variances[power, step].sum())) - 1
    plain = max(plain, _wary_median(nats[0], variances[0].sum(axis=1)))
    prior = variances[0, plain, :, None] / top / _RIDGES[plain] + 1e-300
    left = _share_left(
        spectrum, _signal_to_noise(spectrum.share_nodes, top, 1, _RIDGES[plain]), np.isfinite(divisors).sum()
    )
    return _Fit(
        coef / divisors,
        np.sqrt(prior * left) / divisors,
        n_parts / 2 * (np.abs(coef) ** 2 / prior / left + np.log(left)),
        np.sqrt(variances[power, step]),
        optimism_of((squares @ unfitted**2 + spectrum.outside) / m, spare, m),
        np.full(n_signals, spare),
        np.full(n_signals, nats[power, step] / np.log(2) / n_signals),
        np.full(n_signals, top * _RIDGES[np.abs(grid.spare[0] - grid.spare[power, step]).argmin()]),
        np.zeros(n_signals, bool),
    )


def _wary_median(nats: Array, noise_variances: Array) -> int:
    """The median ridge under a prior that is even in the noise's deviation, and not in its logarithm.

    A square system often cannot rule out that there is no noise, and most of the logarithm's range says so.
    """
    cumulative = np.cumsum(softmax(np.log(noise_variances) / 2 - nats))
    return int(np.count_nonzero(cumulative < 0.5))


def _evidence(grid: _Grid, squares: Array, outside: Array, noise: Array | None, m: int) -> tuple[Array, Array]:
    """For each power and ridge: minus the log likelihood of real signals, and each one's noise variance."""
    energies = (grid.unfitted @ squares.T + outside) / m + 1e-300
    if noise is None:
        variances = energies
    elif noise.any():  # a noise level that no fit can reach gives way to the least that one can
        variances = np.broadcast_to(np.maximum(noise**2, energies.min(axis=(0, 1))), energies.shape)
    else:  # only the weakest plain ridge meets the measurements
        energies = variances = energies[:1, :1]
    volumes = len(squares) * grid.volumes[: len(energies), : energies.shape[1]]
    return (m * np.sum(np.log(variances) + energies / variances - 1, axis=2) + volumes) / 2, variances


def _share_left(spectrum: Spectrum, ratios: Array, n_features: int) -> Array:
    """Of each feature's variance, after measurements with these ratios of signal to noise at the nodes."""
    unseen = np.maximum(1 - spectrum.shares.sum(axis=1), 0) * (spectrum.counts.sum() < n_features - 0.5)
    return spectrum.shares @ (1 / (1 + ratios)) + unseen + 1e-300


def ridge_is_far_behind(task: Task, sparse_estimate: Estimate) -> bool:
    """Whether a dense signal would need far more bits to reach this estimate's noise, by one Cholesky factor.

    That takes a fifth of the time of the eigenvectors. Spikes that only mimic a dense signal need about half as many
    numbers as it does, and each takes about twice the bits.
    """
    shared, m = task.shared, task.n_measurements
    if (
        shared.problem.n_tasks > 1
        or len(shared.problem.matrices) > 1
        or not can_decompose(shared)
        or m > shared.problem.n_atoms
    ):
        return False
    scaled = dense(shared.problem.matrices[0]) / shared.divisors(0, sparse_estimate.as_given)
    noise_share = float(np.mean(sparse_estimate.noise**2 / task.power))
    covariance = scaled @ scaled.conj().T
    covariance *= m / covariance.trace().real / max(noise_share, _CLEARANCE * RESOLVED)
    factor = np.linalg.cholesky(covariance + np.eye(m))
    whitened = linalg.solve_triangular(factor, task.signals.T, lower=True, check_finite=False)
    n_parts = 1 + task.encoding.is_complex
    noise_bits = n_parts * m * np.log2(sparse_estimate.noise).sum()
    fit_bits = n_parts * m / 2 * np.log2(np.mean(np.abs(whitened) ** 2, axis=0)).sum()
    volume_bits = n_parts * len(task.signals) * np.log2(factor.diagonal().real).sum()
    return bool(fit_bits + volume_bits - noise_bits > _FAR * (sparse_estimate.bits - noise_bits) + CLEAR_BITS)


def made_positive(task: Task, estimate: Estimate) -> Estimate:
    """The ridge estimates among non-negative vectors."""
    coef = estimate.coef.copy()
    for channel, (ridge, as_given) in enumerate(zip(estimate.details.ridge, estimate.details.as_given, strict=True)):
        if coef[channel].min() < 0:
            index = channel % len(task.shared.problem.matrices)
            divisors = task.shared.divisors(index, as_given)
            start = np.maximum(coef[channel], 0) * np.where(np.isfinite(divisors), divisors, 0)
            operator = task.shared.operator(index).scaled(1 / divisors)
            coef[channel] = _non_negative_ridge(operator, task.signals[channel], ridge, start) / divisors
    return estimate._replace(coef=coef)


def _non_negative_ridge(operator: Operator, signal: Array, ridge: float, start: Array) -> Array:
    from scipy import optimize

    def objective(x: Array) -> tuple[float, Array]:
        residual = operator.forward(x) - signal
        return residual @ residual + ridge * x @ x, 2 * (operator.adjoint(residual) + ridge * x)

    options = {"maxiter": _POSITIVE_ROUNDS, "ftol": 0, "gtol": 0}
    bounds = optimize.Bounds(0, np.inf)
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
