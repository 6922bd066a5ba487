"""What the store is given and gives back, apart from what callers see."""

from dataclasses import dataclass
from pathlib import Path

from censel_service.schemas import DatasetColumn, JobKind


@dataclass(frozen=True)
class ConvertedUpload:
    path: Path
    rows: int
    columns: tuple[DatasetColumn, ...]


@dataclass(frozen=True)
class AcceptedJob:
    kind: JobKind
    request: Path
    dataset_id: str | None
    digest: str
    """Of the body as sent, to tell a repeat from another use of the same idempotency key."""


@dataclass(frozen=True)
class PendingJob:
    id: str
    owner: str
    kind: JobKind
    request: Path
    crashes: int
    """How often the service has died while running it."""
