"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from censel.data.columns import LARGEST_EXACT_INTEGER
from censel.data.files.cells import as_text
from censel.data.files.grid import SAMPLE_ROWS, find_header, table_from_grid
from censel.data.files.options import check_size, unreadable
from censel.data.files.source import Source, parsing
from censel.errors import DataError, listed, quoted, suggestion


def read_excel(source: Source) -> pa.Table:
    with parsing("Excel"):
        rows = _sheet_rows(source)
    header = find_header([[as_text(cell) or "" for cell in row] for row in rows[:SAMPLE_ROWS]], source.options)
    names = [as_text(cell) or "" for cell in rows[header]]
    if header + 1 == len(rows):
        raise unreadable("The sheet has no rows of data.")
    columns = [_column(cells) for cells in zip(*rows[header + 1 :], strict=True)]
    return table_from_grid(names, columns, source.options, usual_decimal=".")


def _sheet_rows(source: Source) -> list[list[Any]]:
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            check_size(source.max_bytes, size=sum(member.file_size for member in archive.infolist()))
    with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheet = _choose_sheet(workbook, source.options.sheet)
        check_size(source.max_bytes, rows=sheet.total_height, columns=sheet.total_width)
        # Errors such as #DIV/0! are kept, as text: they would otherwise pass for empty cells.
        return sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)


def _choose_sheet(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    """The named sheet, or else the only visible one that holds a table. A cover or a page of notes does not."""
    if name and name not in workbook.sheet_names:
        message = f"The workbook has no sheet {quoted(name)}. {suggestion(name, workbook.sheet_names)}"
        raise DataError("unknown_sheet", ("sheet",), message)
    visible = [
        about.name
        for about in workbook.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
    ]
    sheets = [workbook.get_sheet_by_name(each, load_merged_cells=False) for each in ([name] if name else visible)]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        message = f"Several sheets hold a table. Set 'sheet' to one of {listed(sheet.name for sheet in tables)}."
        raise DataError("ambiguous_sheet", ("sheet",), message)
    return max(tables or sheets, key=lambda sheet: sheet.height)


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Numbers as they are. Anything else is read as its text would be, since sheets often hold numbers as text."""
    if all(cell is None or (type(cell) in (int, float) and abs(cell) < LARGEST_EXACT_INTEGER) for cell in cells):
        return pa.chunked_array([pa.array(cells, pa.float64())])
    return pa.chunked_array([pa.array(map(as_text, cells), pa.string())])
