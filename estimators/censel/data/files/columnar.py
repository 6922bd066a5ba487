"""Parquet and Arrow files."""

import pyarrow as pa
import pyarrow.parquet as pq

from censel.data.files.options import check_size
from censel.data.files.source import Source, parsing


def read_parquet(source: Source) -> pa.Table:
    with parsing("Parquet"), pq.ParquetFile(source.path) as file:
        check_size(source.max_bytes, rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        return _checked(source.gather(file.schema_arrow, file.iter_batches(batch_size=8192, use_threads=False)))


def read_arrow(source: Source) -> pa.Table:
    """Either form of Arrow IPC: the file, which is also Feather, or the stream."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with parsing("Arrow"), pa.OSFile(str(source.path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(file, options=options)
            return _checked(source.gather(reader.schema, map(reader.get_batch, range(reader.num_record_batches))))
    with parsing("Arrow"), pa.OSFile(str(source.path)) as file:
        reader = pa.ipc.open_stream(file, options=options)
        return _checked(source.gather(reader.schema, reader))


def _checked(table: pa.Table) -> pa.Table:
    """Arrow trusts a file's offsets unless asked to check them, and its metadata is not ours to trust."""
    table.validate(full=True)
    return pa.table(table.columns, names=table.column_names)
