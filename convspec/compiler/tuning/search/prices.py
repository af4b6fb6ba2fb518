"""What each form costs on this machine: as measured where it has run, and estimated elsewhere."""

from collections.abc import Hashable, Iterable
from math import inf, prod
from operator import mul
from statistics import median
from typing import TypeVar

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.model import assemble, tensor_info
from convspec.compiler.tuning.channels_last.rows import Rows
from convspec.compiler.tuning.conversion import work_to_convert
from convspec.compiler.tuning.form import PORTABLE, Form, Layout
from convspec.compiler.tuning.lowering import Activity, Computing, Converting
from convspec.compiler.tuning.search.planner import Plan
from convspec.compiler.tuning.work import Work
from convspec.graph import Node
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import run_times

_Key = TypeVar("_Key")
#: First guesses in seconds, which each round of measurement corrects.
_PER_VALUE, _PER_NODE, _PER_WEIGHT = 0.09e-9, 2e-6, 0.04e-9
#: How firmly the fit holds to each first guess, where one measurement counts 1.
_FIRMNESS = np.array([1, 0.1, 0.1, 0.1])
#: No rate is fitted to less than this share of its first guess.
_LEAST_FACTOR = 0.3
_BYTES_PER_NODE = 300


class PriceList:
    """Prices are in seconds. The search steers the planner through the three public fields."""

    def __init__(self, workloads: list[Node], batch: int, seconds_per_mac: float) -> None:
        #: Forms with more points round too much, and are barred.
        self.most_points = inf
        #: Added for each byte that a form puts in the file.
        self.byte_tax = 0.0
        #: Scales the estimate of a form that has never run: below 1 it gets tried.
        self.untried_factor = 1.0
        self._workloads = workloads
        self._weight_bytes = [4 * sum(p.size for p in node.op.parameters) for node in workloads]
        self._guesses = Work(batch * seconds_per_mac, batch * _PER_VALUE, _PER_NODE, _PER_WEIGHT)
        #: Seconds for each unit of work, off rows and on rows.
        self._rates = {False: self._guesses, True: self._guesses}
        self._measured: dict[Activity, float] = {}
        self._convolutions: dict[Computing, Work] = {}
        #: Measured over estimated time, for groups of like convolutions.
        self._corrections: dict[Hashable, float] = {}
        self._conversions: dict[Converting, Work] = {}

    def learn(self, plan: Plan, times: Iterable[tuple[Activity, float]]) -> None:
        """Takes each activity's time in one run of a plan."""
        for activity, seconds in _medians(times).items():
            self._measured[activity] = (seconds + self._measured.get(activity, seconds)) / 2
        for slot, form in plan:
            activity = Computing.of(slot.workload, form)
            if form.work.values and form.work.macs and self._measured[activity]:
                self._convolutions[activity] = form.work
        self._rates = {on_rows: self._fitted(on_rows) for on_rows in self._rates}
        self._corrections = _medians(
            (group, self._measured[activity] / self._estimate(work, activity.reads))
            for activity, work in self._convolutions.items()
            for group in _groups_of(activity)
        )

    def form(self, workload: int, form: Form) -> float:
        if form.points > self.most_points:
            return inf
        activity = Computing.of(workload, form)
        seconds = self._measured.get(activity)
        if seconds is None and form.adds_work:
            node = self._workloads[workload]
            guess = self.untried_factor * self._estimate(Work(node.macs, node.size))
            portable = self._measured.get(Computing.of(workload, PORTABLE), guess)
            # A node that took no time was fused into another, and its pieces will be too.
            seconds = portable + self._estimate(form.work) if portable else 0
        elif seconds is None:
            same_method, same_family = _groups_of(activity)
            untried = self.untried_factor * self._corrections.get(same_family, 1)
            correction = self._corrections.get(same_method, untried)
            seconds = correction * self._estimate(form.work, form.reads)
        size = _BYTES_PER_NODE * form.work.nodes + form.stored + self._weight_bytes[workload]
        return seconds + self.byte_tax * size

    def conversion(self, shape: tuple[int, ...], source: Layout, target: Layout) -> float:
        activity = Converting(shape, source, target)
        if activity not in self._conversions:
            self._conversions[activity] = work_to_convert(shape, source, target)
        work = self._conversions[activity]
        if (seconds := self._measured.get(activity)) is None:
            seconds = self._estimate(work, source, target)
        return seconds + self.byte_tax * _BYTES_PER_NODE * work.nodes

    def _estimate(self, work: Work, *layouts: Layout) -> float:
        return float(sum(map(mul, work, self._rates[_on_rows(*layouts)])))

    def _fitted(self, on_rows: bool) -> Work:
        """Least squares on one family's convolutions. An error counts against the square root of
        the time, so that neither the longest nor the shortest decides."""
        own = [activity for activity in self._convolutions if _on_rows(activity.reads) == on_rows]
        if not own:
            return self._guesses
        times = np.array([self._measured[activity] for activity in own])
        parts = np.array([self._convolutions[activity] for activity in own]) * self._guesses
        scales = np.sqrt(times * times.mean())
        known = np.vstack([np.diag(_FIRMNESS), parts / scales[:, None]])
        factors = np.linalg.lstsq(known, [*_FIRMNESS, *times / scales], rcond=None)[0]
        return Work(*(np.maximum(factors, _LEAST_FACTOR) * self._guesses).tolist())


def _on_rows(*layouts: Layout) -> bool:
    return any(isinstance(each, Rows) for each in layouts)


def _groups_of(activity: Computing) -> tuple[Hashable, Hashable]:
    """Its workload by the same method from any phases or rows, and in its whole family."""
    family = activity.workload, _on_rows(activity.reads)
    return (family, activity.method), family


def _medians(samples: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    grouped: dict[_Key, list[float]] = {}
    for key, value in samples:
        grouped.setdefault(key, []).append(value)
    return {key: median(values) for key, values in grouped.items()}


def seconds_per_mac(threads: int | None) -> float:
    """At the best that onnxruntime does here: a mid-sized convolution in its blocked layout.
    It runs for longer than another session's idle threads spin."""
    emit, shape = Emitter(), (1, 256, 24, 24)
    kernel = (256, 256, 3, 3)
    result = emit("Conv", "x", np.full(kernel, 1e-3, np.float32), pads=[1, 1, 1, 1])
    model = assemble(emit, [tensor_info("x", shape)], [tensor_info(result, shape)], {})
    times = run_times(engine_for(model, threads=threads), {"x": np.ones(shape, np.float32)}, 0.15)
    return min(times) / (prod(kernel) * prod(shape[2:]))
