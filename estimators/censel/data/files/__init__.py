"""Data files as people save them, read into Arrow tables."""

from collections.abc import Callable
from pathlib import Path, PurePath

import pyarrow as pa

from censel.data.files.columnar import read_arrow, read_parquet
from censel.data.files.delimited import read_delimited
from censel.data.files.excel import read_excel
from censel.data.files.json_data import read_json
from censel.data.files.options import FILE, Format, ReadOptions, check_size, unreadable
from censel.data.files.source import Source, parsing
from censel.data.files.stata import read_stata
from censel.data.files.storable import storable
from censel.data.table import as_table
from censel.errors import DataError, SpecError, quoted

__all__ = ["ReadOptions", "read_file"]

SUFFIXES: dict[Format, tuple[str, ...]] = {
    "csv": (".csv", ".tsv", ".tab", ".txt", ""),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "stata": (".dta",),
    "json": (".json",),
}
READERS: dict[Format, tuple[Callable[[Source], pa.Table], set[str]]] = {
    "csv": (read_delimited, {"gzip", "encoding", "delimiter", "decimal", "header_row", "missing"}),
    "excel": (read_excel, {"decimal", "header_row", "missing", "sheet"}),
    "parquet": (read_parquet, set()),
    "arrow": (read_arrow, set()),
    "stata": (read_stata, {"encoding"}),
    "json": (read_json, {"gzip", "encoding"}),
}
"""Each format's reader, with the options that it honours."""


def read_file(
    path: str | Path, options: ReadOptions | None = None, *, name: str | None = None, max_bytes: int = 2**33
) -> pa.Table:
    """Read a CSV, TSV, Excel, Parquet, Arrow, Stata or JSON file.

    ``name`` is the file's original name, where ``path`` is a temporary copy.
    ``max_bytes`` limits what the file may expand to. Each numeric column comes
    back as one chunk of float64, with NaN for missing, so a fit need not copy it.
    """
    name = (name or Path(path).name).lower()
    options = options or ReadOptions()
    source = Source(Path(path), options, name.endswith(".gz"), max_bytes)
    kind = options.format or _format_of(name.removesuffix(".gz"))
    read, honoured = READERS[kind]
    given = options.model_dump(exclude_none=True, exclude={"format"}).keys() | ({"gzip"} if source.gzipped else set())
    for option in sorted(given - honoured):
        field = FILE if option == "gzip" else (option,)
        raise SpecError("unsupported_option", field, f"{quoted(option)} does not apply to {kind} files.")
    source.path.stat()  # A file that is not there is not a damaged one.
    table = read(source)
    check_size(max_bytes, rows=table.num_rows, columns=table.num_columns, size=table.nbytes)
    if not table.num_rows or not table.num_columns:
        raise unreadable("The file has no rows of data.")
    as_table(table)  # Refuses repeated names.
    with parsing(kind):
        return storable(table)


def _format_of(name: str) -> Format:
    suffix = PurePath(name).suffix
    for kind, suffixes in SUFFIXES.items():
        if suffix in suffixes:
            return kind
    raise DataError(
        "unknown_format",
        FILE,
        f"Files ending in {quoted(suffix)} cannot be read. Save it as one of {', '.join(SUFFIXES)}, "
        "or set 'format' if it already is.",
    )
