"""How many cores this process may use."""

from __future__ import annotations

import functools
import math
import os
from contextlib import suppress
from pathlib import Path


def available_cores() -> int:
    """The least of its cores, its CPU quota, and `OMP_NUM_THREADS`, by which joblib, Dask and
    batch schedulers give a worker its share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(min(cores or 1, cpu_quota(), (share.isdecimal() and int(share)) or math.inf))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """In whole cores, the tightest on this process's cgroup and those above it."""
    quota = math.inf
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in group, *group.parents:
                    quota = min(quota, _quota_in(root / "sys/fs/cgroup" / controllers / folder))
    return quota


def _quota_in(folder: Path) -> float:
    """Versions 2 and 1 of cgroups write no quota as "max" and as -1."""
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):
            time, period = (int(word) for n in names for word in (folder / n).read_text().split())
            if time > 0:
                return math.ceil(time / period)
    return math.inf
