"""Judging a saturating output before it saturates. A sigmoid gives 0 or 1 for most large inputs,
whether or not they are the right ones."""

from functools import cached_property

from convspec.graph import Node
from convspec.runtime.verify.batch import Batch
from convspec.runtime.verify.inner_tensors import InnerTensors
from convspec.runtime.verify.layer_trail import logits_of
from convspec.runtime.verify.model_file import Runner
from convspec.runtime.verify.pairing import Pair

_SATURATING_OPERATORS = ("Sigmoid", "Tanh", "Softmax", "HardSigmoid")


class Logits:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.nodes = logits_of(pair.graph)

    def find(self, batch: Batch) -> bool:
        """Whether the model has them all. Those that it lacks are not looked for again."""
        lacking = self.differing(batch)
        self.nodes = [node for node in self.nodes if node not in lacking]
        return not lacking

    def differing(self, batch: Batch) -> list[Node]:
        if not self.nodes:
            return []
        tensors = self.pair.inner_tensors(self._runner, batch.inputs)
        return [node for node in self.nodes if not _has(tensors, batch, node)]

    @cached_property
    def _runner(self) -> Runner:
        return self.pair.model.exposing(_SATURATING_OPERATORS)


def _has(tensors: InnerTensors, batch: Batch, node: Node) -> bool:
    while not any(tensors.equal_to(batch.expected[node], batch.limits(node))):
        if not tensors.shaped_like(batch.expected[node]) or not batch.allow_for_rounding():
            return False
    return True
