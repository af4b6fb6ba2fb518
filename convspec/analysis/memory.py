"""The bytes that a network needs, in float32."""

from convspec.graph import Graph, Node

TRAINING_METHOD = (
    "weights, gradients and Adam's two moments, plus every layer's output kept for the backward "
    "pass, plus the inference peak for the gradients in flight"
)


def weight_bytes(graph: Graph) -> int:
    """Running statistics included."""
    return 4 * sum(parameter.size for parameter in graph.owners)


def peak_activation_bytes(graph: Graph) -> int:
    """For one sample, if each op writes a new tensor that is freed after its last reader."""
    outputs = set(graph.outputs.values())
    held = peak = 0
    for node in graph.live:
        held += _bytes(node)
        peak = max(peak, held)
        for source in set(node.inputs) - outputs:
            if graph.readers[source][-1] is node:
                held -= _bytes(source)
    return peak


def training_bytes(graph: Graph, batch: int) -> int:
    learned = 4 * graph.params
    kept = sum(map(_bytes, graph.live))
    return weight_bytes(graph) + 3 * learned + batch * (kept + peak_activation_bytes(graph))


def _bytes(node: Node) -> int:
    return node.size * (8 if node.dtype == "int64" else 4)
