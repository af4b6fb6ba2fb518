"""The tensors that are not computed from another's values."""

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Tensor, Term, vector


def for_each_sample(emit: Emitter, tensor: str, axes: int, batch_of: str) -> str:
    """A tensor of this many axes, with the batch axis of another in front."""
    batch = Term(emit, emit("Gather", emit("Shape", batch_of), [0]))
    return emit("Expand", tensor, vector(emit, [batch, *[1] * axes]))


def coordinates(emit: Emitter, x: Tensor) -> str:
    sizes = x.spatial(emit)
    shape, planes = vector(emit, [1, *sizes]), []
    for axis, size in enumerate(sizes):
        centres = (size.positions().to("float32") + 0.5).reshape(-1, *[1] * (x.rank - 1 - axis))
        planes.append(emit("Expand", centres.name, shape))
    return for_each_sample(emit, emit("Concat", *planes[::-1], axis=0), x.rank + 1, x.name)
