"""Where work runs.

Requests start on the foreground workers. Jobs, large bodies and the steps of long plans go to as many
background workers, which run at a lower priority. So a quick fit never queues behind a long study, and
the operating system gives it a processor at once. Should slow point estimates hold every foreground
worker, new requests go round them.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from censel import kernels_cached
from censel.plan import Progress
from censel_service.settings import Settings
from censel_service.tasks.bodies import Submission
from censel_service.tasks.operations import Operation
from censel_service.tasks.plans import Answer, Handoff, finish
from censel_service.workers.pool import Pool
from censel_service.workers.spread import local_backend, persistently, spread, too_long

log = logging.getLogger(__name__)

T = TypeVar("T")

LARGE_BODY_BYTES = 16 * 2**20


class Engine:
    def __init__(self, settings: Settings) -> None:
        memory = settings.memory_per_worker
        self.foreground = Pool("foreground", settings.workers, memory, niceness=0)
        self.background = Pool("background", settings.workers, memory, settings.background_niceness)
        self.pools = (self.foreground, self.background)
        self.ready = False
        self._deadline_seconds = settings.deadline_seconds
        self._backend = local_backend(self.background)
        if settings.dask_scheduler:
            from censel_service.workers.cluster import cluster_backend  # Dask is optional.

            self._backend = cluster_backend(settings)

    async def run(self) -> None:
        """Keep the pools filled until cancelled."""
        if not kernels_cached():
            log.warning("Compiling the numerical kernels. This takes a few minutes at most, and happens only once")
        async with asyncio.TaskGroup() as tasks:
            for pool in self.pools:
                tasks.create_task(pool.keep_filled())
            for pool in self.pools:
                await pool.started()
            self.ready = True
            log.info("Ready")

    async def call(self, task: Callable[[Submission], T], submission: Submission) -> T:
        """Run one task for a client who is waiting."""
        return await self._within_deadline(self._call(task, submission))

    async def answer(self, operation: Operation, submission: Submission) -> Answer:
        """Run an operation to its end for a client who is waiting."""
        deadline = time.monotonic() + self._deadline_seconds

        async def work() -> Answer:
            return await self._complete(await self._call(operation, submission), None, deadline)

        return await self._within_deadline(work())

    async def answer_job(self, operation: Operation, submission: Submission, progress: Progress) -> Answer:
        started = await persistently(lambda: self.background.run(operation, submission))
        return await self._complete(started, progress, None)

    async def _call(self, task: Callable[[Submission], T], submission: Submission) -> T:
        large = not isinstance(submission.body, bytes) and submission.body.stat().st_size > LARGE_BODY_BYTES
        bypass = self.foreground.held_up and not self.background.held_up
        pool = self.background if large or bypass else self.foreground
        return await pool.run(task, submission, patience=self._deadline_seconds / 2)

    async def _complete(self, started: Answer | Handoff, progress: Progress | None, deadline: float | None) -> Answer:
        if isinstance(started, Answer):
            return started
        async with self._backend(started.plan) as runner:
            chunks = await spread(started, runner, progress, deadline)
        return await persistently(lambda: self.background.run(finish, started.plan, chunks))

    async def _within_deadline(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self._deadline_seconds):
                return await work
        except TimeoutError:
            raise too_long(f"This did not finish within the deadline of {self._deadline_seconds:g} seconds.") from None
