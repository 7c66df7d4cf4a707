"""The memory of one greedy search, which serves signal after signal."""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.dictionary import Dictionary, make_dictionary
from sparsuit.pursuit.least_squares import Fit, make_fit
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.search.on_demand import NO_SOURCE, Source
from sparsuit.pursuit.search.projection import Projections, make_projections
from sparsuit.pursuit.search.ranking import Ranking, find_runs, make_ranking
from sparsuit.structures.base import CompiledStructure, Structure
from sparsuit.structures.costs import Pricing
from sparsuit.structures.growth import Growth
from sparsuit.structures.support import Support, make_support

#: A unit of the support, the block that brought it, and the step at which it came.
CHOICE = np.dtype([("unit", np.int32), ("block", np.int32), ("step", np.int32)])
#: A block that a judge is asked about, and its price.
_NOMINEE = np.dtype([("block", np.int64), ("bits", np.float64)])
# Cheap scores nominate this many blocks, and the judge's exact ones decide.
_NOMINEES = 12
_STATE = np.dtype(
    [
        ("n_measurements", np.int64),
        ("n_channels", np.int64),
        ("refit", np.int64),  # the address of an objective that is fitted in Python; 0 for a dictionary's
        ("judge", np.int64),  # that of one which is fitted after every move, and knows its own code length; or 0
        ("count_step", np.int64),  # the address of the progress counter, or 0
        ("dearest", np.float64),  # the most that a unit can cost
        ("scale", np.float64),  # what the signal was divided by
        ("max_residual", np.float64),
        ("signal_energy", np.float64),
        ("exact_energy", np.float64),  # a residual with less is only rounding
        ("gain_unit", np.float64),  # the energy of which the ranking's gains are shares
        ("version", np.int64),  # of the fit; it rises with each change
        ("residual_version", np.int64),
        ("losses_version", np.int64),
        ("n_rechecked", np.int64),  # exact gains taken since the ranking was made
        ("n_chosen", np.int64),
        ("n_steps", np.int64),
        ("largest_size", np.int64),
        ("lowest_energy", np.float64),
        ("n_idle", np.int64),
        ("n_best", np.int64),
        ("best_size", np.int64),
        ("best_rank", np.int64),
        ("best_energy", np.float64),
        ("best_bits", np.float64),
        ("best_pieces", np.int64),
        ("best_cost", np.float64),
        ("lowest_rate", np.float64),  # the least energy that any step has bought with a unit of complexity
        ("is_full", np.int64),  # whether the fit ran out of memory
    ]
)
# Each thread keeps its last search up to this size, which is a few megabytes.
_KEPT_ENTRIES = 1 << 19
_kept = threading.local()


class Start(NamedTuple):
    """What every search under one structure starts from."""

    pricing: Pricing
    runs: Array
    first_prices: Array
    dearest: float

    @classmethod
    def of(cls, pricing: Pricing) -> Start:
        moves, prices = pricing.moves, Growth(pricing).prices
        dearest = float(prices.max(initial=0, where=np.isfinite(prices)))
        return cls(pricing, find_runs(moves.blocks), prices, np.inf if pricing.complexity else dearest)


def start_of(structure: Structure, blocks: Any = None) -> Start:
    if blocks is None and isinstance(structure, CompiledStructure) and structure.has_own_blocks:
        return structure.remembered(_own_start)
    return Start.of(structure.pricing(blocks))


def _own_start(structure: Structure) -> Start:
    return Start.of(structure.pricing())


class Search(NamedTuple):
    dictionary: Dictionary
    source: Source  # of the columns that the dictionary still lacks
    request: Request
    cancelled: Array
    support: Support
    fit: Fit
    ranking: Ranking
    projections: Projections
    residual: Array  # (n_channels, n_measurements)
    first_products: Array  # of each column with the signal, in single precision, for the Gram form
    products: Array  # scratch: one entry a column
    rounded: Array  # scratch: the residual in 16-bit integers
    weights: Array  # scratch: the coefficients in single precision
    worth: Array  # the energy that each feature would gain by joining, or lose by leaving
    worth_version: Array  # of the fit, when a feature's gain was last made exact
    chosen: Array
    best: Array  # `chosen`, as it was at the lowest cost
    features: Array  # what `list_features` wrote
    nominees: Array
    is_marked: Array  # scratch: a set of units or of features
    state: Record


def search_for(
    dictionary: Dictionary, request: Request, start: Start, shape: tuple[int, int], capacity: int, cancelled: Array
) -> Search:
    """`make_search`, or this thread's last if it is small and fits. Making one takes longer than a small search."""
    key = shape, capacity, len(dictionary.norms), request.precision, request.ridge
    if getattr(_kept, "start", None) is start and _kept.key == key and not request.projected:
        _kept.memory[-1]["count_step"] = 0
        return Search(dictionary, NO_SOURCE, request, cancelled, *_kept.memory)
    search = make_search(dictionary, request, start, shape, capacity, cancelled)
    n_entries = len(start.pricing.moves.blocks.members) + shape[0] * (len(dictionary.norms) + shape[1]) + capacity**2
    if n_entries <= _KEPT_ENTRIES and not request.projected:
        _kept.start, _kept.key, _kept.memory = start, key, search[4:]
    return search


def make_search_in_python(
    request: Request, start: Start, shape: tuple[int, int], energy: float, cancelled: Array
) -> Search:
    """For an objective that holds its own signal, of this shape and energy."""
    search = make_search(_no_dictionary(), request, start, (0, 0), 1, cancelled)
    state = search.state
    state["n_channels"], state["n_measurements"] = shape
    state["signal_energy"], state["scale"] = energy, 1.0
    return search


@functools.cache
def _no_dictionary() -> Dictionary:
    return make_dictionary([np.ones((1, 1))])


def make_search(
    dictionary: Dictionary, request: Request, start: Start, shape: tuple[int, int], capacity: int, cancelled: Array
) -> Search:
    """For signals of this shape, (n_channels, n_measurements), and fits of up to `capacity` columns."""
    moves, n_columns = start.pricing.moves, len(dictionary.norms)
    n_units = moves.n_features if moves.drops_features else moves.blocks.n_sets
    signals = padded_zeros((2, *shape))
    products = padded_zeros((shape[0] + 1, n_columns), np.float32)
    state = np.zeros(1, _STATE)[0]
    state["n_channels"], state["n_measurements"], state["dearest"] = *shape, start.dearest
    return Search(
        dictionary,
        NO_SOURCE,
        request,
        cancelled,
        make_support(moves),
        make_fit(signals[0], capacity, request.precision, request.ridge),
        make_ranking(start.runs, start.first_prices, max(moves.n_features, dictionary.stride)),
        make_projections(dictionary, moves.blocks if request.projected else None, shape, request.precision),
        signals[1],
        products[1:],
        products[0],
        padded_zeros((shape[1],), np.int16),
        np.empty(capacity, np.float32),
        np.zeros(moves.n_features),
        np.zeros(moves.n_features, np.int64),
        np.empty(n_units, CHOICE),
        np.empty(n_units, CHOICE),
        np.empty(moves.n_features, CHOICE),
        np.empty(_NOMINEES, _NOMINEE),
        np.zeros(max(n_units, moves.n_features), np.bool_),
        state,
    )
