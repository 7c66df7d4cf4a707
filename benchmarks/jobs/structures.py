"""`struct_omp` and `recover`, told only the structure. The peers are told the noise or the number of nonzeros."""

import math
from functools import partial

import convex_peers
import numpy as np
from scipy import sparse
from sklearn.linear_model import orthogonal_mp

import sparsuit
from jobs.race import AS_GOOD, OURS_WRONG, OVERSPENT, Job, by_loss, peer
from sparsuit.datasets import structured_signal
from sparsuit.imaging import random_sampling
from sparsuit.metrics import relative_error

_MATRIX_FEATURES = 10_000


def square(p):
    return (math.isqrt(p),) * 2


def network(p):
    """A ring, with a shortcut from each node."""
    ends = np.tile(np.arange(p), 2), np.append(np.arange(1, p + 1) % p, np.random.default_rng(0).permutation(p))
    return sparsuit.Graph(sparse.coo_array((np.ones(2 * p), ends), (p, p)))


STRUCTURES = {
    "Unstructured": sparsuit.Unstructured,
    "Groups": lambda p: sparsuit.Groups(np.arange(p) // 8),
    "Blocks": lambda p: sparsuit.Blocks(np.arange(0, p - 4, 4)[:, None] + np.arange(8)),
    "Line": sparsuit.Line,
    "Grid": lambda p: sparsuit.Grid(square(p)),
    "Graph": network,
    "Tree": lambda p: sparsuit.Tree((np.arange(p) - 1) // 2),
    "WaveletTree": lambda p: sparsuit.WaveletTree(square(p), level=3),
    "RandomField": lambda p: sparsuit.RandomField(sparsuit.Grid(square(p)), field=-1.0, coupling=0.5),
}


def problem(seed, name, p, n_nonzero, plenty=2.5):
    """`plenty * k * log(p / k)` measurements of k nonzeros, with 1% noise."""
    structure, rng, n_blocks = STRUCTURES[name](p), np.random.default_rng(seed), n_nonzero // 8
    draw = partial(structured_signal, structure, connected=name not in ("Groups", "Blocks"), random_state=seed)
    x = draw(max(round(n_blocks * n_nonzero / np.count_nonzero(draw(n_blocks))), 1))
    m = int(np.count_nonzero(x) * plenty * np.log(p / n_nonzero))
    A = rng.standard_normal((p, m)).T if p <= _MATRIX_FEATURES else random_sampling(p, m, random_state=seed)
    A = A / np.linalg.norm(A, axis=0) if p <= _MATRIX_FEATURES else A
    return A, A @ x + 0.01 * np.std(A @ x) * rng.standard_normal(m), x, structure


def solve(seed, solver, name, p, n_nonzero, plenty=2.5):
    A, y, x, structure = problem(seed, name, p, n_nonzero, plenty)
    judge, budget = by_loss(partial(relative_error, x), ratio=1.3), structure.complexity(x != 0) - 0.5
    call, floor = {
        "`struct_omp`": (sparsuit.struct_omp, 2),
        "`struct_omp` with a budget": (partial(sparsuit.struct_omp, budget=budget), 5),
        "`recover`": (sparsuit.recover, 0.5),
    }[solver]
    if p <= _MATRIX_FEATURES:
        plain = partial(orthogonal_mp, A, y, n_nonzero_coefs=np.count_nonzero(x))
        rival = peer(
            "scikit-learn", plain, partial(_within_budget, judge) if "budget" in solver else judge, floor=floor
        )
    else:
        rival = peer("SPGL1", partial(convex_peers.basis_pursuit, A, y, np.linalg.norm(y - A @ x)), judge, floor=1)
    return Job(lambda: call(A, y, structure, n_jobs=1).coef, [rival])


def _within_budget(judge, ours, theirs):
    return OVERSPENT if (verdict := judge(ours, theirs)) == OURS_WRONG else verdict


def many(seed, name, has_budget, p=1024, m=256, n_signals=10_000):
    structure, rng = STRUCTURES[name](p), np.random.default_rng(seed)
    supports = np.transpose([problem(seed + at, name, p, 48, 0.1)[2] for at in range(20)])
    x = np.tile(supports, n_signals // 20) * rng.choice([-1, 1], (p, n_signals))
    A = rng.standard_normal((m, p))
    y = A @ x + 0.01 * np.std(A @ x) * rng.standard_normal((m, n_signals))
    budget = np.median([structure.complexity(support != 0) for support in supports.T]) - 0.5 if has_budget else None
    n_atoms = round(sparsuit.struct_omp(A, y[:, :200], structure, budget=budget).n_nonzero.mean())
    plain = peer("`omp`", lambda: sparsuit.omp(A, y, n_atoms, n_jobs=1).sparse, lambda *_: AS_GOOD, floor=1 / 4)
    return Job(lambda: sparsuit.struct_omp(A, y, structure, budget=budget, n_jobs=1).sparse, [plain])


def jobs(seed):
    for name in "Groups", "Line", "Grid":
        for solver in "`struct_omp`", "`recover`":
            scarce = partial(solve, seed, solver, name, 1024, 96, 1.2)
            yield f"{solver}, `{name}`, 1,024 features, too few measurements for OMP", scarce
    for p, n_nonzero in (576, 32), (6400, 96):
        for name in STRUCTURES if p == 576 else ("Unstructured", "Groups", "Line", "Grid"):
            for solver in "`struct_omp`", "`struct_omp` with a budget", "`recover`":
                yield f"{solver}, `{name}`, {p:,} features", partial(solve, seed, solver, name, p, n_nonzero)
    for name in "Unstructured", "Groups", "Line", "Grid":
        yield f"`struct_omp`, `{name}`, 10,000 signals", partial(many, seed, name, False)
        yield f"`struct_omp` with a budget, `{name}`, 10,000 signals", partial(many, seed, name, True)
    for name in "Unstructured", "Groups", "Line", "Grid", "Graph", "Tree":
        for solver in "`struct_omp`", "`recover`":
            yield f"{solver}, `{name}`, 1,048,576 features", partial(solve, seed, solver, name, 1_048_576, 1000)
