"""Every setting of the service. Each is also read from the variable CENSEL_<NAME>."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import BeforeValidator, ByteSize, Field, FilePath, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from censel_service.resources import default_workers, usable_memory


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Size = Annotated[ByteSize, Field(gt=0)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CENSEL_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: user_data_path("censel"))
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split)] = ()
    allow_unauthenticated: bool = False
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)] = ()

    workers: int = Field(default_factory=default_workers, ge=1, le=1024)
    worker_memory: Size | None = None
    background_niceness: int = Field(default=10, ge=0, le=19)
    deadline_seconds: float = Field(default=60, gt=0)
    shutdown_seconds: int = Field(default=20, ge=0)
    max_queue: int = Field(default=256, ge=0)
    max_body_size: Size = ByteSize(512 * 2**20)
    max_dataset_size: Size = ByteSize(2 * 2**30)

    quota: Size = ByteSize(20 * 2**30)
    retention_days: float = Field(default=30, gt=0, le=36500)
    max_pending_jobs: int = Field(default=1000, ge=1)
    concurrent_jobs: int = Field(default=4, ge=1)

    dask_scheduler: str | None = None
    dask_tls_ca: FilePath | None = None
    dask_tls_cert: FilePath | None = None
    dask_tls_key: FilePath | None = None

    @property
    def memory_per_worker(self) -> int:
        """An equal share of four fifths of the memory. There is a background worker for each foreground one."""
        return self.worker_memory or int(0.8 * usable_memory() / (2 * self.workers))

    @model_validator(mode="after")
    def _protect_the_service(self) -> Self:
        if not (is_loopback(self.host) or self.api_keys or self.allow_unauthenticated):
            raise ValueError(
                f"Listening on {self.host!r} lets other machines in. Set CENSEL_API_KEYS, "
                "or CENSEL_ALLOW_UNAUTHENTICATED=true if something else keeps them out."
            )
        return self

    @model_validator(mode="after")
    def _protect_the_cluster(self) -> Self:
        """Dask exchanges pickles, so whoever can reach or imitate the scheduler can run code."""
        address = urlsplit(self.dask_scheduler or "")
        files = (self.dask_tls_ca, self.dask_tls_cert, self.dask_tls_key)
        if self.dask_scheduler and (address.scheme not in ("tcp", "tls") or not address.port):
            raise ValueError("CENSEL_DASK_SCHEDULER must look like tls://host:8786 or tcp://127.0.0.1:8786.")
        if address.scheme == "tcp" and not is_loopback(address.hostname or ""):
            raise ValueError("A Dask scheduler off loopback needs mutual TLS, and so a tls:// address.")
        if not all(files) if address.scheme == "tls" else any(files):
            raise ValueError(
                "A tls:// scheduler, CENSEL_DASK_TLS_CA, CENSEL_DASK_TLS_CERT and CENSEL_DASK_TLS_KEY go together."
            )
        return self


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
