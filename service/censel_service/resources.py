"""The processors and memory that this process may use, which in a container are not the machine's, and how."""

import ctypes
import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMORY_PER_WORKER_PAIR = 2**31
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""Workers are the parallelism, and threaded BLAS would make a result's last digits depend on the machine's size."""


def usable_cpus(root: Path = Path("/")) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    return cpus


def usable_memory(root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(limits)


def default_workers(root: Path = Path("/")) -> int:
    return max(1, min(usable_cpus(root), usable_memory(root) // MEMORY_PER_WORKER_PAIR))


def keep_freed_memory() -> None:
    """Stop glibc from handing each large array back to the kernel, for the next fit to fault in page by page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 128 * 2**20)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors, under either version of the interface."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The limits in those files that exist. No limit is written as "max" or -1."""
    return [int(word) for file in files if file.exists() for word in file.read_text().split() if word.isdigit()]
