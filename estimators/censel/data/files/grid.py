"""The table within a grid of cells, which may have a title above it and empty rows or columns."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from censel.data.files.cells import Cells, is_number, typed, without_missing
from censel.data.files.options import FILE, ReadOptions, unreadable
from censel.errors import DataError, quoted

SAMPLE_ROWS = 300
TOTAL = r"(?i)^(grand )?(totals?|sum):?$"


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """The position of the row that names the columns: the first to span most of the table."""
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in rows]
    if not any(filled):
        raise unreadable("The file has no rows of data.")
    if options.header_row:
        if options.header_row > len(rows) or not filled[options.header_row - 1]:
            raise DataError("no_header", ("header_row",), f"Row {options.header_row} is empty, so it names no columns.")
        return options.header_row - 1
    used = set().union(*filled)
    length = Counter(len(row) for row, places in zip(rows, filled, strict=True) if places).most_common(1)[0][0]
    width = min(len(used), length)
    # A frame's index is saved without a name, so an empty first cell does not count against a row.
    spanning = [at for at, places in enumerate(filled) if places and 2 * len(places) + (places[0] > min(used)) > width]
    spanning = spanning or [next(at for at, places in enumerate(filled) if places)]
    numbers = {at: sum(is_number(rows[at][place].strip()) for place in filled[at]) for at in spanning}
    # A title with commas spans too, but has a length of its own.
    header = next((at for at in spanning if len(rows[at]) == length), spanning[0])
    if numbers[header] and header != spanning[0]:
        header = spanning[spanning.index(header) - 1]
    if numbers[header] == len(filled[header]):
        raise DataError(
            "no_header",
            FILE,
            f"Row {header + 1} holds numbers where the names of the columns should be. "
            "Add a row of names, or set 'header_row' if these are the names.",
        )
    return header


def table_from_grid(
    header: Sequence[str], columns: Sequence[Cells], options: ReadOptions, usual_decimal: str | None
) -> pa.Table:
    """Name and type the columns below a header. They arrive as text, or as float64 from a sheet."""
    columns = [pc.utf8_trim_whitespace(cells) if _is_text(cells) else cells for cells in columns]
    filled = [pc.not_equal(cells, "").fill_null(False) if _is_text(cells) else cells.is_valid() for cells in columns]
    keep = reduce(pc.or_, filled)
    names, kept = [], []
    for place, (name, cells) in enumerate(zip(header, columns, strict=True)):
        if name.strip() or pc.any(filled[place]).as_py():
            names.append(name.strip() or f"column_{place + 1}")
            cells = cells if pc.all(keep).as_py() else cells.filter(keep)
            kept.append(without_missing(cells, options) if _is_text(cells) else cells)
    _refuse_totals(names, kept)
    return pa.table(typed(names, kept, options.decimal, usual_decimal), names=names)


def _is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def _refuse_totals(names: Sequence[str], columns: Sequence[Cells]) -> None:
    """A closing row of totals would otherwise be fitted as one enormous observation."""
    for name, cells in zip(names, columns, strict=True):
        ends_in_total = _is_text(cells) and pc.any(pc.match_substring_regex(cells[-1:], TOTAL)).as_py()
        if ends_in_total and pc.sum(pc.match_substring_regex(cells, TOTAL)).as_py() == 1:
            raise DataError(
                "totals_row",
                FILE,
                f"The last row is marked as a total in column {quoted(name)}. "
                "Remove it, or reword that cell if the row is an observation.",
            )
