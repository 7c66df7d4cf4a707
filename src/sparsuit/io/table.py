"""What every reader returns: the numbers in a file, with their names, their text and their places."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.names import NameIndex

# As many as fit in an error message.
_LISTED_NAMES = 12


class Positions(NamedTuple):
    """Where columns stand in their file, counted from 1."""

    of_values: Array
    of_others: dict[str, int]
    last: int


@dataclass(frozen=True, eq=False)
class Table(Stored):
    """The numbers in a file, and what else it said.

    Attributes
    ----------
    values : array or sparse array, (n_rows, n_columns)
        The numbers.
    row_names, column_names : list of str, or None
        Those that the file gives.
    text : dict
        The columns that hold text, by name. They are not in `values`.
    notes : list of str
        What the reader decided or left out.
    image_shape : tuple, or None
        Of a row, if rows are images.
    map_shape : tuple, or None
        If rows are the pixels of a cube, its sides. They run in C order.
    row_annotations, column_annotations : dict
        What the file says about each row or column apart from its data, such as a sample's class.
    samples_in_columns : bool
        Whether the format is one that stores samples in columns.
    """

    values: Matrix
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    text: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, ...] | None = None
    map_shape: tuple[int, ...] | None = None
    row_annotations: dict[str, Array] = field(default_factory=dict)
    column_annotations: dict[str, Array] = field(default_factory=dict)
    samples_in_columns: bool = False
    positions: Positions | None = None
    #: An array's columns are known by their index from 0, and a table's by their position from 1.
    is_array: bool = True

    def transposed(self) -> Table:
        names_in_text = [name for name, cells in self.row_annotations.items() if cells.tolist() == self.row_names]
        annotations = {name: cells for name, cells in self.row_annotations.items() if name not in names_in_text}
        return Table(
            self.values.T,
            self.column_names,
            self.row_names,
            notes=self.notes + [f"left out the text column {name!r}" for name in self.text],
            row_annotations=self.column_annotations,
            column_annotations=annotations | self.text,
            is_array=self.is_array,
        )

    def feature_names(self) -> list[str]:
        """A name for each column of `values`, which does not change when others are taken out."""
        if self.column_names is not None:
            return self.column_names
        return [str(at - 1) if self.is_array else f"column {at}" for at in self._positions.of_values.tolist()]

    def has(self, column: str) -> bool:
        return bool(self._find(column))

    def places(self, column: str) -> list[int]:
        """The places in `values` of all the columns with this name or number."""
        return [key for key in self._require(column) if isinstance(key, int)]

    def name_of(self, column: str) -> str:
        """As the file spells it, given in any way."""
        key = self._require(column)[0]
        return key if isinstance(key, str) else self.feature_names()[key]

    def position_of(self, column: str) -> int:
        """In the file, counted from 1. One that is not known to have a place there comes last."""
        return self._position(self._require(column)[0]) or self._positions.last + 1

    @property
    def value_positions(self) -> Array:
        """The same for each column of `values`."""
        return self._positions.of_values

    def describe(self, column: str) -> str:
        """The name of a column as the file spells it, and its position there."""
        return self.describe_place(self._require(column)[0])

    def describe_place(self, key: int | str) -> str:
        """The same for a place in `values`, or for a key of `text`."""
        position = self._position(key)
        name = key if isinstance(key, str) else self.column_names and self.column_names[key]
        if not name or name == f"column {position}":
            return f"column {position}"
        return f"column {position} ({name!r})" if position and self.positions else f"column {name!r}"

    def take(self, column: str) -> tuple[Array, Table]:
        """A column, by name or by its number in the file (1 is the first, -1 the last), and the table without it."""
        key, *others = self._require(column)
        if others:
            numbers = " and ".join(str(self._position(each)) for each in (key, others[0]))
            raise ValueError(f"columns {numbers} are both named {column!r}; give the number of one")
        cells = self._others[key] if isinstance(key, str) else dense(self._columns([key])).ravel()
        return cells, self._without([key])

    def without(self, column: str) -> Table:
        """The table without any column of this name or number."""
        return self._without(self._require(column))

    def _without(self, keys: list[int | str]) -> Table:
        is_kept = np.ones(self.values.shape[1], bool)
        is_kept[[key for key in keys if isinstance(key, int)]] = False
        return replace(
            self if is_kept.all() else self.select(np.flatnonzero(is_kept)),
            text={name: cells for name, cells in self.text.items() if name not in keys},
            row_annotations={name: cells for name, cells in self.row_annotations.items() if name not in keys},
        )

    def select(self, places: Array) -> Table:
        """The table with only these columns of `values`."""
        return replace(
            self,
            values=self._columns(places),
            column_names=None if self.column_names is None else [self.column_names[at] for at in places],
            column_annotations={name: cells[places] for name, cells in self.column_annotations.items()},
            positions=self._positions._replace(of_values=self._positions.of_values[places]),
        )

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return vars(Table(state["values"])) | state

    @property
    def _others(self) -> dict[str, Array]:
        return self.row_annotations | self.text

    @property
    def _positions(self) -> Positions:
        return self.positions or Positions(np.arange(1, self.values.shape[1] + 1), {}, self.values.shape[1])

    def _position(self, key: int | str) -> int | None:
        return self._positions.of_others.get(key) if isinstance(key, str) else int(self._positions.of_values[key])

    def _columns(self, places: Array | list[int]) -> Matrix:
        if sparse.issparse(self.values):
            return sparse.csr_array(self.values)[:, places]
        is_run = len(places) > 0 and bool((np.diff(places) == 1).all())  # a slice leaves a mapped file on disk
        return self.values[:, places[0] : places[-1] + 1] if is_run else self.values[:, places]

    def _find(self, column: str) -> list[int | str]:
        """Places in `values`, or the names of other columns. A name comes before a number."""
        names = self.column_names or []
        keys: list[int | str] = [*range(len(names)), *self._others]
        if named := NameIndex([*names, *self._others]).find(column):
            return [keys[at] for at in named]
        if not (number := re.fullmatch(r"(?:column )?(-?[0-9]{1,18})", column)):
            return []
        position = int(number[1]) if int(number[1]) >= 0 else self._positions.last + 1 + int(number[1])
        in_values: list[Any] = np.flatnonzero(self._positions.of_values == position).tolist()
        return [*in_values, *(name for name in self._others if self._position(name) == position)]

    def _require(self, column: str) -> list[int | str]:
        if found := self._find(column):
            return found
        if self.column_names is None:
            known = "".join(f", or {name!r}" for name in self._others if not name.startswith("column "))
            raise ValueError(f"there is no column {column!r}; give a number from 1 to {self._positions.last}{known}")
        raise ValueError(f"there is no column {column!r}; there are {listed([*self._others, *self.column_names])}")


def listed(names: list[str]) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - _LISTED_NAMES:,} more" if len(names) > _LISTED_NAMES else ""
    return ", ".join(name if name.isprintable() else repr(name) for name in names[:_LISTED_NAMES]) + more
