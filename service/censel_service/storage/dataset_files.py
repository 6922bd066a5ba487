"""A dataset on disk: one uncompressed Arrow batch, which workers map rather than read."""

import re
from pathlib import Path

import pyarrow as pa

from censel_service.problems import refusal
from censel_service.storage.durable import written_durably

FORMAT = {b"censel_dataset_format": b"1"}


def dataset_path(folder: Path, dataset_id: str) -> Path:
    if not re.fullmatch("[0-9a-f]{32}", dataset_id):
        raise FileNotFoundError
    return folder / f"{dataset_id}.arrow"


def write_dataset(table: pa.Table, path: Path) -> None:
    table = table.replace_schema_metadata(FORMAT)
    with written_durably(path) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def map_dataset(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    if table.schema.metadata != FORMAT:
        detail = "This dataset was stored by another version of the service. Upload it again."
        raise refusal(422, "dataset_format", detail, ("data", "dataset_id"))
    return table
