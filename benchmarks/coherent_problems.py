"""Problems whose columns are alike, and the peers that their fields use."""

import numpy as np
from scipy import linalg, optimize

ANGLES = np.arange(-90, 91)


def mixture(library, snr, rng, n_pixels=1, n_minerals=4):
    """Pixels that share their minerals, in shares that add up to 1."""
    x = np.zeros((library.shape[1], n_pixels))
    x[rng.choice(len(x), n_minerals, replace=False)] = rng.dirichlet(np.ones(n_minerals), n_pixels).T
    return _measured(library, x, snr, rng)


def arrivals(rng, angles=(-20, 10, 15), n_sensors=16, n_snapshots=10, snr=10):
    """Sensors half a wavelength apart. `snr` is that of each source at each sensor."""
    A = np.exp(1j * np.pi * np.outer(np.arange(n_sensors), np.sin(np.radians(ANGLES))))
    x, noise = np.zeros((len(ANGLES), n_snapshots), complex), 10 ** (-snr / 20)
    x[np.searchsorted(ANGLES, angles)] = _complex_normal(rng, (len(angles), n_snapshots))
    return A, A @ x + noise * _complex_normal(rng, (n_sensors, n_snapshots)), x, noise


def seismic_trace(rng, snr=20, n_samples=200, n_spikes=12, frequency=25, interval=0.004):
    phases = (np.pi * frequency * interval * np.arange(n_samples)) ** 2
    x = np.zeros((n_samples, 1))
    x[rng.choice(n_samples, n_spikes, replace=False)] = rng.standard_normal((n_spikes, 1))
    return _measured(linalg.toeplitz((1 - 2 * phases) * np.exp(-phases)), x, snr, rng)


def blur(n, width):
    return linalg.toeplitz(np.exp(-0.5 * (np.arange(n) / width) ** 2))


def sparse_bayesian_learning(A, y, noise, max_rounds=1000, tolerance=1e-4):
    """Wipf and Rao's M-SBL with MacKay's fast update, and pruning. Returns the posterior mean."""
    variances = np.full(A.shape[1], np.mean(np.abs(y) ** 2) / np.mean(np.sum(np.abs(A) ** 2, axis=1)))
    kept, x = np.arange(A.shape[1]), np.zeros((A.shape[1], y.shape[1]), y.dtype)
    for _ in range(max_rounds):
        columns = A[:, kept]
        if len(kept) < len(A):
            covariance = np.linalg.inv(columns.conj().T @ columns / noise**2 + np.diag(1 / variances))
            mean = covariance @ (columns.conj().T @ y) / noise**2
            determined = 1 - covariance.diagonal().real / variances
        else:
            solved = np.linalg.solve((columns * variances) @ columns.conj().T + noise**2 * np.eye(len(A)), columns)
            mean = variances[:, None] * (solved.conj().T @ y)
            determined = variances * np.sum(columns.conj() * solved, axis=0).real
        x[:], x[kept] = 0, mean
        better = np.mean(np.abs(mean) ** 2, axis=1) / np.maximum(determined, 1e-300)
        if np.abs(better - variances).max() < tolerance * better.max():
            break
        is_kept = better > 1e-8 * better.max()
        kept, variances = kept[is_kept], better[is_kept]
    return x


def sunsal(A, y, penalty):
    """The minimum that SUnSAL's ADMM tends to: of `|A x - y|^2 / 2 + penalty * sum(x)`, for x >= 0.

    The penalty is the first-order term of one more row, so that non-negative least squares finds it exactly.
    """
    small = 1e-4
    rows = np.vstack([A, np.full(A.shape[1], small)])
    return np.transpose([optimize.nnls(rows, np.append(pixel, -penalty / small), maxiter=10_000)[0] for pixel in y.T])


def reweighted_sunsal(A, y, penalty, n_rounds=8):
    """Each mineral's penalty is divided by its abundance in all the pixels, as in W-CLSUnSAL and S2WSU."""
    x = sunsal(A, y, 0)
    for _ in range(n_rounds):
        sizes = np.sqrt(np.mean(x**2, axis=1)) + 1e-6
        x = sunsal(A * sizes, y, penalty) * sizes[:, None]
    return x


def _measured(A, x, snr, rng):
    noise = np.sqrt(np.mean((A @ x) ** 2)) * 10 ** (-snr / 20)
    return A, A @ x + noise * rng.standard_normal((len(A), x.shape[1])), x, noise


def _complex_normal(rng, shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)
