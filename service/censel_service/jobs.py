"""Run stored jobs, a few at a time, and tell callers how they are getting on."""

import asyncio
import logging
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field

from censel_service import logs
from censel_service.engine import Engine
from censel_service.metrics import Metrics
from censel_service.problems import Problem, ProblemError, problem_for, refusal
from censel_service.schemas import Job, Progress
from censel_service.storage.folder import DataFolder
from censel_service.storage.records import AcceptedJob, PendingJob
from censel_service.storage.store import Store
from censel_service.tasks.bodies import Submission
from censel_service.tasks.operations import KINDS

log = logging.getLogger(__name__)

MOST_CRASHES = 5
RETRY_SECONDS = 2


@dataclass
class _Active:
    job: PendingJob
    task: asyncio.Task[None] = field(init=False)
    progress: Progress = field(default_factory=lambda: Progress(done=0, total=1))

    def advance(self, done: int, total: int) -> None:
        self.progress = Progress(done=done, total=total)


class Jobs:
    def __init__(self, store: Store, folder: DataFolder, engine: Engine, metrics: Metrics, concurrency: int) -> None:
        self._store = store
        self._folder = folder
        self._engine = engine
        self._metrics = metrics
        self._turn = asyncio.Semaphore(concurrency)
        self._active: dict[str, _Active] = {}
        self._stopped = False
        metrics.pending_jobs.set_function(lambda: len(self._active))

    async def resume(self) -> None:
        for job in await self._store.recover():
            self._launch(job)

    async def stop(self) -> None:
        """Put every pending job back in the queue, for the next start. This also ends long polls."""
        self._stopped = True
        interrupted = list(self._active.values())
        for active in interrupted:
            active.task.cancel()
        await asyncio.gather(*(active.task for active in interrupted), return_exceptions=True)
        for active in interrupted:
            with suppress(sqlite3.Error):
                await self._store.mark(active.job.id, "queued")

    async def add(self, owner: str, accepted: AcceptedJob, idempotency_key: str | None) -> Job:
        job, pending = await self._store.add_job(owner, accepted, idempotency_key)
        if pending and not self._stopped:
            self._launch(pending)
        return self._with_progress(job)

    async def get(self, owner: str, identifier: str, wait: float = 0) -> Job:
        """A job, once it has finished or ``wait`` seconds have passed."""
        active = self._active.get(identifier)
        if wait and active and active.job.owner == owner:
            await asyncio.wait([active.task], timeout=wait)
        return self._with_progress(await self._store.job(owner, identifier))

    async def page(self, owner: str, limit: int, offset: int) -> tuple[Job, ...]:
        return tuple(map(self._with_progress, await self._store.jobs(owner, limit, offset)))

    async def result(self, owner: str, identifier: str, wait: float) -> bytes:
        job = await self.get(owner, identifier, wait)
        if job.status == "cancelled":
            raise refusal(409, "job_cancelled", "This job was cancelled, so it has no result.")
        if not job.finished_at:
            raise refusal(409, "job_pending", f"This job is still {job.status}. Add ?wait=60 to wait.", retry_after=1)
        if job.error:
            raise ProblemError(job.error)
        return await self._store.result(identifier)

    async def delete(self, owner: str, identifier: str) -> Job:
        """Cancel a pending job, or remove a finished one."""
        job = await self.get(owner, identifier)
        if job.finished_at:
            await self._store.delete_job(identifier)
            return job
        if active := self._active.get(identifier):
            active.task.cancel()
        # Asked of the store before the task's end can wake a long poll, which will therefore see it.
        await self._store.end_job(identifier, job.progress, None)
        if active:
            await asyncio.wait([active.task])
        self._ended(identifier, "cancelled")
        return await self._store.job(owner, identifier)

    def _with_progress(self, job: Job) -> Job:
        active = self._active.get(job.id)
        return job.model_copy(update={"progress": active.progress}) if active and not job.finished_at else job

    def _launch(self, job: PendingJob) -> None:
        active = self._active[job.id] = _Active(job)
        active.task = asyncio.create_task(self._run(active))
        active.task.add_done_callback(lambda _: self._active.pop(job.id))

    async def _run(self, active: _Active) -> None:
        logs.request_id.set(active.job.id)
        async with self._turn:
            outcome = await self._attempt(active)
            while isinstance(outcome, Problem) and outcome.code == "cluster_unavailable":
                log.warning("A job is waiting for the Dask cluster", extra={"fields": {"reason": outcome.detail}})
                await asyncio.sleep(outcome.retry_after or RETRY_SECONDS)
                outcome = await self._attempt(active)
            # A result is held for as long as a full disk refuses it.
            while True:
                try:
                    await self._store.end_job(active.job.id, active.progress, outcome)
                    break
                except (sqlite3.Error, OSError) as error:
                    log.error(
                        "A job's outcome cannot be stored yet", extra={"fields": {"code": problem_for(error).code}}
                    )
                    await asyncio.sleep(RETRY_SECONDS)
        self._ended(active.job.id, "failed" if isinstance(outcome, Problem) else "succeeded")

    async def _attempt(self, active: _Active) -> bytes | Problem:
        job = active.job
        if job.crashes >= MOST_CRASHES:
            detail = f"The service died {job.crashes} times while running this job. It may need too much memory."
            return refusal(422, "keeps_killing_workers", detail).problem
        try:
            await self._store.mark(job.id, "running")
            async with self._folder.scratch() as scratch:
                submission = Submission(job.request, "application/json", self._folder.datasets / job.owner, scratch)
                answer = await self._engine.answer_job(KINDS[job.kind], submission, active.advance)
        except Exception as error:
            return problem_for(error)
        active.advance(answer.replications or 1, answer.replications or 1)
        return answer.content

    def _ended(self, identifier: str, status: str) -> None:
        self._metrics.jobs.labels(status).inc()
        log.info("Job ended", extra={"fields": {"job_id": identifier, "status": status}})
