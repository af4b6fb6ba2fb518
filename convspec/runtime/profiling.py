"""Timing whole runs, and sharing a run's time out among the nodes that we emitted."""

import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from convspec.runtime.engine import Engine
from convspec.support.arrays import Array

_Cause = TypeVar("_Cause", bound=Hashable)
_FUSED = ("Relu", "Clip", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid")
_PROFILED_RUNS = 3
_LEAST_RUNS = 3
#: An idle session's threads spin for a while, and would slow the next session down.
_SPIN_SECONDS = 0.06


def run_times(
    engine: Engine, feeds: Mapping[str, Array], seconds: float, least: int = _LEAST_RUNS
) -> list[float]:
    """The time of each run, over about that many seconds."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        engine(feeds)
        times.append(time.perf_counter() - start)
    return times


def timings(engines: Sequence[Engine], feeds: Mapping[str, Array], seconds: float) -> list[float]:
    """Each engine's lower quartile. Several take turns, so that a busy spell slows them alike."""
    turns = 3 if len(engines) > 1 else 1
    times: list[list[float]] = [[] for _ in engines]
    for _ in range(turns):
        for engine, own in zip(engines, times, strict=True):
            time.sleep(_SPIN_SECONDS)
            own += run_times(engine, feeds, seconds / turns / len(engines), _LEAST_RUNS // turns)
    return [sorted(own)[len(own) // 4] for own in times]


@contextmanager
def profile_path() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "profile")


def time_by_cause(
    engine: Engine, feeds: Mapping[str, Array], nodes: Sequence[Any], causes: Sequence[_Cause]
) -> tuple[dict[_Cause, float], Counter[_Cause]]:
    """Seconds, and the number of kernels run, for each cause; there is one for each node. The
    engine was opened with a profile, and has run once."""
    run_times(engine, feeds, 0, _PROFILED_RUNS)
    by_kernel = defaultdict(list)
    for event in json.loads(Path(engine.session.end_profiling()).read_bytes(), strict=False):
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            by_kernel[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1e6)
    known = _causes_by_name(nodes, causes)
    seconds: dict[_Cause, float] = defaultdict(float)
    kernels: Counter[_Cause] = Counter()
    cause = causes[0]
    for name, times in by_kernel.items():
        # onnxruntime names its own nodes by adding to one of our names. A change of layout has
        # none of ours, and counts with the kernel before it.
        name = name.removeprefix("fused ")
        prefixes = (name[:end] for end in range(len(name), 0, -1) if name[end : end + 1] in "_/ ")
        cause = next((known[each] for each in prefixes if each in known), cause)
        seconds[cause] += min(times)
        kernels[cause] += 1
    return dict(seconds), kernels


def _causes_by_name(nodes: Sequence[Any], causes: Sequence[_Cause]) -> dict[str, _Cause]:
    """A convolution may be named after the activation that was fused into it."""
    known: dict[str, _Cause] = {}
    convolved: dict[str, _Cause] = {}
    for node, cause in zip(nodes, causes, strict=True):
        if node.op_type in _FUSED:
            cause = convolved.get(node.input[0], cause)
        known |= dict.fromkeys([node.name, *node.output], cause)
        if node.op_type == "Conv":
            convolved[node.output[0]] = cause
    return known
