"""CSV, TSV and other delimited text."""

import csv
import io
from collections import Counter
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from censel.data.files.grid import SAMPLE_ROWS, find_header, table_from_grid
from censel.data.files.options import FILE, check_size, unreadable
from censel.data.files.source import Source, parsing
from censel.errors import DataError

DELIMITERS = {"tab": "\t", ";": ";", ",": ",", "|": "|"}
"""In order of preference: where commas and semicolons both split evenly, the commas are decimal marks."""
BLOCK = 2**22


def read_delimited(source: Source) -> pa.Table:
    text = source.text()
    top = text[:BLOCK]
    if "\0" in top:
        raise unreadable("The file is not plain text. Set 'format', or set 'encoding' if it is UTF-16.")
    candidates = [DELIMITERS[source.options.delimiter]] if source.options.delimiter else DELIMITERS.values()
    samples = {delimiter: _first_rows(top, delimiter) for delimiter in candidates}
    delimiter = max(samples, key=lambda candidate: _evenness(samples[candidate]))
    header = find_header(samples[delimiter], source.options)
    names = samples[delimiter][header]
    check_size(source.max_bytes, columns=len(names))
    # Arrow reads an unclosed quote to the end of the file without complaint, and so would lose the rows after it.
    # A last row of our own shows whether the end was reached outside quotes.
    content = f"{text}\n{delimiter.join('$' * len(names))}\n".encode(errors="replace")
    del text
    cells = _read_cells(source, content, delimiter, header, len(names))
    del content
    if cells.num_rows == 0 or cells.column(len(names) - 1)[-1].as_py() != "$":
        raise _unclosed_quote(header + cells.num_rows + 1)
    columns = cells.slice(0, cells.num_rows - 1).columns
    return table_from_grid(names, columns, source.options, usual_decimal=None if delimiter == ";" else ".")


def _first_rows(top: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(islice(csv.reader(io.StringIO(top, newline=""), delimiter=delimiter), SAMPLE_ROWS))
    except csv.Error:
        rows.append([""])  # An enormous cell. The rows before it are sample enough.
    return rows


def _evenness(rows: list[list[str]]) -> float:
    """The share of rows that split into the most usual number of cells, if that is more than one."""
    lengths = Counter(len(row) for row in rows if row)
    return max((count / lengths.total() for length, count in lengths.items() if length > 1), default=0.0)


def _read_cells(source: Source, content: bytes, delimiter: str, header: int, width: int) -> pa.Table:
    """Every row below the header, as text."""
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f' \t"{delimiter}'):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(width)]
    with parsing("CSV"):
        try:
            reader = pyarrow.csv.open_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=places, skip_rows_after_names=header + 1, block_size=BLOCK, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
            )
            return source.gather(reader.schema, reader)
        except pa.ArrowInvalid:
            if not ragged:
                raise
    row = ragged[0]
    if row.text.rstrip().endswith(delimiter.join("$" * width)):
        raise _unclosed_quote(row.number)
    raise DataError(
        "ragged_row",
        FILE,
        f"Row {row.number:,} of the file has {row.actual_columns:,} cells but the header has {width:,}. "
        f"Remove any notes below the table, and put quotes around text that contains {delimiter!r}.",
    )


def _unclosed_quote(row: int) -> DataError:
    return DataError("unclosed_quote", FILE, f"A quotation mark near row {row:,} of the file is never closed.")
