"""The processors and memory that this process may use, under its affinity and its container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")


def default_threads() -> int:
    """One thread for each core that may be used. Threads past a quota would only be throttled."""
    cores, quota = _cores(), cpu_quota()
    return cores if quota is None else min(cores, quota)


def cpu_quota() -> int | None:
    """The whole CPUs that the container is allowed, at least 1, if it has a limit."""
    quotas = []
    for group in _control_groups("cpu"):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():
                quotas.append(max(int(quota) // int(period), 1))
    return min(quotas, default=None)


def available_memory() -> int:
    """The bytes that can still be allocated, on the machine and within the container's limit."""
    import psutil

    available = [int(psutil.virtual_memory().available)]
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        used = _words(group / "memory.current") or _words(group / "memory.usage_in_bytes")
        if limit and used and limit[0].isdigit():
            available.append(max(int(limit[0]) - int(used[0]) + _cached_files(group), 0))
    return min(available)


def _cached_files(group: Path) -> int:
    """Cached files count as used, but are dropped when the memory is wanted."""
    words = _words(group / "memory.stat")
    counts = dict(zip(words[::2], words[1::2], strict=False))
    return sum(
        int(counts.get(f"total_{name}", counts.get(name, 0)))
        for name in ("active_file", "inactive_file")
    )


def _cores() -> int:
    """The two hardware threads of a core share its arithmetic, and count as one."""
    if not hasattr(os, "sched_getaffinity"):
        import psutil

        return psutil.cpu_count(logical=False) or 1
    folder = _ROOT / "sys/devices/system/cpu"
    return len(
        {
            tuple(_words(folder / f"cpu{cpu}/topology/thread_siblings_list")) or cpu
            for cpu in os.sched_getaffinity(0)
        }
    )


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's groups, of cgroup v1 or v2, and their parents: any of them may set a limit.
    A container that shows only its own group has it at the top."""
    for line in _words(_ROOT / "proc/self/cgroup"):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            top = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (top / each for each in (group, *group.parents))


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).split()
    return []
