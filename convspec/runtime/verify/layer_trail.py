"""Following the reference through a model's inner tensors, to the first layer that differs."""

from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

from convspec.backends.numpy import Interpreter
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import choices, quoted
from convspec.graph import Graph, Node, ops
from convspec.graph.ops import Scaling
from convspec.runtime.verify.gaps import gaps, largest
from convspec.runtime.verify.inner_tensors import InnerTensors
from convspec.runtime.verify.rounding import MARGIN
from convspec.support.arrays import Array

#: A tensor hears the input if another input moves it by this share of its largest value. If such
#: a tensor matches, the layers before it do; one that hears less could hide a fault in them.
HEARS = 0.1
_SATURATING = ("sigmoid", "tanh", "softmax", "hard_sigmoid")
_WHAT_TO_COMPARE = {
    "input": "`mean` and `std`",
    "convolution": "weights, padding and stride",
    "dense": "weights, and the order in which its input is flattened,",
    "upsampling": "mode, `align_corners`, padding and size",
    "pooling": "window, padding and `ceil_mode`",
    "join": "operands, and their order,",
    "activation": "function (`relu6` is `relu` until values pass 6)",
    "normalization": "`eps` and weights",
}


def logits_of(graph: Graph) -> list[Node]:
    """What goes into each output's last saturating function, unless a kernel comes after it."""
    last = set(graph.outputs.values())
    found: list[Node] = []
    for node in reversed(graph.live):
        if node not in last or node.macs:
            continue
        if isinstance(node.op, ops.Activation) and node.op.function in _SATURATING:
            found.insert(0, node.inputs[0])
        else:
            last.update(node.operands)
    return found


class Trail:
    """Which layers' results a model has, on one batch. A layer that it lacks need not be at fault,
    since exporters fold layers together. With `noisy`, rounding is allowed for."""

    def __init__(
        self,
        reference: Interpreter,
        inputs: Mapping[str, Array],
        tensors: InnerTensors,
        tolerance: float,
        noisy: Interpreter | None = None,
    ) -> None:
        self.graph = reference.graph
        self.matched: set[Node] = set()
        self.hearing: set[Node] = set()
        self._held_by: dict[Node, set[str]] = {}
        lookalikes: dict[Node, list[str]] = {}
        disturbed = (value for _, value in noisy.trace(inputs)) if noisy else repeat(None)
        for (node, value), other in zip(reference.trace(inputs), disturbed, strict=False):
            limits = tolerance * largest(value)
            if other is not None:
                limits = np.maximum(limits, MARGIN * gaps(other, value))
            self._held_by[node] = set(tensors.equal_to(value, limits))
            if self._held_by[node] or isinstance(node.op, ops.Input):
                self.matched.add(node)
            if gaps(value[:1], value[-1:]) > HEARS * limits.max() / tolerance:
                self.hearing.add(node)
            lookalikes[node] = tensors.shaped_like(value)
        explained = set().union(*self._held_by.values())
        #: Nodes that the model seems to have, with other values.
        self.contradicted = {
            node
            for node, names in lookalikes.items()
            if node not in self.matched and not explained.issuperset(names)
        }

    def hidden_fault(self) -> Node | None:
        """A layer that differs although the outputs match. Nothing is folded across an activation,
        so a model has the input of each, and those are the ones that are judged."""
        vouched = self._before(self.matched & self.hearing) - set(logits_of(self.graph))
        for node in self.graph.live:
            is_judged = any(map(bends, self.graph.readers[node]))
            if is_judged and node in self.contradicted and node not in vouched:
                return node
        return None

    def blame(self, differing: Node) -> Diagnostic | None:
        """The first layer of those that differ and lead to this one."""
        region, waiting = set(), [differing]
        while waiting:
            if not self._has_own_tensor(node := waiting.pop()) and node not in region:
                region.add(node)
                waiting += node.operands
        suspects = [
            node
            for node in self.graph.live
            if node in region and (node.scope.kind != "input" or node in self.contradicted)
        ]
        if not suspects:
            return None
        first = suspects[0]
        notes = []
        if others := self._folded_with(first):
            notes.append(
                f"a model may compute it as one with {choices(others, 'and')}, which may be the "
                f"cause"
            )
        family = "input" if first.scope.kind == "input" else first.op.family
        help = f"compare this layer's {_WHAT_TO_COMPARE.get(family, 'options')} with the model's"
        message = f"the model first differs from the reference at {quoted(first.scope.path, 200)}"
        return first.scope.locate(Diagnostic("verify-failed", message, help, notes=tuple(notes)))

    def without_a_culprit(self, differing: Node, outputs: Iterable[str]) -> Diagnostic:
        """For an output that differs although the model has every layer's result."""
        if self._held_by[differing].intersection(outputs):
            message = "the model differs from the reference, but not with its fusions turned off"
            return Diagnostic("verify-failed", message, "suspect onnxruntime's optimiser")
        message = f"the model matches as far as {quoted(differing.scope.path, 200)}, and goes on"
        help = "look for a last layer that the spec lacks, or for outputs in another order"
        return differing.scope.locate(Diagnostic("verify-failed", message, help))

    def _has_own_tensor(self, node: Node) -> bool:
        """A ReLU of positive values matches its own input, whatever the model does next."""
        names = self._held_by[node]
        is_borrowed = bends(node) and len(names) == 1 and names == self._held_by[node.inputs[0]]
        return node in self.matched and not is_borrowed

    def _folded_with(self, node: Node) -> list[str]:
        paths = []
        while len(readers := self.graph.readers[node]) == 1:
            if not (isinstance(readers[0].op, Scaling) or isinstance(node.op, ops.Pad)):
                break
            node = readers[0]
            paths.append(node.scope.path)
        return list(dict.fromkeys(paths))

    def _before(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all whose values they depend on."""
        found = set(nodes)
        for node in reversed(self.graph.live):
            if node in found:
                found.update(node.operands)
        return found


def bends(node: Node) -> bool:
    """Whether it is an activation that does something."""
    return node.op.family == "activation" and not node.op.passes_through
