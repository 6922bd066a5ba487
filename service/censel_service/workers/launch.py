"""Start the process that loads the kernels once and forks every worker.

This module is light, so that the loading can overlap the service's own imports.
"""

import multiprocessing
import multiprocessing.forkserver
import os

CONTEXT = multiprocessing.get_context("forkserver")


def start_forkserver() -> None:
    # Arrow's own allocator reserves gigabytes ahead, which would count against a worker's memory limit.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    CONTEXT.set_forkserver_preload(["censel_service.workers.preload"])
    multiprocessing.forkserver.ensure_running()
