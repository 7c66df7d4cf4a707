"""Keep a label on each connected component of a support, as nodes join and leave.

A node that joins or leaves has *sides*: the components that its neighbors form without it. One breadth-first
search grows all the sides at once, and stops when only one is still growing. So the largest is never walked.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array


class Components(NamedTuple):
    """Labels start at `n_nodes`, so that one union-find can hold both nodes and labels."""

    labels: Array  # of each node in the support
    spare_labels: Array  # a stack; entry 0 is how many have been taken
    clock: Array  # a tick empties the sets below without clearing them
    links: Array  # the union-find
    linked_at: Array
    seen_at: Array
    growing: Array  # for each side, how many of its nodes wait in the queue
    sides: Array  # of each node seen
    queue: Array


def make_components(n_nodes: int) -> Components:
    """For 0 nodes, the stand-in of a structure that needs no labels."""
    labels, sides, queue = np.zeros((3, n_nodes), np.int32)
    links, growing = np.zeros((2, 2 * n_nodes), np.int32)
    linked_at, seen_at = np.zeros((2, 2 * n_nodes), np.int64)
    spare_labels = np.arange(n_nodes - 1, 2 * n_nodes, dtype=np.int32)
    spare_labels[0] = 0
    return Components(labels, spare_labels, np.zeros(1, np.int64), links, linked_at, seen_at, growing, sides, queue)


@inline
def find(components: Components, item: int) -> int:
    root = item
    while components.linked_at[root] == components.clock[0]:
        root = components.links[root]
    return root


@inline
def link(components: Components, root: int, other_root: int) -> None:
    components.links[root], components.linked_at[root] = other_root, components.clock[0]


@routine
def relabel(components: Components, neighbors: Sets, covered: Array, node: int, is_joining: bool) -> tuple[int, int]:
    """Merge the sides of a node that joins, or part those of one that leaves. It must not be `covered`.

    Returns the number of sides, and of the nodes at the head of `queue` whose component may have changed.
    """
    labels, growing = components.labels, components.growing
    n_sides, n_seen, largest = _grow_sides(components, neighbors, covered, node, is_joining)
    if n_sides == 0:
        if is_joining:
            labels[node] = _take_label(components)
        else:
            _return_label(components, labels[node])
        return 0, 0
    if is_joining:
        labels[node] = largest
    if n_sides == 1:
        return 1, 0

    n_changed = 0
    for i in range(n_seen):
        member = components.queue[i]
        side = find(components, components.sides[member])
        if side == largest:
            continue
        if growing[side] == 0 and is_joining:  # a finished side has no more use for its count
            _return_label(components, side)
            growing[side] = largest
        elif growing[side] == 0:
            growing[side] = _take_label(components)
        labels[member], components.queue[n_changed] = growing[side], member
        n_changed += 1
    return n_sides, n_changed


@inline
def _grow_sides(
    components: Components, neighbors: Sets, covered: Array, node: int, by_label: bool
) -> tuple[int, int, int]:
    """The number of sides, the number of nodes seen, and the side that was left unfinished."""
    seen_at, growing, sides, queue = components.seen_at, components.growing, components.sides, components.queue
    components.clock[0] += 1
    now, n_sides, n_seen, side = components.clock[0], 0, 0, -1
    for neighbor in members_of(neighbors, node):
        if covered[neighbor]:
            side = int(components.labels[neighbor] if by_label else neighbor)
            if seen_at[side] != now:
                seen_at[side], growing[side] = now, 0
                n_sides += 1
            growing[side] += 1
            seen_at[neighbor], sides[neighbor], queue[n_seen] = now, side, neighbor
            n_seen += 1

    n_growing, head = n_sides, 0
    while n_growing > 1:
        current = queue[head]
        head += 1
        side = find(components, sides[current])
        for neighbor in members_of(neighbors, current):
            if not covered[neighbor]:
                continue
            if seen_at[neighbor] != now:
                seen_at[neighbor], sides[neighbor], queue[n_seen] = now, side, neighbor
                n_seen += 1
                growing[side] += 1
                continue
            other = find(components, sides[neighbor])
            if other != side:
                link(components, other, side)
                growing[side] += growing[other]
                n_sides -= 1
                n_growing -= 1
        growing[side] -= 1
        n_growing -= growing[side] == 0
    if head < n_seen:
        side = find(components, sides[queue[head]])
    return n_sides, n_seen, side


@inline
def _take_label(components: Components) -> int:
    components.spare_labels[0] += 1
    return components.spare_labels[components.spare_labels[0]]


@inline
def _return_label(components: Components, label: int) -> None:
    components.spare_labels[components.spare_labels[0]] = label
    components.spare_labels[0] -= 1
