"""Each point's most similar points, tile by tile, with no n x n matrix."""

import numpy as np
from scipy import sparse

from sparsuit._runtime.blocks import run_blocks
from sparsuit._runtime.jit import lanes_kernel
from sparsuit._runtime.lanes import largest, load, maximum, padded, width
from sparsuit._runtime.types import Array, Matrix

# A tile of similarities is scanned while it is still in cache.
_QUERIES, _TARGETS = 256, 1024


def most_similar(
    queries: Matrix, targets: Matrix, count: int, *, absolute: bool, skip_self: bool, n_jobs: int | None
) -> tuple[Array, Array]:
    """For each query, the targets with the largest inner products, and those products, falling.

    With `absolute`, signs are ignored. With `skip_self`, query i never gets target i.
    """
    n_targets = targets.shape[0]
    count = min(count, n_targets - skip_self)
    indices = np.zeros((queries.shape[0], count), np.int32)
    values = np.full(indices.shape, -np.inf, queries.dtype)
    tiles = [(at, targets[at : at + _TARGETS].T) for at in range(0, n_targets, _TARGETS)]

    def work(block: slice, cancelled: Array) -> None:
        rows = queries[block]
        products = np.zeros((rows.shape[0], padded(min(n_targets, _TARGETS))), queries.dtype)
        for first, tile in tiles:
            if cancelled[0]:
                return
            if sparse.issparse(rows):
                products[:, : tile.shape[1]] = (rows @ tile).toarray()
            else:
                np.matmul(rows, tile, out=products[:, : tile.shape[1]])
            own = block.start - first if skip_self else -rows.shape[0]
            _keep_largest(products, tile.shape[1], first, own, absolute, indices[block], values[block])

    if count:
        seconds = n_targets * (1e-9 + 2e-11 * queries.shape[1])
        run_blocks(work, len(indices), _QUERIES, n_jobs=n_jobs, seconds_each=seconds)
    return indices, values


@lanes_kernel
def _keep_largest(
    products: Array, n_columns: int, first: int, own: int, absolute: bool, indices: Array, values: Array
) -> None:
    """Merge a tile into each row's sorted list. Row i skips column `own + i`."""
    sign, last = -1.0 if absolute else 1.0, values.shape[1] - 1
    for i in range(len(products)):
        row, kept, kept_at = products[i], values[i], indices[i]
        at = 0
        while at < n_columns:
            lanes = load(row, at)
            if largest(maximum(lanes, lanes * sign)) > kept[last]:
                for column in range(at, min(at + width(row), n_columns)):
                    value, place = max(row[column], sign * row[column]), last
                    if value > kept[last] and column != own + i:
                        while place > 0 and kept[place - 1] < value:
                            kept[place], kept_at[place] = kept[place - 1], kept_at[place - 1]
                            place -= 1
                        kept[place], kept_at[place] = value, first + column
            at += width(row)
