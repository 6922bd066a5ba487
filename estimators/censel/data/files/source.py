"""A file to be read, and what its readers share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from censel.data.files.options import FILE, ReadOptions, check_size, unreadable
from censel.errors import CenselError, DataError, SpecError, quoted


@dataclass(frozen=True)
class Source:
    path: Path
    options: ReadOptions
    gzipped: bool
    max_bytes: int

    def text(self) -> str:
        """The whole file as text, without a byte-order mark."""
        content = self._content()
        encoding = self.options.encoding or "utf-8"
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise DataError(
                "wrong_encoding",
                FILE,
                f"Line {line:,} is not {quoted(encoding)} text. Save the file as UTF-8, "
                "or set 'encoding', for example to cp1252 or utf-16.",
            ) from None
        except (LookupError, ValueError):
            raise SpecError("unknown_encoding", ("encoding",), f"{quoted(encoding)} is not a text encoding.") from None

    def gather(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
        """A table from batches, refused as soon as it outgrows a limit."""
        kept, rows, size = [], 0, 0
        for batch in batches:
            rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
            check_size(self.max_bytes, rows=rows, columns=len(schema), size=size)
            kept.append(batch)
        return pa.Table.from_batches(kept, schema)

    def _content(self) -> bytes:
        size = self.path.stat().st_size
        if not self.gzipped:
            check_size(self.max_bytes, size=size)
            return self.path.read_bytes()
        with parsing("gzip"):
            # Measure first, so that a file past the limit is refused without being held in memory.
            with pa.input_stream(self.path, compression="gzip") as stream:
                size = 0
                while block := stream.read(2**20):
                    size += len(block)
                    check_size(self.max_bytes, size=size)
            with pa.input_stream(self.path, compression="gzip") as stream:
                content: bytes = stream.read(size)
        return content


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on damaged input into one error. Its own words may quote the data."""
    try:
        yield
    except (CenselError, MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in a Rust parser is not an Exception.
        raise unreadable(
            f"This is not a readable {kind} file. It may be damaged, cut short, encrypted or in another format."
        ) from error
