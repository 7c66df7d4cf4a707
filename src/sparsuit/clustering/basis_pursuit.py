"""The second paper's l1 baseline: follow each point's Lasso path until it would need one point too many."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix

# The paths that are followed together stay in cache.
_BLOCK_ENTRIES = 1 << 18
# A penalty below this is the end of the path.
_TINY = 1e-10


def l1_express(points: Matrix, n_nonzero: int, *, n_jobs: int | None) -> Matrix:
    """Like `self_express`, for rows of unit norm, by homotopy."""
    n = points.shape[0]
    blocks = np.array_split(np.arange(n), -(-n * n * n_nonzero // _BLOCK_ENTRIES // 4))
    blocks = [block for block in blocks if len(block)]
    gram = dense(points @ points.T) if n <= 4096 else None

    def products(rows: Array) -> Array:
        return dense(points[rows] @ points.T) if gram is None else gram[rows]

    parts = run_each(lambda own: _follow_paths(products, own, min(n_nonzero, max(n - 1, 1))), blocks, n_jobs=n_jobs)
    return sparse.vstack(parts, format="csr")


def _follow_paths(products: Callable[[Array], Array], own: Array, size: int) -> Matrix:
    """All the block's paths in step. A place in a code is empty when its sign is 0."""
    correlation = products(own)
    each = np.arange(len(own))
    is_barred = np.zeros(correlation.shape, bool)
    is_barred[each, own] = True
    level = np.abs(np.where(is_barred, 0, correlation)).max(axis=1) * (1 + 1e-6)
    support, signs, coef = (np.zeros((len(own), size), int), np.zeros((len(own), size)), np.zeros((len(own), size)))
    rows = np.zeros((len(own), size, correlation.shape[1]))
    live = each[level > _TINY]
    while len(live):
        used = signs[live] != 0
        gram = np.take_along_axis(rows[live], support[live, None], axis=2) * (used[:, None] & used[..., None])
        direction = np.linalg.solve(gram + np.eye(size) * (~used[:, None] + 1e-13), signs[live, :, None])[..., 0]
        slope = (direction[:, None] @ rows[live])[:, 0]
        joins = np.minimum(
            _time_to_close(level[live, None] - correlation[live], 1 - slope),
            _time_to_close(level[live, None] + correlation[live], 1 + slope),
        )
        joins[is_barred[live]] = np.inf
        leaves = _time_to_close(signs[live] * coef[live], -signs[live] * direction)
        first_join, first_leave = joins.min(axis=1), leaves.min(axis=1)
        step = np.minimum(np.minimum(first_join, first_leave), level[live])
        coef[live] += step[:, None] * direction
        correlation[live] -= step[:, None] * slope
        level[live] -= step

        is_leaving = first_leave == step
        goes_on = (level[live] > _TINY) & (is_leaving | ~used.all(axis=1))
        who, place = live[is_leaving], leaves.argmin(axis=1)[is_leaving]
        is_barred[who, support[who, place]], signs[who, place], coef[who, place] = False, 0, 0
        is_joining = goes_on & ~is_leaving
        who, place, point = (live[is_joining], used.argmin(axis=1)[is_joining], joins.argmin(axis=1)[is_joining])
        support[who, place], signs[who, place] = point, np.sign(correlation[who, point])
        is_barred[who, point], rows[who, place] = True, products(point)
        live = live[goes_on]
    kept = np.abs(coef) > _TINY
    return sparse.csr_array((coef[kept], (np.nonzero(kept)[0], support[kept])), correlation.shape)


def _time_to_close(gap: Array, speed: Array) -> Array:
    return np.divide(np.maximum(gap, 0), speed, out=np.full(gap.shape, np.inf), where=speed > _TINY)
