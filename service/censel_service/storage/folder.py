"""The layout of the data folder, and its database."""

import asyncio
import shutil
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

# Exclusive locking does without the shared-memory file, which a full disk can turn into a crash.
PRAGMAS = ("locking_mode=EXCLUSIVE", "auto_vacuum=FULL", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON")
MIGRATIONS = (
    """
    CREATE TABLE datasets (
        id TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        created_at REAL NOT NULL,
        expires_at REAL NOT NULL,
        size_bytes INTEGER NOT NULL,
        rows INTEGER NOT NULL,
        columns TEXT NOT NULL
    );
    CREATE INDEX datasets_by_owner ON datasets (owner, created_at, size_bytes);
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        created_at REAL NOT NULL,
        finished_at REAL,
        expires_at REAL,
        size_bytes INTEGER NOT NULL,
        kind TEXT NOT NULL,
        status TEXT NOT NULL,
        done INTEGER NOT NULL DEFAULT 0,
        total INTEGER NOT NULL DEFAULT 1,
        crashes INTEGER NOT NULL DEFAULT 0,
        dataset_id TEXT,
        idempotency_key TEXT,
        digest TEXT NOT NULL,
        error TEXT,
        UNIQUE (owner, idempotency_key)
    );
    CREATE INDEX jobs_by_owner ON jobs (owner, created_at, size_bytes);
    CREATE INDEX pending_jobs ON jobs (owner, dataset_id) WHERE finished_at IS NULL;
    CREATE TABLE results (
        job_id TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
        content BLOB NOT NULL
    );
    """,
)
"""Script n takes the schema from version n to n + 1. Add to these, and never edit one that has been released."""


class FolderError(Exception):
    """The data folder cannot be used."""


class DataFolder:
    """A folder that this process alone may use, for as long as it lives."""

    def __init__(self, root: Path) -> None:
        root = root.expanduser().resolve()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(root / "censel.lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise FolderError(f"Another service is using {root}. Stop it, or choose another --data-dir.") from None
        self.database = _open_database(root / "censel.sqlite")
        # These are cleared of strays, so their names must not be ones that the folder's owner might be using.
        self.datasets = root / "censel-datasets"
        self.requests = root / "censel-jobs"
        self._scratch = root / "censel-scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self.datasets, self.requests, self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """The name of a folder that is removed afterwards. Most requests never need to make it."""
        path = self._scratch / uuid4().hex
        try:
            yield path
        finally:
            if path.exists():
                await asyncio.shield(asyncio.to_thread(shutil.rmtree, path, ignore_errors=True))


def _open_database(path: Path) -> sqlite3.Connection:
    path.touch(mode=0o600)
    database = sqlite3.connect(path, check_same_thread=False)
    database.row_factory = sqlite3.Row
    try:
        for pragma in PRAGMAS:
            database.execute(f"PRAGMA {pragma}")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise FolderError(
                f"{path} was written by a newer version of Censel. Upgrade, or choose another --data-dir."
            )
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            database.executescript(f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;")
    except sqlite3.Error as error:
        raise FolderError(f"{path} cannot be opened: {error}.") from error
    return database
