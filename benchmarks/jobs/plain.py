"""The usual research code, as a peer where no library does the job."""

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from sklearn.preprocessing import normalize


def pursue(atoms, signal, n_nonzero, *, barred=(), positive=False):
    """A matrix-vector product and a fresh solve in each step. `atoms` are unit rows."""
    residual, support = signal, []
    while len(support) < n_nonzero:
        scores = atoms @ residual.conj()
        scores = scores if positive else np.abs(scores)
        scores[[*barred, *support]] = 0
        if scores.max() < 1e-12:
            break
        support.append(int(scores.argmax()))
        chosen = (atoms[support].toarray() if sparse.issparse(atoms) else atoms[support]).T
        coef = (nnls if positive else np.linalg.lstsq)(chosen, signal)[0]
        residual = signal - chosen @ coef
        support, coef = np.array(support)[coef != 0].tolist(), coef[coef != 0]
    return support, coef


def code(A, y, n_nonzero, **options):
    atoms, codes = A.T.tocsr() if sparse.issparse(A) else A.T, np.zeros((A.shape[1], y.shape[1]), y.dtype)
    for column, signal in zip(codes.T, y.T, strict=True):
        support, coef = pursue(atoms, signal, n_nonzero, **options)
        column[support] = coef
    return codes


def self_express(X, n_nonzero, n_points=None):
    """The codes of the first `n_points` unit rows."""
    codes = sparse.lil_array((n_points or X.shape[0], X.shape[0]))
    for i in range(codes.shape[0]):
        support, coef = pursue(X, X[[i]].toarray()[0] if sparse.issparse(X) else X[i], n_nonzero, barred=[i])
        codes[i, support] = coef
    return codes.tocsr()


def ssc_omp(X, n_clusters, n_nonzero=10):
    from sklearn.cluster import spectral_clustering

    codes = abs(self_express(normalize(X), min(n_nonzero, X.shape[1] - 1)))
    return spectral_clustering(sparse.csr_matrix(codes + codes.T), n_clusters=n_clusters, random_state=0)
