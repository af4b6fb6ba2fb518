"""Holding a float model to the reference, over many magnitudes and sizes of input."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from convspec.arithmetic.formula import Axis
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, count, listing, quoted, shape_text
from convspec.graph import Graph, Node, ops
from convspec.runtime.verify.batch import Batch
from convspec.runtime.verify.gaps import gaps, largest
from convspec.runtime.verify.layer_trail import HEARS, Trail
from convspec.runtime.verify.logits import Logits
from convspec.runtime.verify.pairing import Pair, shape_fault
from convspec.runtime.verify.samples import ALWAYS_TRIED, Sampler, TestSample
from convspec.runtime.verify.sizes import AxisLengths, dynamic_axes, growth, other_sizes, shapes_at
from convspec.runtime.verify.verification import Verification, sizes_text
from convspec.support.capacity import fits, need_memory

#: The work, in multiply-accumulates, for further samples and again for further sizes.
_SPARE_WORK = 2 * 10**9
_MOST_SAMPLES = 40
_VALUES_IN_A_BATCH = 2**23
#: Rounding is no excuse for more than this many times the limit on ordinary input.
_MOST_ROUNDING = 100


class Comparison:
    """Every method raises `SpecError` at the first difference."""

    def __init__(self, pair: Pair, tolerance: float, seed: int) -> None:
        self.pair, self.graph, self.model = pair, pair.graph, pair.model
        self.tolerance = tolerance
        self.sampler = Sampler(pair.reference, seed)
        self.samples = 0
        self._values = sum(node.size for node in self.graph.live)
        self._work = _work(self.graph)
        self._logits = Logits(pair)
        self._has_numbers: set[str] = set()

    def run(self, data: Iterable[TestSample] = ()) -> Verification:
        need_memory(12 * (self.model.batch or 2) * self._values, "verifying")
        result = self._on_ordinary_input()
        if any(node.dtype != "int64" for node in self.graph.inputs.values()):
            wanted = ALWAYS_TRIED + min(_SPARE_WORK // self._work, _MOST_SAMPLES)
            self._in_batches(list(islice(self.sampler.varied(), wanted)))
        if silent := [name for name in self.graph.outputs if name not in self._has_numbers]:
            message = f"with these weights the reference itself gives NaN for {choices(silent)}"
            raise error("verify-failed", message)
        axes = [axis for axis in dynamic_axes(self.graph) if self._model_varies(axis)]
        sizes = self._at_other_sizes(axes)
        result = result._replace(samples=self.samples, sizes=tuple(sizes))
        remarks = self._on_data(data)
        if fixed := [axis.name for axis in dynamic_axes(self.graph) if axis not in axes]:
            remarks.append(
                f"note: the spec also works at other sizes of {choices(fixed, 'and')}, which the "
                f"model does not take"
            )
        return result._replace(remarks=tuple(remarks))

    def check(self, samples: Sequence[TestSample]) -> dict[str, float]:
        """Samples of one size. Returns each output's largest difference, as in `Verification`."""
        batch = Batch(self.pair, samples, self._logits.nodes, self.tolerance)
        differences, _ = self._check_outputs(batch)
        self._check_logits(batch)
        return differences

    def _on_ordinary_input(self) -> Verification:
        samples = [self.sampler.ordinary(), self.sampler.ordinary()]
        batch = Batch(self.pair, samples, self._logits.nodes, self.tolerance)
        differences, rounded = self._check_outputs(batch)
        for name in rounded:
            if differences[name] > min(_MOST_ROUNDING * self.tolerance, 0.2):
                message = f"{quoted(name)} differs by {differences[name]:.1e} of its largest value"
                help = "with these weights the network amplifies rounding, so no model could match"
                raise error("verify-failed", message, help)
        result = Verification(differences, self.tolerance, rounded=rounded)
        is_deaf = any(
            gaps(value[:1], value[1:]) <= HEARS * batch.limits(node).max() / self.tolerance
            for node, value in batch.expected.items()
            if node in self.graph.outputs.values()
        )
        if self._logits.find(batch) and not is_deaf:
            return result
        tensors = self.pair.inner_tensors(self.model.exposing(), batch.inputs)
        trail = Trail(self.pair.reference, batch.inputs, tensors, self.tolerance)
        if trail.hidden_fault():
            trail = Trail(self.pair.reference, batch.inputs, tensors, self.tolerance, batch.noisy())
        if (node := trail.hidden_fault()) and (fault := trail.blame(node)):
            note = "the outputs match on random input, but they hardly depend on this layer there"
            raise SpecError([fault._replace(notes=(*fault.notes, note))])
        return result._replace(inner_tensors=len(trail.matched) - len(self.graph.inputs))

    def _on_data(self, data: Iterable[TestSample]) -> list[str]:
        declared, worst = sum(node.size for node in self.graph.inputs.values()), []
        for sample in data:
            shapes = {name: array.shape[1:] for name, array in sample.inputs.items()}
            if not self.pair.takes(shapes):
                message = (
                    f"{sample.where}, the spec is fed {listing(map(shape_text, shapes.values()))}, "
                    f"which the model does not take"
                )
                raise error("verify-failed", message, "give the model's shape with `--input`")
            times = sum(array.size for array in sample.inputs.values()) / declared
            need_memory(12 * times * self._values, f"verifying {sample.where}")
            worst.append(max(self.check([sample]).values()))
        if not worst:
            return []
        return [f"ok: it is within {max(worst):.1e} on {count(len(worst), 'sample')} of the data"]

    def _in_batches(self, samples: Sequence[TestSample], growth: float = 1) -> None:
        size = max(int(_VALUES_IN_A_BATCH / self._values / growth), self.model.batch or 1)
        for start in range(0, len(samples), size):
            self.check(samples[start : start + size])

    def _model_varies(self, axis: Axis) -> bool:
        return self.pair.takes(shapes_at(self.graph, {axis.name: axis.size + 1}))

    def _at_other_sizes(self, axes: Sequence[Axis]) -> list[AxisLengths]:
        telling, extra = other_sizes(self.graph, axes)
        tried, spare = [], float(_SPARE_WORK)
        is_cheap = self._work * _MOST_SAMPLES < _SPARE_WORK
        for sizes in telling + extra:
            times = growth(self.graph, sizes)
            work = _work(self.graph, times)
            if (sizes in extra and work > spare) or not fits(12 * times * self._values):
                continue
            spare -= work if sizes in extra else 0
            samples = [self.sampler.ordinary(sizes)]
            if is_cheap:
                samples += islice(self.sampler.varied(sizes), 3)
            if self._matches_at(sizes, samples, times):
                tried.append(sizes)
        return tried

    def _matches_at(self, sizes: AxisLengths, samples: Sequence[TestSample], times: float) -> bool:
        """False if the spec refuses sizes together that are each valid alone."""
        try:
            self._in_batches(samples, times)
        except SpecError as problem:
            (found,) = problem.diagnostics
            if found.code == "bad-input-size":
                return False
            if found.code == "out-of-memory":
                raise
            message = f"at {sizes_text(sizes)}, {found.message}"
            note = (
                "it matches at the declared size; look for `ceil_mode`, or a padding or a size "
                "that was fixed at export"
            )
            found = found._replace(code="verify-failed", message=message)
            raise SpecError([found._replace(notes=(*found.notes, note))]) from None
        return True

    def _check_outputs(self, batch: Batch) -> tuple[dict[str, float], tuple[str, ...]]:
        """Each output's largest difference, and the outputs that only rounding excuses."""
        differences, rounded = {}, []
        for name, actual in self.pair.outputs(batch.inputs, batch.outputs).items():
            node, expected = self.graph.outputs[name], batch.outputs[name]
            if note := shape_fault(name, actual, expected):
                raise self._failure(batch.samples[0], node, note)
            found, scale = gaps(actual, expected), largest(expected)
            shares = found / np.maximum(scale, np.finfo(np.float32).tiny)
            if (index := batch.first_outside(node, found)) is not None:
                note = (
                    f"the output {quoted(name)} differs by {shares[index]:.1e} of its largest "
                    f"value; the limit is {self.tolerance * batch.samples[index].leeway:.0e}"
                )
                raise self._failure(batch.samples[index], node, note)
            if shares.max() > self.tolerance:
                rounded.append(name)
                shares = found / np.maximum(scale, 1)
            differences[name] = float(shares.max())
            if not np.isnan(expected).all():
                self._has_numbers.add(name)
        self.samples += len(batch.samples)
        return differences, tuple(rounded)

    def _check_logits(self, batch: Batch) -> None:
        if not (differing := self._logits.differing(batch)):
            return
        if len(batch.samples) > 1:
            # One at a time, to name the sample.
            for sample in batch.samples:
                self._check_logits(Batch(self.pair, [sample], self._logits.nodes, self.tolerance))
            return
        note = (
            f"{quoted(differing[0].scope.path)} differs, and the function after it saturates, "
            f"which hides that from the output"
        )
        raise self._failure(batch.samples[0], differing[0], note)

    def _failure(self, sample: TestSample, differing: Node, note: str) -> SpecError:
        batch = Batch(self.pair, [sample], (), self.tolerance)
        tensors = self.pair.inner_tensors(self.model.exposing(), batch.inputs)
        trail = Trail(self.pair.reference, batch.inputs, tensors, self.tolerance, batch.noisy())
        fault = trail.blame(trail.hidden_fault() or differing)
        fault = fault or trail.without_a_culprit(differing, self.model.outputs)
        message = f"{sample.where}, {fault.message}" if sample.where else fault.message
        help = self._advice(batch) or fault.help
        return SpecError([fault._replace(message=message, help=help, notes=(*fault.notes, note))])

    def _advice(self, batch: Batch) -> str | None:
        """For the causes that lie outside any one layer."""
        if self.model.precision != "float32" and batch.samples[0].leeway > 1:
            return "weights that were rounded to float16 let an offset through that should cancel"
        if not any(isinstance(node.op, ops.Normalize) for node in self.graph.live):
            return None
        mapping = self.pair.mapping
        flipped = mapping._replace(normalized=not mapping.normalized)
        other_way = Pair(self.graph, self.pair.reference.weights, self.model, flipped)
        for name, actual in other_way.outputs(batch.inputs, batch.outputs).items():
            expected, limits = batch.outputs[name], batch.limits(self.graph.outputs[name])
            if actual.shape != expected.shape or (gaps(actual, expected) > limits).any():
                return None
        if mapping.normalized:
            return "the model applies `mean` and `std` itself: leave out `--onnx-normalized`"
        return "the model expects input with `mean` and `std` applied: pass `--onnx-normalized`"


def _work(graph: Graph, growth: float = 1) -> int:
    """About what one sample costs the reference, in multiply-accumulates."""
    follows_size = sum(node.macs + 100 * node.size for node in graph.live)
    return int(growth * follows_size) + 10 * graph.params + 10**6 * len(graph.live)
