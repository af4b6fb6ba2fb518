"""What each form costs on this machine: as measured where it has run, and estimated elsewhere."""

from collections.abc import Iterable
from math import inf, prod
from statistics import median

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.model import assemble, tensor_info
from convspec.rewrites.conversion import work_to_convert
from convspec.rewrites.form import PORTABLE, Form, Layout, Sliced, Work
from convspec.rewrites.lowering import Converted, Lowered
from convspec.rewrites.phases.passing import POINTWISE
from convspec.rewrites.planner import Plan, Planner
from convspec.rewrites.rows.layout import Rows
from convspec.rewrites.slicing import SUFFIX
from convspec.runtime.loading import engine_for
from convspec.runtime.profiling import run_times

#: First guesses in seconds, which each round of measurement corrects.
_PER_VALUE, _PER_NODE, _PER_WEIGHT = 0.09e-9, 2e-6, 0.04e-9


class PriceList:
    """`per_mac` is in seconds. `most_points` bars the forms that round too much. `node_tax` is
    added for each node, to keep a model's file small. `hope` scales the estimate of a form that
    has never run: below 1 it gets measured, and above 1 it is avoided."""

    def __init__(self, planner: Planner, batch: int, per_mac: float) -> None:
        self.planner = planner
        self.batch = batch
        self.most_points = inf
        self.node_tax = 0.0
        self.hope = 1.0
        self._measured: dict[Lowered | Converted, float] = {}
        self._per_mac = per_mac
        #: How each round's overheads compared with the first guesses, for each family.
        self._overhead_factors: dict[bool, list[float]] = {False: [], True: []}
        self._surprise: dict[tuple[int, str], float] = {}
        self._conversions: dict[Converted, Work] = {}

    def learn(self, plan: Plan, times: Iterable[tuple[Lowered | Converted, float]]) -> None:
        """Takes each action's time in one run of a plan. The first plan is the portable one."""
        samples: dict[Lowered | Converted, list[float]] = {}
        for action, seconds in times:
            samples.setdefault(action, []).append(seconds)
        for action, each in samples.items():
            self._measured[action] = (median(each) + self._measured.get(action, median(each))) / 2
        tried = {
            Lowered.of(place.kind, form): form
            for place, form in plan
            if form.work.values and form.work.macs
        }
        for on_rows, factors in self._overhead_factors.items():
            own = {
                action: form.work
                for action, form in tried.items()
                if _on_rows(form.reads) == on_rows
            }
            if overhead := sum(map(self._overhead, own.values())):
                spent = sum(
                    self._measured[action] - self._products(work) for action, work in own.items()
                )
                factors.append(min(max(spent / overhead, 0.3), 3))
        for action, form in tried.items():
            estimate = self._estimate(form.work, form.reads)
            self._surprise[action.kind, form.name] = self._measured[action] / estimate

    def form(self, kind: int, form: Form) -> float:
        if form.points > self.most_points:
            return inf
        seconds = self._measured.get(Lowered.of(kind, form))
        if seconds is None and form.name.removesuffix(SUFFIX) in (POINTWISE, PORTABLE.name):
            # It is the portable work in pieces, and what is fused there is fused here.
            node = self.planner.examples[kind].node
            guess = self.hope * self._estimate(Work(node.macs, node.size))
            portable = self._measured.get(Lowered.of(kind, PORTABLE), guess)
            seconds = portable and portable + self._overhead(form.work)
        elif seconds is None:
            seconds = self._estimate(form.work, form.reads) * self._surprise.get(
                (kind, form.name), self.hope
            )
        return seconds + self._tax(form.work)

    def conversion(self, shape: tuple[int, ...], source: Layout, target: Layout) -> float:
        action = Converted(shape, source, target)
        if action not in self._conversions:
            self._conversions[action] = work_to_convert(shape, source, target)
        work = self._conversions[action]
        return self._measured.get(action, self._estimate(work, source, target)) + self._tax(work)

    def _tax(self, work: Work) -> float:
        return self.node_tax * work.nodes

    def _products(self, work: Work) -> float:
        return work.macs * self.batch * self._per_mac

    def _overhead(self, work: Work) -> float:
        return (
            work.values * self.batch * _PER_VALUE
            + work.nodes * _PER_NODE
            + work.weights * _PER_WEIGHT
        )

    def _estimate(self, work: Work, *layouts: Layout) -> float:
        factors = self._overhead_factors[any(map(_on_rows, layouts))]
        return self._products(work) + median(factors or [1]) * self._overhead(work)


def _on_rows(layout: Layout) -> bool:
    return isinstance(layout.inner if isinstance(layout, Sliced) else layout, Rows)


def seconds_per_mac(threads: int | None) -> float:
    """At the best that onnxruntime does here: a mid-sized convolution in its blocked layout."""
    emit, shape = Emitter(), (1, 256, 24, 24)
    kernel = (256, 256, 3, 3)
    result = emit("Conv", "x", np.full(kernel, 1e-3, np.float32), pads=[1, 1, 1, 1])
    model = assemble(emit, [tensor_info("x", shape)], [tensor_info(result, shape)], {})
    times = run_times(engine_for(model, threads=threads), {"x": np.ones(shape, np.float32)}, 0.05)
    return min(times) / (prod(kernel) * prod(shape[2:]))
