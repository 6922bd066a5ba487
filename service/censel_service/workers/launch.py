"""Start the process that loads the kernels once and forks every worker.

This module is light, so that the loading can overlap the service's own imports.
"""

import multiprocessing
import multiprocessing.forkserver
import os

CONTEXT = multiprocessing.get_context("forkserver")

ALLOCATOR_SETTINGS = {
    # By default glibc returns each large array to the kernel, and the next fit faults every page in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",
    # Arrow's own allocator reserves gigabytes ahead, which would count against a worker's memory limit.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def start_forkserver() -> None:
    os.environ.update(ALLOCATOR_SETTINGS)
    CONTEXT.set_forkserver_preload(["censel_service.workers.preload"])
    multiprocessing.forkserver.ensure_running()
