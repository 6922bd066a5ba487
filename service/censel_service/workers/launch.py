"""Start the process that loads the kernels once and forks every worker.

This module is light, so that the loading can overlap the service's own imports.
"""

import multiprocessing
import multiprocessing.forkserver
import os

CONTEXT = multiprocessing.get_context("forkserver")

WORKER_ENVIRONMENT = {
    # The workers are the parallelism.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # By default glibc returns each large array to the kernel, and the next fit faults every page in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",
    # Arrow's own allocator reserves gigabytes ahead, which would count against a worker's memory limit.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def start_forkserver() -> None:
    os.environ.update(WORKER_ENVIRONMENT)
    CONTEXT.set_forkserver_preload(["censel_service.workers.preload"])
    multiprocessing.forkserver.ensure_running()
