"""Match the names of features, as users write them, to the columns of a data set."""

import unicodedata
from collections.abc import Hashable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any


def fold(name: Hashable) -> str:
    """A name without what typing and saving change: case, Unicode form and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


class NameIndex:
    """Finds the places of a name: those spelled exactly so, or else those that differ only as `fold` allows."""

    def __init__(self, names: Sequence[Hashable]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for place, name in enumerate(map(str, names)):
            self._exact.setdefault(name, []).append(place)
            self._folded.setdefault(fold(name), []).append(place)

    def find(self, name: Hashable) -> list[int]:
        return self._exact.get(str(name)) or self._folded.get(fold(name), [])


def locate(
    names: Sequence[Hashable], feature_names: Sequence[Hashable] | None
) -> tuple[dict[Hashable, list[int]], list[Hashable]]:
    """The columns of each name, and the names that have none. A repeated name stands for all its columns."""
    if feature_names is None:
        raise ValueError(f"the structure names its features, such as {names[0]!r}, but the data has no column names")
    index = NameIndex(feature_names)
    places = {name: index.find(name) for name in names}
    if not any(places.values()):
        raise ValueError(
            f"none of the structure's {len(places)} feature names, such as {names[0]!r}, "
            f"is among the data's, such as {str(feature_names[0])!r}"
        )
    return places, [name for name, columns in places.items() if not columns]


def is_default(names: Sequence[Hashable]) -> bool:
    """Whether the names are 0, 1, 2 and so on, as pandas numbers what has none."""
    return all(isinstance(name, Integral) and name == place for place, name in enumerate(names))


def are_names(numbers: Sequence[int], feature_names: Sequence[Hashable] | None) -> bool:
    """Whether whole numbers name columns, as gene IDs do, and are not their positions."""
    if feature_names is None or is_default(feature_names):
        return False
    columns = set(map(str, feature_names))
    is_name = [str(number) in columns for number in numbers]
    if not any(is_name):
        return False
    if max(numbers) >= len(feature_names):
        return True
    labels: list[Any] = [name for name in feature_names if isinstance(name, Integral)]
    if len(labels) < len(feature_names):  # text, or measurements such as wavelengths
        return False
    if all(is_name):
        return True
    if all(later == earlier + 1 for earlier, later in pairwise(labels)):  # pandas' numbers, after a slice
        return False
    raise ValueError(
        f"{numbers[is_name.index(True)]} could be a column's name or its position, and {numbers[is_name.index(False)]} "
        "is no name; give names as strings, or pass X as an array"
    )


def index_names_columns(index: Sequence[Hashable], feature_names: Sequence[Hashable] | None) -> bool:
    """Whether a pandas index is to be matched to the columns. Numbers may be only what was left of a larger table."""
    if feature_names is None or list(index) == list(feature_names):
        return False
    if is_default(feature_names):
        return set(index) == set(feature_names)
    return isinstance(index[0], str) or not set(map(str, index)).isdisjoint(map(str, feature_names))
