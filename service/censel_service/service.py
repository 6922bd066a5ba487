"""The parts of a running service, and their starting and stopping."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from censel_service.engine import Engine
from censel_service.jobs import Jobs
from censel_service.metrics import Metrics
from censel_service.settings import Settings
from censel_service.storage.folder import DataFolder
from censel_service.storage.store import Store

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self.settings = settings
        self.folder = folder
        self.engine = Engine(settings)
        self.metrics = Metrics(self.engine.pools)
        self.store = Store(folder, settings)
        self.jobs = Jobs(self.store, folder, self.engine, self.metrics, settings.concurrent_jobs)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.jobs.resume()
        tasks = [asyncio.create_task(self.engine.run()), asyncio.create_task(self._remove_expired())]
        try:
            yield
        finally:
            await self.jobs.stop()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.store.close()

    async def _remove_expired(self) -> None:
        while True:
            try:
                await self.store.remove_expired()
            except Exception:
                log.exception("Expired datasets and jobs could not be removed")
            await asyncio.sleep(max(0.1, min(60, self.settings.retention_days * 86400 / 10)))
