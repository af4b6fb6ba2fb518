"""The decoding of `boxes`, in ONNX."""

import numpy as np

from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import vector
from convspec.language.tasks import BoxesOptions
from convspec.tasks.base import Fitting

_END = np.iinfo(np.int32).max


def box_tail(
    emit: Emitter, x: str, is_transposed: bool, options: BoxesOptions, fitting: Fitting
) -> str:
    def columns(rows: str, start: int, stop: int = _END) -> str:
        return emit("Slice", rows, [start], [stop], [1])

    rows = emit("Squeeze", x, [0])
    rows = emit.transpose(rows, 1, 0) if is_transposed else rows
    corners, scores = columns(rows, 0, 4), columns(rows, 4)
    if options.format == "cxcywh":
        centre, half = columns(rows, 0, 2), emit("Mul", columns(rows, 2, 4), 0.5)
        corners = emit("Concat", emit("Sub", centre, half), emit("Add", centre, half), axis=1)
    if options.objectness:
        scores = emit("Mul", columns(rows, 5), columns(rows, 4, 5))
    classes, best = emit("ArgMax", scores, axis=1), emit.reduce("ReduceMax", scores, [1])

    # Each candidate competes in its best class alone.
    nothing = emit("ConstantOfShape", emit("Shape", scores))
    only_best = emit.transpose(emit("ScatterElements", nothing, classes, best, axis=1), 1, 0)
    batched = (emit("Unsqueeze", each, [0]) for each in (corners, only_best))
    limits = [options.most], [options.iou], [options.threshold]
    kept = emit("Gather", emit("NonMaxSuppression", *batched, *limits), 2, axis=1)
    count = emit("Min", emit("Shape", kept), [options.most])
    ranks = emit.top_indices(emit("Gather", emit.reshape(best, -1), kept), count)
    kept = emit("Gather", kept, ranks)

    down, across = fitting.placements
    offset, source, scaled = (
        emit.cast(vector(emit, [getattr(each, field) for each in (across, down) * 2]), "float32")
        for field in ("offset", "source", "scaled")
    )
    corners = emit("Mul", emit("Sub", corners, offset), emit("Div", source, scaled))
    corners = emit("Min", emit("Max", corners, 0.0), source)
    return emit(
        "Gather", emit("Concat", corners, best, emit.cast(classes, "float32"), axis=1), kept
    )
