"""What a model takes and gives. It comes from a graph, and travels in an ONNX file's metadata."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convspec.analysis import memory, sizes
from convspec.arithmetic.rule import describe
from convspec.arithmetic.sizeset import SizeSet
from convspec.diagnostics import error
from convspec.graph import Graph, Node, ops
from convspec.language.fields import optional_count

#: Last activations that say how to read an output.
_TELLING = ("softmax", "log_softmax", "sigmoid", "tanh", "l2_norm")


class Port(NamedTuple):
    """An input. A dynamic entry of `shape` is its axis's name; there is no batch axis."""

    shape: tuple[int | str, ...]
    dtype: str = "float32"
    vocabulary: int | None = None

    def fits(self, shape: Sequence[int]) -> bool:
        pairs = zip(shape, self.shape, strict=False)
        return len(shape) == len(self.shape) and all(
            isinstance(wanted, str) or size == wanted for size, wanted in pairs
        )


class Signature(NamedTuple):
    """`outputs` maps each name to the activation that it ends in, if that is telling.
    `declared` holds the size at which each dynamic axis was written."""

    inputs: dict[str, Port]
    outputs: dict[str, str | None]
    batch: int | None = None
    sizes: Mapping[str, SizeSet] = {}
    declared: Mapping[str, int] = {}
    labels: Sequence[str] = ()
    bytes_per_input_value: float = 0

    @classmethod
    def of_graph(
        cls, graph: Graph, batch: int | None = None, labels: Sequence[str] = ()
    ) -> "Signature":
        dynamic = [axis for axis in graph.axes if axis.dynamic]
        conditions = sizes.conditions_of(graph.nodes) if dynamic else []
        return cls(
            {name: _port(graph, node) for name, node in graph.inputs.items()},
            {name: _last_activation(node) for name, node in graph.outputs.items()},
            optional_count(batch, "batch"),
            {axis.name: sizes.solve(conditions, axis) for axis in dynamic},
            {axis.name: axis.size for axis in dynamic},
            labels,
            memory.peak_activation_bytes(graph) / sum(node.size for node in graph.inputs.values()),
        )

    def metadata(self) -> dict[str, str]:
        """docs/deployment.md describes these keys."""
        entries = {
            "labels": list(self.labels),
            "sizes": {
                name: {"rule": describe(valid), "declared": self.declared[name], **valid._asdict()}
                for name, valid in self.sizes.items()
            },
            "vocabulary": {
                name: port.vocabulary for name, port in self.inputs.items() if port.vocabulary
            },
            "activations": {name: function for name, function in self.outputs.items() if function},
            "bytes_per_input_value": round(self.bytes_per_input_value, 2),
        }
        return {
            f"convspec.{key}": json.dumps(value, ensure_ascii=False)
            for key, value in entries.items()
            if value
        }

    @classmethod
    def of_session(cls, session: Any) -> "Signature":
        """From an onnxruntime session, whoever wrote its model."""
        stored = session.get_modelmeta().custom_metadata_map

        def entry(key: str, default: str = "{}") -> Any:
            return json.loads(stored.get(f"convspec.{key}", default))

        try:
            inputs = {
                each.name: Port(
                    tuple(
                        size or f"axis {axis} of {each.name}"
                        for axis, size in enumerate(each.shape[1:], 1)
                    ),
                    {"float": "float32", "double": "float64"}.get(each.type[7:-1], each.type[7:-1]),
                    int(entry("vocabulary").get(each.name, 0)) or None,
                )
                for each in session.get_inputs()
            }
            batch = session.get_inputs()[0].shape[0]
            return cls(
                inputs,
                {each.name: entry("activations").get(each.name) for each in session.get_outputs()},
                batch if isinstance(batch, int) else None,
                {name: _size_set(rule) for name, rule in entry("sizes").items()},
                {name: int(rule["declared"]) for name, rule in entry("sizes").items()},
                [str(label) for label in entry("labels", "[]")],
                float(entry("bytes_per_input_value", "0")),
            )
        except (ValueError, TypeError, LookupError, AttributeError):
            raise error(
                "bad-model", "the model has no batched input, or its metadata is damaged"
            ) from None


def _port(graph: Graph, node: Node) -> Port:
    shape = tuple(size.formulas[0].axis.name if size.dynamic else size.value for size in node.dims)
    return Port(shape, "int64", graph.vocabulary(node)) if node.dtype == "int64" else Port(shape)


def _last_activation(node: Node) -> str | None:
    while node.op.passes_through or isinstance(node.op, ops.Flatten | ops.Reshape):
        node = node.inputs[0]
    is_last = isinstance(node.op, ops.Activation) and node.op.function in _TELLING
    return str(vars(node.op)["function"]) if is_last else None


def _size_set(rule: Mapping[str, Any]) -> SizeSet:
    head, cycle = (
        tuple((int(start), int(stop)) for start, stop in rule[key]) for key in ("head", "cycle")
    )
    return SizeSet(head, int(rule["start"]), max(int(rule["period"]), 1), cycle)
