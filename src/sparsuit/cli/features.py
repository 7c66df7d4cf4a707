"""A table's columns as `select`'s features: its numbers, and its text as factors."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from sparsuit.cli.run import Run
from sparsuit.cli.tables import check_complete

if TYPE_CHECKING:
    from sparsuit.io import Table


class Features(NamedTuple):
    numbers: Table
    factors: dict[str, Any]  # each one's cells
    order: list[int]  # of the numbers and then the factors, as they stand in the file

    @classmethod
    def of(cls, run: Run, table: Table, source: str, coded: Collection[str]) -> Features:
        """`coded` names columns of numbers that are factors too."""
        import numpy as np
        from scipy import sparse

        from sparsuit.io.table import listed

        can_mix = not sparse.issparse(table.values)
        names = [name for name, cells in table.text.items() if can_mix and _repeats(cells)]
        if others := [name for name in table.text if name not in names]:
            run.say(f"Left out as text that seldom repeats: {listed(others)}.", left_out=others)
        if coded and not can_mix:
            raise ValueError("--factor needs a table that is not sparse")
        names = list(dict.fromkeys([*names, *map(table.name_of, coded)]))
        positions = [table.position_of(name) for name in names]
        factors, table = _take_factors(table, names)
        if names:
            run.say(f"Factors: {listed(names)}.", factors=names)
        elif table.values.shape[1] == 0:
            raise ValueError("the table has no column of numbers or of factors")
        check_complete(source, table, allows_gaps=True)
        if can_mix and table.values.dtype.kind == "f" and (count := np.count_nonzero(np.isnan(table.values))):
            run.say(f"{count:,} empty cell(s) count as their column's mean.", n_missing=count)
        return cls(table, factors, np.argsort([*table.value_positions, *positions], kind="stable").tolist())

    @property
    def names(self) -> list[str]:
        names = [*self.numbers.feature_names(), *self.factors]
        return [names[at] for at in self.order] if self.factors else names

    @property
    def X(self) -> Any:
        """With its columns numbered, since a file may repeat a name."""
        if not self.factors:
            return self.numbers.values
        import pandas as pd

        factors = pd.DataFrame({at: pd.Categorical(cells) for at, cells in enumerate(self.factors.values())})
        frame = pd.concat([pd.DataFrame(self.numbers.values), factors], axis=1, ignore_index=True)[self.order]
        return frame.set_axis(range(len(self.order)), axis=1)

    def places(self, column: str, source: str) -> list[int]:
        """For `--keep`. The result names an array's features by their index, so that comes first."""
        if self.numbers.column_names is None and column in self.names:
            return [self.names.index(column)]
        if column in self.factors:
            return [self.names.index(column)]
        if not (self.numbers.has(column) and self.numbers.places(column)):
            raise ValueError(f"--keep {column} is not one of the features of {source}")
        return [self.order.index(at) if self.factors else at for at in self.numbers.places(column)]

    def like(self, table: Table, source: str) -> Features:
        """The same features of another table."""
        from sparsuit.io.matching import with_columns_of

        if lacking := [name for name in self.factors if not table.has(name)]:
            raise ValueError(f"{source} has no column named {lacking[0]!r}")
        factors, table = _take_factors(table, list(self.factors), self.factors)
        n_wanted = self.numbers.values.shape[1]
        table = with_columns_of(table, self.numbers, source) if n_wanted else table.select(self.numbers.value_positions)
        if table.values.shape[1] != n_wanted:
            raise ValueError(
                f"{source} has {table.values.shape[1]:,} columns of numbers, but the model has {n_wanted:,}"
            )
        check_complete(source, table, allows_gaps=True)
        return self._replace(numbers=table, factors=factors)


def _repeats(cells: Any) -> bool:
    """Names and notes do not."""
    filled = [cell for cell in cells.tolist() if cell != ""]
    return len(set(filled)) <= len(filled) / 2


def _take_factors(table: Table, names: list[str], known: dict[str, Any] | None = None) -> tuple[dict[str, Any], Table]:
    """Levels that differ only in case or spacing are spelled alike, and as in the `known` factors."""
    import numpy as np

    from sparsuit.io.cells import same_spelling

    factors = {}
    for name in names:
        cells, table = table.take(name)
        if cells.dtype.kind in "UO":
            spelling = same_spelling([*map(str, known[name] if known else ()), *cells.tolist()], keeps_codes=True)
            cells = np.array([spelling[cell] for cell in cells.tolist()])
        factors[name] = cells
    return factors, table
