"""The number of CPU cores that this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_UNLIMITED_QUOTAS = ("max", "-1")  # in cgroup v2 and v1


def list_allowed_cores() -> list[int]:
    """Return the ids of the cores in the affinity mask of this process."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _read_cgroup_quotas() -> Iterator[float]:
    """Yield each CPU quota, in cores, of this process's cgroup and of its ancestors."""
    if not _CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount_point = _CGROUP_ROOT
            file_names = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount_point = _CGROUP_ROOT / "cpu"
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group_path = PurePosixPath(group.lstrip("/"))
        for ancestor in [group_path, *group_path.parents]:
            paths = [mount_point / ancestor / file_name for file_name in file_names]
            if all(map(os.path.exists, paths)):
                quota, period = " ".join(path.read_text() for path in paths).split()
                if quota not in _UNLIMITED_QUOTAS:
                    yield int(quota) / int(period)


def count_usable_cores() -> int:
    """Return the number of cores that the affinity mask and the cgroup quotas allow."""
    quota_core_counts = [math.ceil(quota) for quota in _read_cgroup_quotas()]
    return min([len(list_allowed_cores()), *quota_core_counts])
