"""Threads and the memory check follow the affinity and a container's limits."""

import os

import pytest

from convspec.runtime.engine import Engine
from convspec.support import machine
from convspec.support.capacity import need_memory
from tests.support import errors_of, network

MIB = 2**20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out /proc and /sys for a machine of eight CPUs."""
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)

    def lay_out(membership, files, under="sys/fs/cgroup"):
        files = {f"{under}/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


def quota_v1(quota):
    return {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc", quota_v1(400_000), 4),
        ("2:cpu,cpuacct:/", quota_v1(-1), 8),
    ],
)
def test_a_cpu_quota(system, membership, files, threads):
    system(membership, files)
    assert machine.default_threads() == threads


def test_hardware_threads_count_as_one_core(system):
    siblings = {
        f"cpu{cpu}/topology/thread_siblings_list": f"{cpu % 4},{cpu % 4 + 4}" for cpu in range(8)
    }
    system("0::/", siblings, "sys/devices/system/cpu")
    assert machine.default_threads() == 4


@pytest.mark.parametrize(
    ("membership", "names"),
    [
        ("0::/app", ["app/memory.max", "app/memory.current", "app/memory.stat"]),
        (
            "4:memory:/docker/abc",
            ["memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"],
        ),
    ],
)
def test_a_memory_limit_with_cached_files(system, membership, names):
    values = [500 * MIB, 400 * MIB, f"anon 1\ninactive_file {150 * MIB}\nactive_file {50 * MIB}"]
    system(membership, dict(zip(names, values, strict=True)))
    need_memory(299 * MIB, "this")
    assert "300" in errors_of(need_memory, 301 * MIB, "this")[0].message


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has affinity")
def test_no_worker_leaves_the_cpus_that_were_allowed(tmp_path):
    network([4], "relu").compile(tmp_path / "m.onnx")
    allowed, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
    os.sched_setaffinity(0, {min(allowed)})
    try:
        engine = Engine(tmp_path / "m.onnx")
        assert set(os.listdir("/proc/self/task")) <= before
        assert engine.session.get_session_options().intra_op_num_threads == 1
    finally:
        os.sched_setaffinity(0, allowed)
