"""From the text of cells to numbers, booleans and missing values."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from censel.data.columns import LARGEST_EXACT_INTEGER, number_label
from censel.data.files.options import ReadOptions
from censel.errors import DataError, quoted

Cells: TypeAlias = pa.ChunkedArray

MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")
STATA_MISSING_CODES = tuple(f".{letter}" for letter in ascii_lowercase)
SPACERS = " '\u2019\u00a0\u202f"
GROUPERS = {".": f"[,{SPACERS}]", ",": f"[.{SPACERS}]"}
"""What may separate the thousands, for each decimal mark."""
MINUS = "\N{MINUS SIGN}"
NUMBER = {
    mark: rf"^[-+{MINUS}]?((\d+|[1-9]\d{{0,2}}({grouper}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, grouper in GROUPERS.items()
}
PREVIEW = 200


def as_text(cell: Any) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, CellError):
        return cell.value
    return number_label(cell) if isinstance(cell, float) else str(cell)


def is_number(text: str) -> bool:
    return any(re.match(pattern, text) for pattern in NUMBER.values())


def without_missing(cells: Cells, options: ReadOptions) -> Cells:
    """The cells, with null for each word that means a missing value."""
    words = MISSING_WORDS + STATA_MISSING_CODES if options.missing is None else options.missing.split(",")
    absent = pc.is_in(cells, value_set=pa.array(["", *(word.strip() for word in words)]))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def typed(names: Sequence[str], columns: Sequence[Cells], decimal: str | None, usual: str | None) -> list[Cells]:
    """Columns of text as numbers or booleans, where every cell is one.

    1.234 and 1,234 can each be read two ways. A column of only such values follows the
    other columns' decimal mark. Failing that it follows ``usual``, if it shows that mark.
    """
    marks = [_possible_marks(cells, decimal) for cells in columns]
    shown = {possible for possible in marks if len(possible) == 1}
    result = []
    for name, cells, possible in zip(names, columns, marks, strict=True):
        if len(possible) == 2:
            possible = _settle(name, cells, shown, usual)
        result.append(_numbers(cells, possible) if possible else _booleans(cells))
    return result


def _possible_marks(cells: Cells, decimal: str | None) -> str:
    """The decimal marks under which most of the column reads as numbers."""
    if not pa.types.is_string(cells.type):
        return ""
    present = cells.drop_null()
    marks = decimal or ".,"
    # The top of a column nearly always decides it. The rest is consulted when both marks fit there.
    for sample in (present[:PREVIEW], present):
        if len(sample) > PREVIEW and not _contains(sample, ",") and not _contains(sample, "."):
            break
        fits = {mark: pc.sum(pc.match_substring_regex(sample, NUMBER[mark])).as_py() or 0 for mark in marks}
        marks = "".join(mark for mark in marks if fits[mark] == max(fits.values()) >= len(sample) / 2)
        if len(marks) < 2:
            break
    return marks


def _settle(name: str, cells: Cells, shown: set[str], usual: str | None) -> str:
    if len(shown) == 1:
        return next(iter(shown))
    doubtful = "," if usual else ",."
    for mark in doubtful:
        if _contains(cells, mark):
            row = pc.index(pc.match_substring(cells, mark), True).as_py()
            raise DataError(
                "ambiguous_number",
                ("decimal",),
                f"In column {quoted(name)}, row {row + 1:,}, the {quoted(mark)} could mark decimals or thousands. "
                "Set 'decimal' to '.' or ','.",
            )
    return "."


def _contains(cells: Cells, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _numbers(cells: Cells, mark: str) -> Cells:
    """Floats, unless that would merge ids or a cell is not a number.

    Text that is kept has its numbers respelled, so that a fit can name the one cell that is not a number.
    """
    numbers = _cast(cells, pa.float64()) if mark == "." else None
    if numbers is None:
        plain = pc.replace_substring_regex(cells, GROUPERS[mark], "")
        plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), MINUS, "-")
        cells = pc.if_else(pc.match_substring_regex(cells, NUMBER[mark]), plain, cells)
        numbers = _cast(cells, pa.float64())
    if numbers is None:
        return cells
    if not pc.all(pc.equal(pc.floor(numbers), numbers)).as_py():
        return numbers
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
    if pc.any(pc.and_(padded, pc.ascii_is_decimal(cells))).as_py():
        return cells
    if pc.max(pc.abs(numbers)).as_py() < LARGEST_EXACT_INTEGER:
        return numbers
    integers = _cast(cells, pa.int64())
    if integers is not None:
        return integers
    return cells if pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$")).as_py() else numbers


def _booleans(cells: Cells) -> Cells:
    if not pa.types.is_string(cells.type):
        return cells
    folded = pc.ascii_lower(cells)
    if set(pc.unique(folded).drop_null()[:3].to_pylist()) <= {"true", "false"}:
        return pc.equal(folded, "true")
    return cells


def _cast(cells: Cells, kind: pa.DataType) -> Cells | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
