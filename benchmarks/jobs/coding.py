"""`omp` and `OMPCoder`."""

from functools import partial

import numpy as np
import pylops
import pywt.data
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from sklearn.decomposition import SparseCoder
from sklearn.linear_model import orthogonal_mp, orthogonal_mp_gram
from sklearn.preprocessing import normalize
from spams_peer import spams_runner

import sparsuit
from jobs import plain
from jobs.race import AS_GOOD, OURS_WRONG, Job, Peer, dense, equal, peer
from sparsuit.datasets import measurement_matrix, overcomplete_dct

# Multiply-adds that a slow peer is given, about a second's worth.
_SLOW_WORK = 3e8
_GRAM_ATOMS = 10_000


def problem(seed, m, p, n, dtype=np.float64, kind="gaussian"):
    """In Fortran order with unit atoms, which the peers need."""
    A = np.asfortranarray(normalize(measurement_matrix(m, p, kind, random_state=seed), axis=0), dtype)
    return A, np.random.default_rng(seed + 1).standard_normal((n, m), dtype).T


def same_start(dtype):
    """A judge for a peer that did only the first signals."""
    limits = {"tolerance": 1e-3, "share": 0.9} if dtype == np.float32 else {"tolerance": 1e-7}

    def judge(ours, theirs):
        theirs = dense(theirs[:, :2000] if theirs.ndim == 2 else theirs[:, None])
        return equal(ours.sparse[:, : theirs.shape[1]], theirs, **limits)

    return judge


def spams(A, y, ours, function="omp", more=(), *, most=200_000, name="SPAMS", **options):
    """SPAMS' `omp` is the OLS rule, so its residuals are checked against those of `ours(rule="ols")`."""
    part = y[:, :most]
    expected = np.linalg.norm(ours(rule="ols").residual_norm[:most])

    def is_right(codes):
        return abs(np.linalg.norm(part - A @ codes) / expected - 1) < 2e-3

    run = spams_runner(function, part, dense(A), *more, is_right=is_right, **options)
    floor = 1.5 if y.dtype == np.float32 else 2.0
    return Peer(
        name, run, lambda _, codes: AS_GOOD if is_right(codes) else OURS_WRONG, part.shape[1] / y.shape[1], floor
    )


def scikit_learn(A, y, k):
    """For a batch it gets the Gram matrix free, since it does only a share of the signals."""
    (m, p), n, judge = A.shape, y.shape[1], same_start(y.dtype)
    if n == 1 or p > m * k:  # it copies the Gram matrix for each signal
        part = y[:, : max(int(10 * _SLOW_WORK / (m * p * k)), 1)]
        call = partial(orthogonal_mp, A, part, n_nonzero_coefs=k)
        return peer("scikit-learn", call, judge, share=part.shape[1] / n, floor=3.0 if m * p * n < 1e5 else 2.0)
    gram, part = A.T @ A, y[:, : max(int(_SLOW_WORK / (k * (p * k + 2e4))), 5)]
    return peer(
        "scikit-learn", lambda: orthogonal_mp_gram(gram, A.T @ part, n_nonzero_coefs=k), judge, share=part.shape[1] / n
    )


def batch(seed, m, p, k, n, dtype=np.float64, kind="gaussian", rule="omp"):
    A, y = problem(seed, m, p, n, dtype, kind)
    ours = partial(sparsuit.omp, A, y, k, n_jobs=1)
    peers = [spams(A, y, ours, L=k, most=200_000 if p <= _GRAM_ATOMS else 200)]
    return Job(partial(ours, rule=rule), peers + [scikit_learn(A, y, k)] * (rule == "omp"))


def patches(seed):
    A, y = (
        overcomplete_dct(),
        np.asfortranarray(sliding_window_view(pywt.data.camera() + 0.0, (8, 8)).reshape(-1, 64).T),
    )
    ours = partial(sparsuit.omp, A, y, max_residual=40, n_jobs=1)
    return Job(ours, [spams(A, y, ours, most=y.shape[1], eps=40**2)])


def by_code_length(seed):
    rng, (A, noise) = np.random.default_rng(seed), problem(seed, 128, 512, 20_000)
    x = sparse.random_array((512, 20_000), density=8 / 512, rng=rng, data_sampler=lambda size: rng.uniform(1, 2, size))
    y, limit = np.asfortranarray(A @ x + 0.02 * noise), 0.02 * np.sqrt(128) * 1.1
    told = spams(A, y, partial(sparsuit.omp, A, y, max_residual=limit), name="SPAMS, told the noise", eps=limit**2)
    return Job(partial(sparsuit.omp, A, y, n_jobs=1), [told._replace(floor=None)])


def sparse_matrix(seed, n):
    rng = np.random.default_rng(seed)
    A = normalize(sparse.random_array((2000, 8000), density=0.01, rng=rng, data_sampler=rng.standard_normal), axis=0)
    A, y = sparse.csc_array(A), rng.standard_normal((n, 2000)).T
    ours = partial(sparsuit.omp, A, y, 20, n_jobs=1)
    loop = peer("Plain loop", partial(plain.code, A, y[:, :50], 20), same_start(float), share=min(50 / n, 1))
    return Job(ours, [spams(A, y, ours, L=20), loop])


def complex_matrix(seed):
    (A, y), (B, z) = problem(seed, 128, 512, 5000), problem(seed + 2, 128, 512, 5000)
    A, y = np.asfortranarray((A + 1j * B) / np.sqrt(2)), y + 1j * z
    loop = peer("Plain loop", partial(plain.code, A, y[:, :200], 12), same_start(float), share=200 / 5000)
    return Job(partial(sparsuit.omp, A, y, 12, n_jobs=1), [loop])


def masked(seed):
    A, y = problem(seed, 64, 256, 50_000)
    observed = np.asfortranarray(np.random.default_rng(seed).random(y.shape) < 0.6)

    def each_alone():
        columns = []
        for signal, known in zip(y.T[:500], observed.T, strict=False):
            norms = np.linalg.norm(A[known], axis=0)
            columns.append(orthogonal_mp(A[known] / norms, signal[known], n_nonzero_coefs=8) / norms)
        return np.transpose(columns)

    # Its coefficients are wrong, so only its time counts.
    theirs = spams_runner("ompMask", y * observed, A, observed, is_right=lambda codes: codes.nnz > 0, L=8)
    peers = [
        peer("scikit-learn", each_alone, same_start(float), share=0.01),
        Peer("SPAMS, unchecked", theirs, lambda *_: AS_GOOD),
    ]
    return Job(partial(sparsuit.omp, A, y, 8, observed=observed, n_jobs=1), peers)


def positive(seed):
    rng = np.random.default_rng(seed)
    A = np.asfortranarray(normalize(rng.random((100, 400)) ** 3, axis=0))
    y = np.asfortranarray(A @ rng.random((400, 10_000)) ** 40)
    loop = peer("Plain loop", partial(plain.code, A, y[:, :300], 10, positive=True), same_start(float), share=0.03)
    return Job(partial(sparsuit.omp, A, y, 10, positive=True, n_jobs=1), [loop])


def shared(seed, n):
    A, y = problem(seed, 256, 2048, n)
    ours = partial(sparsuit.omp, A, y, 32, shared_support=True, n_jobs=1)
    return Job(partial(ours, rule="ols"), [spams(A, y, ours, "somp", [np.zeros(1, np.int32)], L=32)])


def operator(seed):
    A, x = sparsuit.imaging.random_sampling(65_536, 4096, random_state=seed), np.zeros(65_536)
    x[np.random.default_rng(seed).choice(len(x), 100, replace=False)] = np.linspace(1, 2, 100)
    y = A @ x

    def theirs():
        return pylops.optimization.sparsity.omp(pylops.aslinearoperator(A), y, niter_outer=100, sigma=1e-9)[0]

    judge = partial(equal, tolerance=1e-3)
    return Job(lambda: sparsuit.omp(A, y, 100, n_jobs=1).coef, [peer("PyLops", theirs, judge)])


def coder(seed, n):
    A, y = problem(seed, 64, 256, n)
    theirs = partial(SparseCoder(A.T, transform_n_nonzero_coefs=8).transform, y.T[:3000])

    def judge(ours, theirs):
        return equal(ours[:3000].T, theirs.T)

    ours = partial(sparsuit.OMPCoder(A.T, 8, n_jobs=1).transform, y.T)
    return Job(ours, [peer("`SparseCoder`", theirs, judge, share=min(3000 / n, 1))])


def jobs(seed):
    def shaped(note, m, p, k, n, *options):
        return f"{note}{m:,} x {p:,}, {k} atoms, {n:,} signal{'s' * (n > 1)}", partial(
            batch, seed, m, p, k, n, *options
        )

    yield shaped("", 64, 256, 8, 1)
    yield shaped("", 1000, 10_000, 50, 1)
    yield shaped("", 64, 256, 8, 100)
    yield shaped("", 64, 256, 8, 1_000_000)
    for shape in (64, 256, 8, 100_000), (256, 1024, 32, 10_000), (512, 2048, 64, 3000):
        yield shaped("", *shape)
        yield shaped("OLS rule, ", *shape, np.float64, "gaussian", "ols")
        yield shaped("float32, ", *shape, np.float32)
        yield shaped("float32, OLS rule, ", *shape, np.float32, "gaussian", "ols")
    yield shaped("Tall, ", 4000, 300, 20, 5000)
    yield shaped("Wide, ", 24, 5000, 6, 20_000)
    yield shaped("Coherent, ", 128, 1024, 16, 10_000, np.float64, "correlated")
    yield shaped("", 64, 100_000, 8, 1000)
    rng = np.random.default_rng(seed)
    for _ in range(5):
        m = int(10 ** rng.uniform(1.3, 2.9))
        yield shaped(
            "Drawn, ", m, int(m * 10 ** rng.uniform(0, 1)), int(rng.integers(2, m // 6)), int(10 ** rng.uniform(1, 4))
        )
    yield "To a tolerance: every 8 x 8 patch of a photograph", partial(patches, seed)
    yield "No stopping rule, 128 x 512, 20,000 signals", partial(by_code_length, seed)
    yield "Sparse, 2,000 x 8,000 at 1%, 20 atoms, 1 signal", partial(sparse_matrix, seed, 1)
    yield "Sparse, 2,000 x 8,000 at 1%, 20 atoms, 3,000 signals", partial(sparse_matrix, seed, 3000)
    yield "Complex, 128 x 512, 12 atoms, 5,000 signals", partial(complex_matrix, seed)
    yield "Masked, 64 x 256, 8 atoms, 50,000 signals", partial(masked, seed)
    yield "Positive, 100 x 400, 10 atoms, 10,000 signals", partial(positive, seed)
    for n in 8, 1000:
        yield f"Shared support, 256 x 2,048, 32 atoms, {n:,} signals", partial(shared, seed, n)
    yield "Operator, 4,096 x 65,536, 100 atoms", partial(operator, seed)
    for n in 1, 100_000:
        yield f"`OMPCoder`, 64 x 256, 8 atoms, {n:,} sample{'s' * (n > 1)}", partial(coder, seed, n)
