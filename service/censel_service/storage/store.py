"""Datasets and jobs: their rows and their files, kept in step.

A file is in place before its row is written, and one left without a row is removed at the next start.
"""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import uuid4

from censel_service.problems import Problem, not_found, refusal
from censel_service.schemas import Dataset, Job, JobStatus, Progress, Storage
from censel_service.settings import Settings
from censel_service.storage.dataset_files import dataset_path
from censel_service.storage.durable import move_durably
from censel_service.storage.folder import DataFolder
from censel_service.storage.records import AcceptedJob, ConvertedUpload, PendingJob

P = ParamSpec("P")
T = TypeVar("T")

ROW_BYTES = 4096
"""Charged for each item beside its content, so that the quota also bounds their number."""
NEEDED = "EXISTS (SELECT 1 FROM jobs WHERE finished_at IS NULL AND owner = datasets.owner AND dataset_id = datasets.id)"


def _serial(method: Callable[Concatenate["Store", P], T]) -> Callable[Concatenate["Store", P], Coroutine[Any, Any, T]]:
    """Run on the store's one thread, so that methods never interleave and the event loop never waits for the disk."""

    @wraps(method)
    async def call(store: "Store", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(store.thread.submit(partial(method, store, *args, **kwargs)))

    return call


class Store:
    def __init__(self, folder: DataFolder, settings: Settings) -> None:
        self.thread = ThreadPoolExecutor(1, "store")
        self._folder = folder
        self._db = folder.database
        self._settings = settings
        self._retention = settings.retention_days * 86400

    @_serial
    def add_dataset(self, owner: str, upload: ConvertedUpload) -> Dataset:
        identifier, now = uuid4().hex, time.time()
        columns = json.dumps([column.model_dump() for column in upload.columns])
        with self._adding(owner, upload.path, self._dataset_path(owner, identifier)) as size:
            row = (identifier, owner, now, now + self._retention, size, upload.rows, columns)
            self._db.execute("INSERT INTO datasets VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return _dataset(self._row("dataset", owner, identifier), self._storage(owner))

    @_serial
    def dataset(self, owner: str, identifier: str) -> Dataset:
        return _dataset(self._row("dataset", owner, identifier), self._storage(owner))

    @_serial
    def datasets(self, owner: str, limit: int, offset: int) -> tuple[Dataset, ...]:
        storage = self._storage(owner)
        return tuple(_dataset(row, storage) for row in self._page("dataset", owner, limit, offset))

    @_serial
    def delete_dataset(self, owner: str, identifier: str) -> None:
        self._row("dataset", owner, identifier)
        if self._db.execute(f"SELECT 1 FROM datasets WHERE id = ? AND {NEEDED}", (identifier,)).fetchone():
            raise refusal(409, "dataset_in_use", "A pending job needs this dataset. Cancel it, or wait for it to end.")
        self._remove_dataset(owner, identifier)

    @_serial
    def add_job(self, owner: str, job: AcceptedJob, key: str | None) -> tuple[Job, PendingJob | None]:
        """The job, and what is needed to run it unless the idempotency key shows that it is a repeat."""
        earlier = self._db.execute(
            "SELECT * FROM jobs WHERE owner = ? AND idempotency_key = ?", (owner, key)
        ).fetchone()
        if earlier and earlier["digest"] != job.digest:
            raise refusal(422, "idempotency_key_reused", "This Idempotency-Key was used for a different request.")
        if earlier:
            return _job(earlier, self._storage(owner)), None
        (pending,) = self._db.execute(
            "SELECT count(*) FROM jobs WHERE owner = ? AND finished_at IS NULL", (owner,)
        ).fetchone()
        if pending >= self._settings.max_pending_jobs:
            detail = f"You have {pending:,} pending jobs, which is the limit. Wait for some to end, or cancel them."
            raise refusal(429, "too_many_jobs", detail, retry_after=10)
        if job.dataset_id:
            self._row("dataset", owner, job.dataset_id)
        identifier = uuid4().hex
        with self._adding(owner, job.request, self._request_path(identifier)) as size:
            self._db.execute(
                "INSERT INTO jobs (id, owner, created_at, size_bytes, kind, status, dataset_id, idempotency_key, "
                "digest) VALUES (?, ?, ?, ?, ?, 'queued', ?, ?, ?)",
                (identifier, owner, time.time(), size, job.kind, job.dataset_id, key, job.digest),
            )
        row = self._row("job", owner, identifier)
        return _job(row, self._storage(owner)), self._pending(row)

    @_serial
    def job(self, owner: str, identifier: str) -> Job:
        return _job(self._row("job", owner, identifier), self._storage(owner))

    @_serial
    def jobs(self, owner: str, limit: int, offset: int) -> tuple[Job, ...]:
        storage = self._storage(owner)
        return tuple(_job(row, storage) for row in self._page("job", owner, limit, offset))

    @_serial
    def result(self, identifier: str) -> bytes:
        row = self._db.execute("SELECT content FROM results WHERE job_id = ?", (identifier,)).fetchone()
        if not row:
            raise not_found("job")
        return bytes(row["content"])

    @_serial
    def mark(self, identifier: str, status: JobStatus) -> None:
        """Note that a pending job is queued or running."""
        with self._db:
            self._db.execute("UPDATE jobs SET status = ? WHERE id = ? AND finished_at IS NULL", (status, identifier))

    @_serial
    def end_job(self, identifier: str, progress: Progress, outcome: bytes | Problem | None) -> None:
        """Record a pending job's result, its failure, or with None its cancellation. The first of them stands."""
        result = outcome if isinstance(outcome, bytes) else b""
        error = outcome.model_dump_json() if isinstance(outcome, Problem) else None
        status = "succeeded" if result else "failed" if error else "cancelled"
        now, size = time.time(), ROW_BYTES + len(result)
        with self._db:
            ended = self._db.execute(
                "UPDATE jobs SET status = ?, finished_at = ?, expires_at = ?, size_bytes = ?, done = ?, total = ?, "
                "error = ? WHERE id = ? AND finished_at IS NULL",
                (status, now, now + self._retention, size, progress.done, progress.total, error, identifier),
            )
            if ended.rowcount and result:
                self._db.execute("INSERT INTO results VALUES (?, ?)", (identifier, result))
        self._request_path(identifier).unlink(missing_ok=True)

    @_serial
    def delete_job(self, identifier: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM jobs WHERE id = ? AND finished_at IS NOT NULL", (identifier,))

    @_serial
    def remove_expired(self) -> None:
        now = time.time()
        expired = self._db.execute(f"SELECT owner, id FROM datasets WHERE expires_at < ? AND NOT {NEEDED}", (now,))
        for owner, identifier in expired.fetchall():
            self._remove_dataset(owner, identifier)
        with self._db:
            self._db.execute("DELETE FROM jobs WHERE expires_at < ?", (now,))

    @_serial
    def recover(self) -> list[PendingJob]:
        """Tidy up after the last run, however it ended, and return the jobs still to do, oldest first."""
        rows = self._db.execute("SELECT * FROM jobs WHERE finished_at IS NULL ORDER BY created_at").fetchall()
        wanted = {self._request_path(row["id"]) for row in rows}
        wanted |= {self._dataset_path(*row) for row in self._db.execute("SELECT owner, id FROM datasets")}
        for path in {*self._folder.requests.glob("*.json"), *self._folder.datasets.glob("*/*.arrow")} - wanted:
            path.unlink()
        with self._db:
            self._db.execute("UPDATE jobs SET status = 'queued', crashes = crashes + 1 WHERE status = 'running'")
        return [self._pending(row) for row in rows]

    def close(self) -> None:
        self.thread.shutdown()
        self._db.close()

    @contextmanager
    def _adding(self, owner: str, source: Path, target: Path) -> Iterator[int]:
        """Move a file in if the quota allows, for the block to write its row. Yields the size to record."""
        size, storage = ROW_BYTES + source.stat().st_size, self._storage(owner)
        if storage.used_bytes + size > storage.quota_bytes:
            raise refusal(
                413,
                "quota_exceeded",
                f"This needs {size:,} bytes, and you have used {storage.used_bytes:,} of {storage.quota_bytes:,}. "
                "Delete datasets or finished jobs that you no longer need.",
            )
        try:
            move_durably(source, target)
            with self._db:
                yield size
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def _remove_dataset(self, owner: str, identifier: str) -> None:
        # The file goes first: on a full disk, that makes the room to delete the row.
        self._dataset_path(owner, identifier).unlink(missing_ok=True)
        with self._db:
            self._db.execute("DELETE FROM datasets WHERE id = ?", (identifier,))

    def _row(self, kind: str, owner: str, identifier: str) -> sqlite3.Row:
        query = f"SELECT * FROM {kind}s WHERE id = ? AND owner = ?"
        row: sqlite3.Row | None = self._db.execute(query, (identifier, owner)).fetchone()
        if not row:
            raise not_found(kind)
        return row

    def _page(self, kind: str, owner: str, limit: int, offset: int) -> list[sqlite3.Row]:
        query = f"SELECT * FROM {kind}s WHERE owner = ? ORDER BY created_at DESC LIMIT ? OFFSET ?"
        return self._db.execute(query, (owner, limit, offset)).fetchall()

    def _storage(self, owner: str) -> Storage:
        used = sum(
            self._db.execute(f"SELECT total(size_bytes) FROM {table} WHERE owner = ?", (owner,)).fetchone()[0]
            for table in ("datasets", "jobs")
        )
        return Storage(used_bytes=int(used), quota_bytes=self._settings.quota)

    def _pending(self, row: sqlite3.Row) -> PendingJob:
        crashes = row["crashes"] + (row["status"] == "running")
        return PendingJob(row["id"], row["owner"], row["kind"], self._request_path(row["id"]), crashes)

    def _dataset_path(self, owner: str, identifier: str) -> Path:
        return dataset_path(self._folder.datasets / owner, identifier)

    def _request_path(self, identifier: str) -> Path:
        return self._folder.requests / f"{identifier}.json"


def _dataset(row: sqlite3.Row, storage: Storage) -> Dataset:
    fields = {**row, "storage": storage, "columns": json.loads(row["columns"])}
    return Dataset.model_validate(fields, extra="ignore")


def _job(row: sqlite3.Row, storage: Storage) -> Job:
    progress = Progress(done=row["done"], total=row["total"])
    fields = {**row, "storage": storage, "progress": progress, "error": json.loads(row["error"] or "null")}
    return Job.model_validate(fields, extra="ignore")
