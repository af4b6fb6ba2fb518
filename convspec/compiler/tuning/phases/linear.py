"""A large linear layer as a 1×1 convolution, with the batch as its one row.

It is bound by reading the weights, and the blocked kernel reads them faster than Gemm does.
"""

from collections.abc import Iterator

from convspec.arithmetic.formula import ceil_div
from convspec.backends.arrays import filters_of
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.lower import store
from convspec.backends.onnx.steps import Step, StoredFilters
from convspec.compiler.tuning.form import Form, Work
from convspec.compiler.tuning.phases.parts import Grid
from convspec.graph import ops
from convspec.support.arrays import Weights

_LEAST_WEIGHTS = 2**21
#: A piece has about this many weights, and a multiple of this many outputs for threads to share.
_PIECE_WEIGHTS, _OUTPUTS = 2**23, 512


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
    pieces = emit.once(("pieces", step.weights_key), lambda: [*_pieces(emit, step, weights)])
    y = emit("Concat", *(emit("Conv", x, *piece) for piece in pieces), axis=1)
    return Grid.image(emit.reshape(emit.transpose(y, 0, 2, 3, 1), -1, outputs))


def _pieces(emit: Emitter, step: Step, weights: Weights) -> Iterator[StoredFilters]:
    """Loading makes several copies of each weight in turn, so small ones need less memory."""
    assert isinstance(step.node.op, ops.Linear)
    weight, bias = filters_of(step.node.op, weights)
    size = ceil_div(_PIECE_WEIGHTS, _OUTPUTS * weight.shape[1]) * _OUTPUTS
    for start in range(0, len(weight), size):
        rows = slice(start, start + size)
        yield store(
            emit, step.node, weight[rows, :, None, None], None if bias is None else bias[rows]
        )
