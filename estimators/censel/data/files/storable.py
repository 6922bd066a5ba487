"""The form of a table that a fit can use straight from a memory map."""

import math
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from censel.data.columns import LARGEST_EXACT_INTEGER

ColumnType = Literal["number", "boolean", "text", "category", "unsupported"]


def storable(table: pa.Table) -> pa.Table:
    """One chunk for each column, and float64 with NaN for every number that a float holds exactly."""
    arrays = [_storable(column) for column in table.columns]
    fields = [
        field.with_type(array.type).with_nullable(True) for field, array in zip(table.schema, arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def column_type(kind: pa.DataType) -> ColumnType:
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return "number"
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return "text"
    if pa.types.is_dictionary(kind):
        return "category"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return "text"  # A fit treats dates as labels.
    return "unsupported"


def count_missing(column: pa.ChunkedArray) -> int:
    missing: int = pc.sum(pc.is_null(column, nan_is_null=True)).as_py()
    return missing


def _storable(column: pa.ChunkedArray) -> pa.Array:
    kind = column_type(column.type)
    if kind == "number":
        floats = column.cast(pa.float64(), safe=False)
        whole = pa.types.is_integer(column.type) or (pa.types.is_decimal(column.type) and column.type.scale == 0)
        if not whole or (pc.max(pc.abs(floats)).as_py() or 0) < LARGEST_EXACT_INTEGER:
            column = floats.fill_null(math.nan)
        elif pa.types.is_decimal(column.type):
            column = column.cast(pa.large_string())
    elif kind == "text":
        column = column.cast(pa.large_string())
        column = pc.if_else(pc.equal(column, ""), None, column)
    return column.combine_chunks()
