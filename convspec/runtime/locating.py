"""Finding the first layer at which an ONNX file leaves the reference."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from convspec.backends.numpy import Interpreter
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import choices, quoted
from convspec.graph import Node, ops
from convspec.runtime.comparing import difference
from convspec.runtime.engine import Engine, Provider
from convspec.support.arrays import Array

_LONGEST_FUSION = 4


class Locator:
    """Runs the file with its inner tensors exposed. That can switch fusions off, so the file as
    shipped is always judged first. `by_name` is for our own files, whose tensors are named after
    their layers; in anyone else's, a layer is looked for by its values."""

    def __init__(
        self, reference: Interpreter, path: Path, provider: Provider, by_name: bool
    ) -> None:
        self.reference = reference
        self.graph = reference.graph
        self.by_name = by_name
        self.matched = 0
        model = onnx.load(path, "protobuf", load_external_data=False)
        listed = {output.name for output in model.graph.output}
        names = [
            name for node in model.graph.node if node.op_type != "Constant" for name in node.output
        ]
        paths = {node.scope.path for node in self.graph.live}
        model.graph.output.extend(
            onnx.ValueInfoProto(name=name)
            for name in names
            if name and name not in listed and (name in paths or not by_name)
        )
        self.engine = Engine(
            model.SerializeToString(), provider, exact=True, optimize=False, data_folder=path.parent
        )

    def first_fault(
        self, inputs: Mapping[str, Array], feeds: Mapping[str, Array], tolerance: float
    ) -> Diagnostic | None:
        tensors = self.engine(feeds)
        names = {node: node.scope.path for node in self.graph.live if node is node.scope.nodes[-1]}
        # An output's name wins over a layer's, as it does in the file.
        names = {node: name for node, name in names.items() if name not in self.graph.outputs}
        names |= {node: name for name, node in self.graph.outputs.items() if name in tensors}
        gaps: dict[Node, float] = {}
        for node, value in self.reference.trace(inputs):
            if node.scope.kind == "input":
                gaps[node] = 0
            elif not self.by_name:
                gaps[node] = _closest(value, [*tensors.values(), *feeds.values()], tolerance)
            elif names.get(node) in tensors:
                gaps[node] = difference(tensors[names[node]], value)
        self.matched = sum(
            gap <= tolerance for node, gap in gaps.items() if node.scope.kind != "input"
        )
        for node, gap in gaps.items():
            if gap > tolerance and (self.by_name or not self._fused_away(node, gaps, tolerance)):
                return self._blame(node, gaps)
        return None

    def _fused_away(self, node: Node, gaps: Mapping[Node, float], tolerance: float) -> bool:
        """An exporter may fold a layer into those after it, so that only their result exists."""
        for _ in range(_LONGEST_FUSION):
            readers = self.graph.readers[node]
            if len(readers) != 1 or not (
                readers[0].dims is node.dims or isinstance(node.op, ops.Pad | ops.Flatten)
            ):
                return False
            if gaps[node := readers[0]] <= tolerance:
                return True
        return False

    def _blame(self, node: Node, gaps: Mapping[Node, float]) -> Diagnostic:
        """The fault lies between this node and the last tensors that could be compared."""
        unseen, waiting = {node}, list(node.operands)
        while waiting:
            if (source := waiting.pop()) not in gaps and source not in unseen:
                unseen.add(source)
                waiting += source.operands
        first, *rest = dict.fromkeys(each.scope for each in self.graph.live if each in unseen)
        notes = [
            (
                f"it is computed as one with {choices((each.path for each in rest), 'and')}, "
                f"which may be the cause"
            )
        ] * bool(rest)
        message = f"the model first differs from the reference at {quoted(first.path, 200)}"
        if self.by_name and np.isfinite(gaps[node]):
            message += f", by {gaps[node]:.1e} of its largest value"
        help = "compare this layer's weights, padding and stride with the model's"
        return first.locate(Diagnostic("verify-failed", message, help, notes=tuple(notes)))


def _closest(value: Array, tensors: list[Array], tolerance: float) -> float:
    """The first gap within the tolerance, in either layout. A few values rule most tensors out."""
    slack = tolerance * np.abs(value).max()
    for wanted in (value, np.moveaxis(value, 1, -1)):
        probes = np.unravel_index(np.linspace(0, wanted.size - 1, 16, dtype=int), wanted.shape)
        for tensor in tensors:
            if (
                isinstance(tensor, np.ndarray)
                and tensor.size == wanted.size
                and tensor.dtype.kind == "f"
            ):
                shaped = tensor.reshape(wanted.shape)
                if (
                    not (np.abs(shaped[probes] - wanted[probes]) > slack).any()
                    and (gap := difference(shaped, wanted)) <= tolerance
                ):
                    return gap
    return np.inf
