"""Each point's most similar points, tile by tile, with no n x n matrix."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import chunk_size, join_parts, run_chunks
from sparsuit._runtime.compiler.jit import lanes_kernel
from sparsuit._runtime.compiler.lanes import largest, load, maximum, padded, width
from sparsuit._runtime.devices import Device, Tensor, to_host
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.device.batch import can_hold

# A tile of similarities is scanned while it is still in cache.
_QUERIES, _TARGETS = 256, 1024
# A device sorts the largest of each group of targets, and then only the best groups.
_GROUP = 64
_ONE_THREAD = Hardware(n_jobs=1)


def most_similar(
    queries: Matrix,
    targets: Matrix,
    count: int,
    *,
    absolute: bool,
    skip_self: bool = False,
    hardware: Hardware = _ONE_THREAD,
) -> tuple[Array, Array]:
    """For each query, the targets with the largest inner products, and those products, falling.

    With `absolute`, signs are ignored. With `skip_self`, query i never gets target i.
    """
    (n_queries, n_features), n_targets, device = queries.shape, targets.shape[0], hardware.device
    search = _Search(targets, min(count, n_targets - skip_self), absolute, skip_self)
    if search.n_kept == 0:
        return np.zeros((n_queries, 0), np.int32), np.zeros((n_queries, 0), queries.dtype)
    work: Any = search.on_cpu
    size, seconds = _QUERIES, n_targets * (1e-9 + 2e-11 * n_features)
    if device and can_hold(device, targets):
        work = functools.partial(search._replace(targets=_in_groups(device, targets)).on_device, device)
        size, seconds = max(device.block_bytes // (24 * n_targets), 1), 0.0
    elif hardware.client is not None:
        size *= chunk_size(
            n_queries // size,
            seconds_each=seconds * size,
            bytes_each=16 * size * n_features,
            at_least=1,
            is_remote=True,
        )
    indices, values = run_chunks(
        work,
        n_queries,
        size,
        n_jobs=hardware.n_jobs,
        seconds_each=seconds,
        read=lambda block: (block.start, queries[block]),
        client=hardware.client,
        gather=join_parts,
    )
    return indices, values


class _Search(NamedTuple):
    targets: Any
    n_kept: int
    absolute: bool
    skip_self: bool

    def on_cpu(self, given: tuple[int, Matrix], cancelled: Array) -> tuple[Array, Array]:
        (first_query, queries), n_targets = given, self.targets.shape[0]
        indices = np.zeros((queries.shape[0], self.n_kept), np.int32)
        values = np.full(indices.shape, -np.inf, queries.dtype)
        tile = np.zeros((min(len(indices), _QUERIES), padded(min(n_targets, _TARGETS))), queries.dtype)
        for start, first in itertools.product(range(0, len(indices), _QUERIES), range(0, n_targets, _TARGETS)):
            if cancelled[0]:
                break
            part, columns = slice(start, start + _QUERIES), self.targets[first : first + _TARGETS].T
            rows = queries[part]
            products = tile[: rows.shape[0]]
            if sparse.issparse(rows):
                products[:, : columns.shape[1]] = (rows @ columns).toarray()
            else:
                np.matmul(rows, columns, out=products[:, : columns.shape[1]])
            own = first_query + start - first if self.skip_self else -len(products)
            _keep_largest(products, columns.shape[1], first, own, self.absolute, indices[part], values[part])
        return indices, values

    def on_device(self, device: Device, given: tuple[int, Matrix], _: Array) -> tuple[Array, Array]:
        xp, (first_query, queries), (columns, n_targets) = device.xp, given, self.targets
        products, rows = device.put(queries) @ columns, device.arange(0, queries.shape[0])
        products = xp.abs(products) if self.absolute else products
        products[:, n_targets:] = -xp.inf
        if self.skip_self:
            device.assign(products, rows * (columns.shape[1] + 1) + first_query, -xp.inf)

        def best(values: Tensor) -> Tensor:
            return xp.argsort(-values, axis=1)[:, : min(self.n_kept, values.shape[1])]

        groups = best(xp.max(xp.reshape(products, (rows.shape[0], -1, _GROUP)), axis=2))
        indices = xp.reshape(groups[:, :, None] * _GROUP + device.arange(0, _GROUP), (rows.shape[0], -1))
        indices = xp.take_along_axis(indices, best(xp.take_along_axis(products, indices, axis=1)), axis=1)
        return to_host(indices).astype(np.int32), to_host(xp.take_along_axis(products, indices, axis=1))


def _in_groups(device: Device, targets: Matrix) -> tuple[Tensor, int]:
    """The targets as columns, padded to whole groups, and how many they are."""
    rows, (n_targets, n_features) = device.put(targets), targets.shape
    gap = device.zeros((_GROUP - n_targets % _GROUP, n_features), rows.dtype)
    return device.xp.concat([rows, gap]).mT, n_targets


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
