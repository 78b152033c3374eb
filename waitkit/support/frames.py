"""The one table builder. Typed rows become a Table, and a Table becomes a DataFrame, dictionaries or aligned text.

Only `frame` imports pandas, which takes longer than most commands' own work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from waitkit.support.progress import long_call
from waitkit.support.shown import as_result

if TYPE_CHECKING:
    import pandas as pd

RowType = type[tuple[Any, ...]]  # a NamedTuple, whose fields are the columns

# An integer column with gaps stays integer. pandas infers the type of any other column.
_DTYPES: dict[object, str] = {
    int: "int64",
    int | None: "Int64",
    float: "float64",
    float | None: "float64",
    bool: "bool",
}
_TEXT_DECIMALS = 3


class Column(NamedTuple):
    dtype: str | None  # None for anything but numbers and booleans
    values: Sequence[Any]  # None is a gap


class Table:
    """Named columns of one length. Each method returns a new Table."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns

    @classmethod
    def of(cls, row_type: RowType, rows: Iterable[tuple[Any, ...]] = ()) -> Table:
        """Return the rows under the names and types that their class declares, which hold even with no rows."""
        dtypes = _dtypes(row_type)
        values = list(zip(*rows, strict=True)) or [()] * len(dtypes)
        return cls({name: Column(dtypes[name], own) for name, own in zip(dtypes, values, strict=True)})

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Table:
        """Return the columns of a DataFrame, without its index."""
        columns = {}
        for name, values in frame.items():
            dtype = str(values.dtype) if values.dtype.kind in "biuf" else None
            cells = zip(values.tolist(), values.isna().tolist(), strict=True)
            columns[str(name)] = Column(dtype, [None if is_gap else value for value, is_gap in cells])
        return cls(columns)

    @classmethod
    def stacked(cls, first: Table, *others: Table) -> Table:
        """Return the rows of several tables with the same columns, one table below the other."""
        tables = (first, *others)
        return cls(
            {
                name: Column(column.dtype, [value for table in tables for value in table[name]])
                for name, column in first.columns.items()
            }
        )

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).values)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Sequence[Any]:
        return self.columns[name].values

    def beside(self, other: Table) -> Table:
        """Return these columns followed by those of `other`."""
        return Table(self.columns | other.columns)

    def with_column(self, name: str, type: object, values: Iterable[Any], after: str | None = None) -> Table:
        """Return the table with a column replaced, or with a new one, which follows `after` or else comes last."""
        names = list(self.columns)
        if name not in names:
            names.insert(len(names) if after is None else names.index(after) + 1, name)
        columns = self.columns | {name: Column(_DTYPES.get(type), list(values))}
        return Table({own: columns[own] for own in names})

    def without(self, *names: str) -> Table:
        """Return the table without these columns, whether or not it has them."""
        return Table({name: column for name, column in self.columns.items() if name not in names})

    def taken(self, indices: Sequence[int]) -> Table:
        """Return the rows with these indices, in this order."""
        columns = self.columns.items()
        return Table({name: Column(dtype, [values[index] for index in indices]) for name, (dtype, values) in columns})

    def where(self, name: str, value: object) -> Table:
        """Return the rows that have `value` in this column."""
        return self.taken([index for index, own in enumerate(self[name]) if own == value])

    def rounded(self, decimals: int) -> Table:
        """Return the table with its floats rounded as pandas rounds them."""
        scale = 10**decimals
        return self._mapped("float64", lambda value: round(float(value) * scale, 0) / scale)

    def with_strings(self, change: Callable[[str], str]) -> Table:
        """Return the table with `change` applied to every string in it."""
        return self._mapped(None, lambda value: change(value) if isinstance(value, str) else value)

    def _mapped(self, dtype: str | None, change: Callable[[Any], Any]) -> Table:
        changed = {
            name: Column(dtype, [None if value is None else change(value) for value in column.values])
            for name, column in self.columns.items()
            if column.dtype == dtype
        }
        return Table(self.columns | changed)

    def records(self) -> list[dict[str, Any]]:
        """Return each row as a dictionary."""
        rows = zip(*(column.values for column in self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def text(self) -> str:
        """Return aligned text under a header, with words to the left and numbers to the right."""
        columns = [_aligned(name, column) for name, column in self.rounded(_TEXT_DECIMALS).columns.items()]
        return "".join("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))

    @long_call
    def frame(self) -> pd.DataFrame:
        import pandas as pd

        columns = {
            name: pd.Series(values, dtype=dtype or (None if values else "object"))
            for name, (dtype, values) in self.columns.items()
        }
        return as_result(pd.DataFrame(columns))


@long_call
def frame(row_type: RowType, rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """Return typed rows as a DataFrame."""
    return Table.of(row_type, rows).frame()


@cache
def _dtypes(row_type: RowType) -> dict[str, str | None]:
    return {name: _DTYPES.get(type) for name, type in get_type_hints(row_type).items()}


def _aligned(name: str, column: Column) -> list[str]:
    cells = [name, *("" if value is None or value != value else str(value) for value in column.values)]  # NaN is a gap
    width = max(map(len, cells))
    return [cell.rjust(width) if column.dtype else cell.ljust(width) for cell in cells]
