"""One of each kind of structure, for any power of two from 8 up."""

import numpy as np
from scipy import sparse

import sparsuit as ss


class EarlyFeatures(ss.Structure):
    """A user's own structure."""

    def coding_length(self, support):
        return sum(1 + np.log2((feature + 1) * (feature + 2)) for feature in support)


def structures(p):
    rng = np.random.default_rng(p)
    network = sparse.random_array((p, p), density=1.5 / p, rng=rng)
    weights = rng.dirichlet(np.ones(p))
    windows = [range(start, start + 4) for start in range(0, p - 3, 2)]
    return {
        "unstructured": ss.Unstructured(p),
        "weighted": ss.Unstructured(p, costs=-np.log2(weights)),
        "groups": ss.Groups(np.arange(p) // 2),
        "weighted groups": ss.Groups(np.arange(p) // 2, costs=-np.log2(weights[::2] + weights[1::2])),
        "overlapping groups": ss.Groups(windows),
        "groups and singletons": ss.Groups(np.arange(p) // 4, singletons=True),
        "blocks": ss.Blocks([[0, 1], [1, 2, 5]], costs=[1, 1], n_features=p),
        "line": ss.Line(p),
        "grid": ss.Grid((2, p // 2)),
        "volume": ss.Grid((2, 2, p // 4)),
        "graph": ss.Graph(network),
        "forest": ss.Tree([-1, -1, *(rng.integers(node) for node in range(2, p))]),
        "leaf tree": ss.Tree((np.arange(2 * p - 1) - 1) // 2, variables="leaves"),
        "wavelets": ss.WaveletTree(p),
        "image wavelets": ss.WaveletTree((2, p // 2)),
        "random field": ss.RandomField(network, field=-1, coupling=0.7),
        "own": EarlyFeatures(p),
    }
