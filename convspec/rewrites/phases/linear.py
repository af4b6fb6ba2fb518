"""A large linear layer as a 1×1 convolution, with the batch as its one row.

It is bound by reading the weights, and the blocked kernel reads them faster than Gemm does.
"""

from collections.abc import Iterator

from convspec.backends.arrays import Weights
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import stored_filters
from convspec.backends.onnx.steps import Step
from convspec.graph import ops
from convspec.rewrites.form import Form, Work
from convspec.rewrites.phases.parts import Grid

_LEAST_WEIGHTS = 2**21


def forms(step: Step) -> Iterator[Form]:
    if isinstance(step.node.op, ops.Linear) and step.node.macs >= _LEAST_WEIGHTS:
        yield Form(
            "1×1 convolution",
            work=Work(step.node.macs, nodes=5, weights=step.node.macs / 2),
            lower=_lower,
        )


def _lower(emit: Emitter, step: Step, inputs: list[Grid], weights: Weights) -> Grid:
    (features,), (outputs,) = step.inputs[0].shape, step.node.shape
    x = emit.transpose(emit.reshape(inputs[0].names[0, 0], 1, 1, -1, features), 0, 3, 1, 2)
    # A Reshape of so large a weight would slow the model's loading.
    y = emit("Conv", x, *stored_filters(step, weights, emit, more_axes=2))
    return Grid.image(emit.reshape(emit.transpose(y, 0, 2, 3, 1), -1, outputs))
