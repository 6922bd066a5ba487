"""Take in a request that needs a worker. Its body is never parsed here: that would stall every other request."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from censel_service.problems import ProblemError, refusal
from censel_service.service import Service
from censel_service.tasks.bodies import Submission
from censel_service.workers.pool import busy

T = TypeVar("T")

JSON = "application/json"
FORM = "multipart/form-data"
MEMORY_BYTES = 2**20
"""A body larger than this goes to a file, this much at a time."""
STALL_SECONDS = 60
"""The time allowed for each such part of a body to arrive."""
BODIES_ON_DISK = 4
"""Bodies in progress may together take this many times the largest allowed."""


class Intake:
    """Admits a bounded number of requests, and refuses the rest before reading them."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._places = service.settings.workers + service.settings.max_queue
        self._max_body = service.settings.max_body_size
        self._admitted = 0
        self._spooled: dict[Path, int] = {}
        service.metrics.admitted.set_function(lambda: self._admitted)

    @asynccontextmanager
    async def submission(self, request: Request, media_type: str = JSON) -> AsyncIterator[Submission]:
        content_type = request.headers.get("content-type", "")
        if content_type.partition(";")[0].strip().lower() != media_type:
            raise refusal(415, "unsupported_media_type", f"Send the header 'Content-Type: {media_type}'.")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise refusal(415, "unsupported_media_type", "Send the body uncompressed, or upload a gzipped dataset.")
        if request.scope["query_string"]:
            raise refusal(422, "invalid_request", "This operation takes its options in the body, not in the URL.")
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise self._too_large()
        if self._admitted >= self._places:
            raise busy()
        folder = self._service.folder
        async with folder.scratch() as scratch:
            self._admitted += 1
            try:
                body = await self._receive(request, scratch / "body")
                yield Submission(body, content_type, folder.datasets / request.scope["owner"], scratch)
            finally:
                self._admitted -= 1
                self._spooled.pop(scratch / "body", None)

    async def _receive(self, request: Request, spool: Path) -> bytes | Path:
        held: list[bytes] = []
        size = written = 0
        try:
            async with asyncio.timeout(STALL_SECONDS) as stall:
                async for block in request.stream():
                    held.append(block)
                    size += len(block)
                    if size > self._max_body:
                        raise self._too_large()
                    if size - written > MEMORY_BYTES or (written and not block):
                        written = self._spooled[spool] = size
                        if sum(self._spooled.values()) > BODIES_ON_DISK * self._max_body:
                            raise busy()
                        await asyncio.to_thread(_append, spool, held)
                        held = []
                        stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
        except TimeoutError:
            raise refusal(408, "body_too_slow", "The body stopped arriving. Send it again.") from None
        return spool if written else b"".join(held)

    def _too_large(self) -> ProblemError:
        detail = f"A body may be {self._max_body:,} bytes. Upload the data as a dataset, in Parquet or gzipped CSV."
        return refusal(413, "body_too_large", detail)


def _append(path: Path, blocks: list[bytes]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.writelines(blocks)


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Do some work, but abandon it, and so free its workers, if the client goes away."""
    try:
        async with asyncio.timeout(None) as abandon:

            async def watch() -> None:
                await request.receive()  # With the body read, only a disconnect can arrive.
                abandon.reschedule(0)

            watcher = asyncio.create_task(watch())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ClientDisconnect from None
