"""Data as JSON: an object of columns or a list of records, in a file or inside a request."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from censel.data.columns import LARGEST_EXACT_INTEGER, Cell, Column, Numbers, column_from_cells
from censel.data.files.options import check_size, unreadable
from censel.data.files.source import Source
from censel.data.table import Table
from censel.errors import DataError, FieldPath, LimitError, quoted

Document = bytes | msgspec.Raw

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_FLOATS = msgspec.json.Decoder(list[float])
_CELLS = msgspec.json.Decoder(list[Cell])
_RECORDS = msgspec.json.Decoder(list[dict[str, Cell]])


def read_json(source: Source) -> pa.Table:
    """Columns or records, bare or wrapped as in a request's ``data``."""
    document: Document = source.text().strip().encode(errors="replace")
    if opens_with(document, b"{"):
        wrapper = members(document)
        if wrapper.keys() in ({"columns"}, {"records"}):
            (document,) = wrapper.values()
    if not opens_with(document, b"{") and not opens_with(document, b"["):
        raise unreadable("A JSON file must hold an object of columns or a list of records.")
    table = table_from_columns(document) if opens_with(document, b"{") else table_from_records(document)
    check_size(source.max_bytes, rows=table.rows, columns=len(table.names))
    return pa.table([_as_arrow(table, name) for name in table.names], names=table.names)


def opens_with(document: Document, bracket: bytes) -> bool:
    return memoryview(document)[:1] == bracket


def members(document: Document) -> dict[str, msgspec.Raw]:
    """The members of a JSON object, checked for syntax but not decoded."""
    with _decoding(document, _misplaced_number):
        return _MEMBERS.decode(document)


def table_from_columns(document: Document) -> Table:
    """A table that decodes only the columns that are used."""
    columns = members(document)

    def cells(name: str) -> list[Cell]:
        with _decoding(columns[name], lambda value: _bad_column(name, value)):
            return _CELLS.decode(columns[name])

    def length(name: str) -> int:
        text = bytes(columns[name])
        flat = text.rfind(b"[") == 0 and b'"' not in text and b"{" not in text
        return commas + 1 if flat and (commas := text.count(b",")) else len(cells(name))

    def load(name: str) -> Column:
        return _plain_numbers(columns[name]) or column_from_cells(name, cells(name))

    return Table({name: length(name) for name in columns}, load)


def table_from_records(document: Document) -> Table:
    """A key that a record lacks is a missing value."""
    with _decoding(document, _bad_record):
        records = _RECORDS.decode(document)
    lengths = dict.fromkeys(chain.from_iterable(records), len(records))
    return Table(lengths, lambda name: column_from_cells(name, [record.get(name) for record in records]))


def _plain_numbers(document: Document) -> Numbers | None:
    """The quick way for the usual column, which has no gaps and no integer too long for a float."""
    try:
        floats = _FLOATS.decode(document)
    except msgspec.ValidationError:
        return None
    values = np.fromiter(floats, np.float64, len(floats))
    return Numbers(values) if np.abs(values).max(initial=0) < LARGEST_EXACT_INTEGER else None


def _as_arrow(table: Table, name: str) -> pa.Array:
    column = table.column(name, ())
    if isinstance(column, Numbers):
        values = pa.array(column.values, from_pandas=True)
        return values.cast(pa.bool_()) if column.is_boolean else values
    return pa.array(column.levels, pa.large_string()).take(pa.array(column.codes, mask=column.missing()))


@contextmanager
def _decoding(document: Document, explain: Callable[[Any], DataError | None]) -> Iterator[None]:
    """When the fast decoder refuses a document, read it again with the lenient one to say where the fault is."""
    try:
        try:
            yield
        except (msgspec.DecodeError, UnicodeDecodeError) as refusal:
            try:
                fault = explain(json.loads(bytes(document).decode()))
            except json.JSONDecodeError as error:
                fault = _invalid(f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}")
            except ValueError:
                fault = _invalid("it must be UTF-8 text, with numbers of ordinary length")
            raise fault or _invalid(str(refusal)) from None
    except RecursionError:
        raise LimitError("too_deeply_nested", (), "The JSON is nested too deeply.") from None


def _invalid(reason: str) -> DataError:
    return DataError("invalid_json", (), f"The JSON cannot be read: {reason}.")


def _bad_cell(name: str, row: int, cell: Any) -> DataError | None:
    place = f"Column {quoted(name)}, row {row + 1:,},"
    if isinstance(cell, float) and not math.isfinite(cell):
        return DataError("not_finite", ("data", name), f"{place} is NaN or infinite. Use null for a missing value.")
    if isinstance(cell, list | dict):
        return DataError("unsupported_cell", ("data", name), f"{place} must be a number, text, a boolean or null.")
    return None


def _bad_column(name: str, cells: Any) -> DataError | None:
    if not isinstance(cells, list):
        return DataError("invalid_request", ("data", name), f"Column {quoted(name)} must be a list of values.")
    return next(filter(None, (_bad_cell(name, row, cell) for row, cell in enumerate(cells))), None)


def _bad_record(records: Any) -> DataError | None:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            return DataError("invalid_request", ("data", "records", row), f"Record {row + 1:,} must be an object.")
        for name, cell in record.items():
            if fault := _bad_cell(name, row, cell):
                return fault
    return None


def _misplaced_number(value: Any, path: FieldPath = ()) -> DataError | None:
    """Find the NaN or Infinity that Python and R write although JSON has no such thing."""
    if isinstance(value, float) and not math.isfinite(value):
        match path:
            case (*_, "records", int(row), str(name)) | (*_, "columns", str(name), int(row)) | (str(name), int(row)):
                return _bad_cell(name, row, value)
        return DataError("not_finite", path, "JSON has no NaN or Infinity. Use null for a value that is absent.")
    if not isinstance(value, list | Mapping):
        return None
    children = value.items() if isinstance(value, Mapping) else enumerate(value)
    return next(filter(None, (_misplaced_number(child, (*path, key)) for key, child in children)), None)
