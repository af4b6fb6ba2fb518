"""A large linear layer as a 1×1 convolution, with the batch as its one row.

It is bound by reading the weights, and the blocked kernel reads them faster than Gemm does.
"""

from collections.abc import Iterator

from convspec.arithmetic.formula import ceil_div
from convspec.backends.onnx.emitter import Emitter
from convspec.compiler.tuning.form import Form, Method, NodeToLower
from convspec.compiler.tuning.polyphase.grid import PhaseGrid
from convspec.compiler.tuning.work import Work
from convspec.graph import Node, ops
from convspec.support.arrays import Weights, filters_of

_LEAST_WEIGHTS = 2**21
#: A piece has about this many weights, and a multiple of this many outputs for threads to share.
_PIECE_WEIGHTS, _OUTPUTS = 2**23, 512


def forms(node: Node) -> Iterator[Form]:
    if isinstance(node.op, ops.Linear) and node.macs >= _LEAST_WEIGHTS:
        work = Work(node.macs, nodes=5, weights=node.macs / 2)
        yield Form(Method("linear"), work=work, lower=_lower)


def _lower(given: NodeToLower) -> PhaseGrid:
    emit, node, inputs, weights = given
    op, (features,), (outputs,) = node.op, node.inputs[0].shape, node.shape
    assert isinstance(op, ops.Linear)
    x = emit.transpose(emit.reshape(inputs[0].part((0, 0)), 1, 1, -1, features), 0, 3, 1, 2)
    pieces = emit.once(("pieces", op), lambda: list(_pieces(emit, op, weights)))
    y = emit("Concat", *(emit("Conv", x, *piece) for piece in pieces), axis=1)
    return PhaseGrid.image(emit.reshape(emit.transpose(y, 0, 2, 3, 1), -1, outputs))


def _pieces(emit: Emitter, op: ops.Linear, weights: Weights) -> Iterator[tuple[str, str | None]]:
    """Loading makes several copies of each weight in turn, so small ones need less memory."""
    weight, bias = filters_of(op, weights)
    size = ceil_div(_PIECE_WEIGHTS, _OUTPUTS * weight.shape[1]) * _OUTPUTS
    for start in range(0, len(weight), size):
        rows = slice(start, start + size)
        kernel = emit.weight(weight[rows, :, None, None], f"{emit.layer}.weight")
        yield kernel, None if bias is None else emit.constant(bias[rows], f"{emit.layer}.bias")
