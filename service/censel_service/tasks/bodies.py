"""Read a request's JSON. pydantic checks all of it but the cells, which are decoded a column at a time."""

import json
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from censel.data.files.json_data import Document, members, opens_with, table_from_columns, table_from_records
from censel.data.table import Table, as_table
from censel.errors import LimitError
from censel_service.problems import not_found
from censel_service.storage.dataset_files import dataset_path, map_dataset
from censel_service.tasks import caches
from censel_service.validation import invalid_request

RequestT = TypeVar("RequestT", bound=BaseModel)

MAX_SPEC_BYTES = 32 * 2**20
INLINE = {"columns": (b"{", b"{}", table_from_columns), "records": (b"[", b"[]", table_from_records)}
"""For each way of sending cells: how it opens, its empty form, and its reader."""


@dataclass(frozen=True)
class Submission:
    """A request's body, with the folders that work on it may use."""

    body: bytes | Path
    content_type: str
    datasets: Path
    """The folder of the caller's own datasets."""
    scratch: Path
    """A folder for this request alone, made by whoever first needs it and removed afterwards."""

    def document(self) -> Document:
        if isinstance(self.body, bytes):
            return self.body
        with self.body.open("rb") as file:
            return msgspec.Raw(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))


@dataclass(frozen=True)
class Parsed(Generic[RequestT]):
    request: RequestT
    """The checked request, in which inline data are left empty."""
    data: dict[str, msgspec.Raw]
    """The members of its ``data``, as they were sent."""

    @property
    def dataset_id(self) -> str | None:
        return msgspec.json.decode(self.data.get("dataset_id", b"null"), type=str | None)

    def inline_table(self) -> Table | None:
        for name, (bracket, _, read) in INLINE.items():
            if opens_with(self.data.get(name, b""), bracket):
                return read(self.data[name])
        return None

    def table(self, datasets: Path) -> Table:
        if table := self.inline_table():
            return table
        try:
            path = dataset_path(datasets, self.dataset_id or "")
            # Looking the file up each time means that a deleted dataset is never served from the cache.
            return caches.tables.get(str(path), path.stat().st_size, lambda: as_table(map_dataset(path)))
        except FileNotFoundError:
            raise not_found("dataset", ("data", "dataset_id")) from None


def parse(kind: type[RequestT], document: Document) -> Parsed[RequestT]:
    fields = members(document)
    data = members(fields["data"]) if opens_with(fields.get("data", b""), b"{") else {}
    if data:
        emptied = {
            name: msgspec.Raw(empty)
            for name, (bracket, empty, _) in INLINE.items()
            if opens_with(data.get(name, b""), bracket)
        }
        fields["data"] = msgspec.Raw(msgspec.json.encode(data | emptied))
    return Parsed(validate(kind, fields), data)


def validate(kind: type[RequestT], fields: dict[str, msgspec.Raw]) -> RequestT:
    if sum(map(len, fields.values())) > MAX_SPEC_BYTES:
        raise LimitError("body_too_large", (), f"Apart from its data, a request may be {MAX_SPEC_BYTES:,} bytes.")
    text = msgspec.json.encode(fields)
    try:
        return kind.model_validate_json(text, strict=True)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False)
        raise invalid_request(errors, None if errors[0]["type"] == "json_invalid" else json.loads(text)) from None
