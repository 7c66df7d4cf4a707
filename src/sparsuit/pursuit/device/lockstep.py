"""Step a batch of pursuits together, on the array API alone. One matrix product a step serves them all."""

from collections.abc import Callable

from sparsuit._runtime.devices import Tensor
from sparsuit.pursuit.device.batch import Atoms, Batch, Trace, squared
from sparsuit.pursuit.request import Request

#: Under the OLS rule, an atom with less of its squared norm outside the span scores as if it had this.
LEAST_DIVISOR = 1e-13
# Asking whether all have finished makes the host wait for the device.
_STEPS_BETWEEN_CHECKS = 8


def bytes_each(atoms: Atoms, n_steps: int, *, has_scores: bool) -> int:
    n_atoms, length = atoms.rows.shape
    return (8 << atoms.is_complex) * (5 * n_atoms * has_scores + (n_steps + 6) * (length + 3 * n_steps))


def trace(
    atoms: Atoms,
    batch: Batch,
    request: Request,
    n_steps: int,
    floors: Tensor,
    *,
    search: Callable[..., Tensor] | None,
) -> Trace:
    """Take `n_steps`, or fewer once every energy is down to its floor.

    A basis vector or a residual is followed by the weights that make it from the atoms, so that
    Gram-Schmidt keeps both. A ridge counts the weights in the norm. A `search` replaces the scores.
    """
    device, xp = atoms.device, atoms.device.xp
    (n_signals, length), dtype = batch.values.shape, batch.values.dtype
    metric = xp.where(device.arange(0, length + n_steps) < length, 1.0, device.zeros((1,), xp.float64) + request.ridge)
    basis = device.zeros((n_signals, n_steps, length + n_steps), dtype)
    residual = xp.concat([batch.values, basis[:, 0, length:]], axis=1)
    chosen, coef = device.zeros((n_signals, n_steps), xp.int64), device.zeros((n_signals, n_steps, n_steps), dtype)
    energies = device.zeros((n_signals, n_steps), xp.float64)
    scorer = _Scorer(atoms, batch, request)
    own = device.zeros((n_signals,), xp.int64) - 1 if batch.own is None else batch.own

    for step in range(n_steps):
        rest = residual[:, :length]
        chosen[:, step] = atom = search(atoms, rest, own) if search else scorer.best(rest, chosen[:, :step])
        column = xp.take(atoms.rows, atom, axis=0)
        basis[:, step, :length] = column if batch.observed is None else column * batch.observed
        basis[:, step, length + step] = 1
        vector, earlier = basis[:, step, :], basis[:, :step, :]
        if step:
            along = earlier @ xp.conj(vector * metric)[:, :, None]
            vector = vector - (xp.conj(along.mT) @ earlier)[:, 0, :]
        basis[:, step, :] = vector = vector / xp.sqrt(squared(xp, vector) @ metric)[:, None]
        residual = residual - xp.sum(xp.conj(vector) * metric * residual, axis=1, keepdims=True) * vector
        coef[:, step, :] = -residual[:, length:]
        energies[:, step] = squared(xp, residual) @ metric
        if (step + 1) % _STEPS_BETWEEN_CHECKS == 0 and not xp.any(energies[:, step] > floors):
            break
        scorer.follow(vector[:, :length])
    return Trace(chosen, coef, energies, xp.sum(squared(xp, basis[:, :, length:]), axis=2))


class _Scorer:
    """An atom's score is its correlation with the residual, over the root of its divisor."""

    def __init__(self, atoms: Atoms, batch: Batch, request: Request) -> None:
        self.atoms, self.own, self.request, xp = atoms, batch.own, request, atoms.device.xp
        self.row_starts = atoms.device.arange(0, batch.values.shape[0])[:, None] * atoms.rows.shape[0]
        self.divisors: Tensor = 1 + request.ridge
        if batch.observed is not None:
            self.divisors = batch.observed @ squared(xp, atoms.adjoint)
        self.least_divisor = LEAST_DIVISOR * self.divisors + 1e-300

    def best(self, residual: Tensor, taken: Tensor) -> Tensor:
        device, xp = self.atoms.device, self.atoms.device.xp
        scores = residual @ self.atoms.adjoint
        scores = scores if self.request.positive else xp.abs(scores)
        if not isinstance(self.divisors, float):
            scores /= xp.sqrt(xp.where(self.divisors > self.least_divisor, self.divisors, self.least_divisor))
        barred = taken if self.own is None else xp.concat([taken, self.own[:, None]], axis=1)
        device.assign(scores, self.row_starts + barred, -xp.inf)
        return xp.argmax(scores, axis=1)

    def follow(self, direction: Tensor) -> None:
        if self.request.ols:
            self.divisors = self.divisors - squared(self.atoms.device.xp, direction @ self.atoms.adjoint)
