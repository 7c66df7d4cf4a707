"""`SubspaceClustering`, told only the number of clusters, as the peers are."""

from functools import partial

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.preprocessing import normalize

from jobs import plain
from jobs.race import Job, by_loss, peer
from sparsuit import SubspaceClustering
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy

# The peers' time grows faster than the points. They get at most this many, and it is scaled up only in proportion.
_PEER_POINTS = 5000


def cluster(seed, n, n_features, count, dimension, affinity="auto"):
    X, truth = union_of_subspaces(count, dimension, n_features, n // count, noise=0.05, random_state=seed)
    order = np.random.default_rng(seed).permutation(len(X))
    X, truth = X[order], truth[order]
    judge = by_loss(lambda labels: 1 - clustering_accuracy(truth[: len(labels)], labels), margin=0.03)
    part, share = X[:_PEER_POINTS], min(_PEER_POINTS / len(X), 1)
    neighbors = SpectralClustering(
        count, affinity="nearest_neighbors", n_neighbors=min(10, n // count - 2), random_state=0
    )
    peers = [peer("Plain SSC-OMP", partial(plain.ssc_omp, part, count, dimension), judge, share=share)]
    if affinity == "auto":
        peers.append(peer("`SpectralClustering`", lambda: neighbors.fit_predict(normalize(part)), judge, share=share))
    options = {} if affinity == "auto" else {"affinity": affinity, "n_nonzero": dimension, "refine": False}
    return Job(partial(SubspaceClustering(count, **options, n_jobs=1).fit_predict, X), peers)


def jobs(seed):
    rng = np.random.default_rng(seed)
    shapes = [(50, 9, 2, 3), (500, 50, 5, 5), (400, 50_000, 4, 5), (3000, 500, 20, 8), (30_000, 200, 10, 10)]
    shapes += [(100_000, 9, 5, 6), (1_000_000, 9, 5, 6)]
    for _ in range(2):
        shapes.append(
            (int(10 ** rng.uniform(2.5, 4)), int(10 ** rng.uniform(1.3, 3)), *map(int, rng.integers(2, 9, 2)))
        )
    for at, shape in enumerate(shapes):
        name = f"{'Drawn, ' * (at > 6)}{shape[0]:,} points in R^{shape[1]:,}, {shape[2]} subspaces"
        yield name, partial(cluster, seed, *shape)
    for shape in shapes[:2] + shapes[3:4]:
        yield f'The paper\'s "omp", {shape[0]:,} points in R^{shape[1]:,}', partial(cluster, seed, *shape, "omp")
