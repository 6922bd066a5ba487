"""Named columns of equal length, converted only when a model asks for them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from censel.data.columns import Column, Numbers, column_from_arrow, column_from_cells
from censel.errors import DataError, FieldPath, LimitError, quoted, suggestion
from censel.limits import MAX_COLUMNS, MAX_ROWS
from censel.numerics.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "Table | pd.DataFrame | pa.Table | Mapping[str, Any]"


class Table:
    """The caller's data. ``load`` converts one column, and is called at most once for each."""

    def __init__(self, lengths: Mapping[str, int], load: Callable[[str], Column]) -> None:
        self.names = tuple(lengths)
        self.rows = max(lengths.values(), default=0)
        self._load = load
        self._loaded: dict[str, Column] = {}
        if len(self.names) > MAX_COLUMNS:
            raise LimitError("too_many_columns", ("data",), f"The data have more than {MAX_COLUMNS:,} columns.")
        if self.rows > MAX_ROWS:
            raise LimitError("too_many_rows", ("data",), f"The data have more than {MAX_ROWS:,} rows.")
        if len(set(lengths.values())) > 1:
            usual = Counter(lengths.values()).most_common(1)[0][0]
            odd = next(name for name, length in lengths.items() if length != usual)
            regular = next(name for name, length in lengths.items() if length == usual)
            raise DataError(
                "unequal_lengths",
                ("data", odd),
                f"Column {quoted(odd)} has {lengths[odd]:,} values but {quoted(regular)} has {usual:,}. "
                "Give every column one value per row, with null where it is missing.",
            )

    def column(self, name: str, field: FieldPath) -> Column:
        """The named column. ``field`` is the part of the request that asks for it."""
        if name not in self._loaded:
            if name not in self.names:
                raise DataError(
                    "unknown_column", field, f"The data have no column {quoted(name)}. {suggestion(name, self.names)}"
                )
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def with_numbers(self, columns: Mapping[str, Array]) -> "Table":
        """A table with further numeric columns."""
        return Table(
            dict.fromkeys([*self.names, *columns], self.rows),
            lambda name: Numbers(columns[name]) if name in columns else self.column(name, ("data",)),
        )

    def __getstate__(self) -> dict[str, Any]:
        # A plan that goes to another worker takes along only the columns that it has used.
        return {**vars(self), "names": tuple(self._loaded), "_load": None}


def as_table(data: TableLike) -> Table:
    """A table over a pandas frame, an Arrow table, or a mapping of names to sequences or arrays."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pa.Table):
        arrow: pa.Table = data
        return Table(
            _lengths(arrow.column_names, arrow.num_rows),
            lambda name: column_from_arrow(arrow.field(name), arrow.column(name)),
        )
    source: Any = data
    keys = {str(key): key for key in source}
    if isinstance(data, Mapping):
        lengths = {name: len(source[key]) for name, key in keys.items()}
    else:
        lengths = _lengths([str(key) for key in source], len(source))
    return Table(lengths, lambda name: _column(name, source[keys[name]]))


def _lengths(names: Sequence[str], rows: int) -> dict[str, int]:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError("duplicate_column", ("data", name), f"Two columns are named {quoted(name)}. Rename one.")
    return dict.fromkeys(names, rows)


def _column(name: str, cells: Any) -> Column:
    dtype = getattr(cells, "dtype", None)
    if dtype is None:
        return column_from_cells(name, cells)
    if isinstance(dtype, np.dtype) and dtype.kind in "fb":
        return Numbers(np.ascontiguousarray(cells, dtype=np.float64), is_boolean=dtype.kind == "b")
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        import pandas as pd  # Only callers who hold object arrays pay for this import.

        return column_from_cells(name, np.where(pd.isna(cells), np.array(None), cells).tolist())
    array = pa.array(cells, from_pandas=True)
    chunks = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return column_from_arrow(pa.field(name, chunks.type), chunks)
