"""What each form costs on this machine: as measured where it has run, and estimated elsewhere."""

from collections.abc import Iterable
from math import inf, prod
from operator import mul
from statistics import median
from typing import TypeVar

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.model import assemble, tensor_info
from convspec.compiler.tuning.conversion import work_to_convert
from convspec.compiler.tuning.form import PORTABLE, Form, Layout, Work, unsliced
from convspec.compiler.tuning.lowering import Converted, Lowered
from convspec.compiler.tuning.phases.passing import POINTWISE
from convspec.compiler.tuning.planner import Plan, Planner
from convspec.compiler.tuning.rows.layout import Rows
from convspec.compiler.tuning.slicing import SUFFIX
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import run_times

_Key = TypeVar("_Key")
#: First guesses in seconds, which each round of measurement corrects.
_PER_VALUE, _PER_NODE, _PER_WEIGHT = 0.09e-9, 2e-6, 0.04e-9
#: How firmly the fit holds to each first guess, where one measurement counts 1.
_FIRMNESS = np.array([1, 0.1, 0.1, 0.1])
_LEAST_FACTOR = 0.3
_BYTES_PER_NODE = 300


class PriceList:
    """`per_mac` is in seconds. `most_points` bars the forms that round too much. `node_tax` is
    added for each node, to keep a model's file small. `hope` scales the estimate of a form that
    has never run: below 1 it gets measured, and above 1 it is avoided."""

    def __init__(self, planner: Planner, batch: int, per_mac: float) -> None:
        self.planner = planner
        self.most_points = inf
        self.node_tax = 0.0
        self.hope = 1.0
        self._guesses = Work(batch * per_mac, batch * _PER_VALUE, _PER_NODE, _PER_WEIGHT)
        #: Seconds for each unit of work, on phases and on rows.
        self._rates = {False: self._guesses, True: self._guesses}
        self._measured: dict[Lowered | Converted, float] = {}
        self._products: dict[Lowered, Work] = {}
        #: Measured against estimated time, for a kind of step in one form, and in a whole family.
        self._surprise: dict[tuple[int, str | bool], float] = {}
        self._conversions: dict[Converted, Work] = {}

    def learn(self, plan: Plan, times: Iterable[tuple[Lowered | Converted, float]]) -> None:
        """Takes each action's time in one run of a plan. The first plan is the portable one."""
        for action, seconds in _medians(times).items():
            self._measured[action] = (seconds + self._measured.get(action, seconds)) / 2
        for place, form in plan:
            action = Lowered.of(place.kind, form)
            if form.work.values and form.work.macs and self._measured[action]:
                self._products[action] = form.work
        self._rates = {on_rows: self._fitted(on_rows) for on_rows in self._rates}
        self._surprise = _medians(
            ((action.kind, key), self._measured[action] / self._estimate(work, action.reads))
            for action, work in self._products.items()
            for key in (action.name, _on_rows(action.reads))
        )

    def form(self, kind: int, form: Form) -> float:
        if form.points > self.most_points:
            return inf
        seconds = self._measured.get(Lowered.of(kind, form))
        if seconds is None and form.name.removesuffix(SUFFIX) in (POINTWISE, PORTABLE.name):
            # It is the portable work in pieces, and what is fused there is fused here.
            node = self.planner.examples[kind].node
            guess = self.hope * self._estimate(Work(node.macs, node.size))
            portable = self._measured.get(Lowered.of(kind, PORTABLE), guess)
            seconds = portable and portable + self._estimate(form.work)
        elif seconds is None:
            in_family = self.hope * self._surprise.get((kind, _on_rows(form.reads)), 1)
            surprise = self._surprise.get((kind, form.name), in_family)
            seconds = surprise * self._estimate(form.work, form.reads)
        return seconds + self.node_tax * (form.work.nodes + form.stored / _BYTES_PER_NODE)

    def conversion(self, shape: tuple[int, ...], source: Layout, target: Layout) -> float:
        action = Converted(shape, source, target)
        if action not in self._conversions:
            self._conversions[action] = work_to_convert(shape, source, target)
        work = self._conversions[action]
        if (seconds := self._measured.get(action)) is None:
            seconds = self._estimate(work, source, target)
        return seconds + self.node_tax * work.nodes

    def _estimate(self, work: Work, *layouts: Layout) -> float:
        return float(sum(map(mul, work, self._rates[any(map(_on_rows, layouts))])))

    def _fitted(self, on_rows: bool) -> Work:
        """Least squares on one family's convolutions. An error counts against the square root of
        the time, so that neither the longest nor the shortest decides."""
        own = [action for action in self._products if _on_rows(action.reads) == on_rows]
        if not own:
            return self._guesses
        times = np.array([self._measured[action] for action in own])
        parts = np.array([self._products[action] for action in own]) * self._guesses
        scales = np.sqrt(times * times.mean())
        known = np.vstack([np.diag(_FIRMNESS), parts / scales[:, None]])
        factors = np.linalg.lstsq(known, [*_FIRMNESS, *times / scales], rcond=None)[0]
        return Work(*(np.maximum(factors, _LEAST_FACTOR) * self._guesses).tolist())


def _medians(samples: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    grouped: dict[_Key, list[float]] = {}
    for key, value in samples:
        grouped.setdefault(key, []).append(value)
    return {key: median(values) for key, values in grouped.items()}


def _on_rows(layout: Layout) -> bool:
    return isinstance(unsliced(layout), Rows)


def seconds_per_mac(threads: int | None) -> float:
    """At the best that onnxruntime does here: a mid-sized convolution in its blocked layout."""
    emit, shape = Emitter(), (1, 256, 24, 24)
    kernel = (256, 256, 3, 3)
    result = emit("Conv", "x", np.full(kernel, 1e-3, np.float32), pads=[1, 1, 1, 1])
    model = assemble(emit, [tensor_info("x", shape)], [tensor_info(result, shape)], {})
    times = run_times(engine_for(model, threads=threads), {"x": np.ones(shape, np.float32)}, 0.05)
    return min(times) / (prod(kernel) * prod(shape[2:]))
