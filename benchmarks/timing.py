"""Timing calls in turns, and whole processes."""

import subprocess
import sys
import time
from statistics import median

from convspec.support.machine import default_threads

THREADS = default_threads()
#: Runs a command, and prints its seconds and peak MiB. A child starts with its parent's peak, so
#: the parent has to be this small.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def in_turns(calls, seconds=1.0, turns=7):
    """Each call's median milliseconds, over about `seconds` of its own. The pause lets the threads
    of the one before stop spinning."""
    times = {name: [] for name in calls}
    for _ in range(turns):
        for name, call in calls.items():
            time.sleep(0.08)
            call()
            deadline, runs = time.perf_counter() + seconds / turns, []
            while not runs or time.perf_counter() < deadline:
                start = time.perf_counter()
                call()
                runs.append(time.perf_counter() - start)
            times[name].append(median(runs))
    return {name: 1000 * median(each) for name, each in times.items()}


def process(*arguments, runs=5):
    """Median seconds and peak MiB of a Python process, from start to exit."""
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    results = [
        subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(runs)
    ]
    return tuple(
        map(median, zip(*(map(float, each.stdout.split()) for each in results), strict=True))
    )
