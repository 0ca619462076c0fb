"""How many cores this process may keep busy."""

import functools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


@functools.cache
def available(cpu_max: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores in the affinity mask, cut to the container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = cpu_max.read_text().split() if cpu_max.exists() else ("max", "1")
    return min(cores or 1, math.ceil(int(quota) / int(period))) if quota != "max" else cores or 1


@functools.cache
def helpers(name: str) -> ThreadPoolExecutor:
    """A thread for each core, shared by all who ask under this name."""
    return ThreadPoolExecutor(available(), name)


def side_by_side[Share, Result](
    name: str, work: Callable[[Share], Result], shares: Iterable[Share]
) -> list[Result]:
    """Do the first share on this thread, and the others on the helpers of that name."""
    first, *others = shares
    futures = [helpers(name).submit(work, share) for share in others]
    return [work(first), *(future.result() for future in futures)]
