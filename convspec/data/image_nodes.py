"""What `images` does to a decoded image, as ONNX nodes."""

from collections.abc import Mapping, Sequence
from math import pi

import numpy as np

from convspec.arithmetic.sizeset import SizeSet
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.terms import Term, sizes_of, term, vector
from convspec.data.colours import LUMA
from convspec.data.fitting import Placement, place
from convspec.data.images import image_options
from convspec.data.port import Port
from convspec.language.media import Fit, Interpolation

#: Each gives Pillow's filter of that name.
RESIZE = {
    "bilinear": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "bicubic": {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1},
}
_LANCZOS_LOBES = 3.0


def image_nodes(
    emit: Emitter,
    image: str,
    port: Port,
    fit: Fit,
    axes: Sequence[int | str],
    sizes: Mapping[str, SizeSet],
) -> tuple[str, list[Placement]]:
    """From uint8 [height, width, 3] to the network's input, and where the image lies in it."""
    options = image_options(port)
    batched = emit("Unsqueeze", image, [0])
    placements = place(
        fit, sizes_of(emit, batched, (None, None)), axes, sizes, options.crop_fraction
    )
    # The reshape keeps onnxruntime from moving the transpose past a Resize, which it gets wrong.
    x = emit.cast(emit.reshape(emit.transpose(batched, 0, 3, 1, 2), 0, 0, 0, 0), "float32")
    if port.channels == 1:
        weighted = emit("Mul", x, np.reshape(LUMA, (3, 1, 1)))
        x = emit("Round", emit.reduce("ReduceSum", weighted, [1]))
    if fit != "pad":
        for axis in (3, 2):
            x = _resized(emit, x, axis, placements[axis - 2], options.interpolation)
    if options.order == "bgr" and port.channels == 3:
        x = emit("Gather", x, [2, 1, 0], axis=1)
    if fit in ("pad", "letterbox") or any(isinstance(axis, str) for axis in axes):
        before = [each.start for each in placements]
        after = [term(emit, each.size) - each.stop for each in placements]
        amounts = vector(emit, [0, 0, *before, 0, 0, *after])
        if fit == "letterbox":
            x = emit("Pad", x, amounts, float(options.fill))
        else:
            x = emit("Pad", x, amounts, mode="edge")
    if port.range == 1:
        x = emit("Div", x, 255.0)
    return x, placements


def _resized(emit: Emitter, x: str, axis: int, where: Placement, method: Interpolation) -> str:
    """Along one axis, cut to what lies within the input, and rounded to 8 bits, as in Pillow."""
    start, stop = (term(emit, edge) - where.offset for edge in (where.start, where.stop))
    if method == "nearest":
        cells = emit("Slice", _nearest(emit, where), start.name, stop.name)
        return emit("Gather", x, cells, axis=axis)
    if method in RESIZE:
        size = vector(emit, [where.scaled])
        x = emit("Resize", x, None, None, size, axes=(axis,), **RESIZE[method])
        x = emit("Slice", x, start.name, stop.name, [axis])
    else:
        cells = (stop - start).positions() + start
        step = term(emit, where.source).to("float32") / term(emit, where.scaled).to("float32")
        weights = _lanczos(emit, (cells.to("float32") + 0.5) * step, where.source, step)
        if axis == 2:
            x = emit("MatMul", weights, x)
        else:
            x = emit("MatMul", x, emit.transpose(weights, 1, 0))
    return emit("Clip", emit("Floor", emit("Add", x, 0.5)), 0.0, 255.0)


def _nearest(emit: Emitter, where: Placement) -> str:
    """The cell under each centre. Pillow adds up its steps, and that rounding settles the ties."""
    scaled = term(emit, where.scaled)
    step = term(emit, where.source).to("float64") / scaled.to("float64")
    steps = (scaled.positions().at_most(1) + 1).to("float64") * (step / 2)
    return emit.cast(emit("CumSum", steps.name, 0), "int64")


def _lanczos(emit: Emitter, centres: Term, source: Term, step: Term) -> str:
    """ONNX's Resize has no such filter, so this is its matrix, with a row for each result."""
    gaps = (centres.reshape(-1, 1) - (source.positions().to("float32") + 0.5)) / step.at_least(1)
    angle = emit("Mul", emit("Clip", emit("Abs", gaps.name), 1e-4, _LANCZOS_LOBES), pi)
    sines = emit("Mul", emit("Sin", angle), emit("Sin", emit("Div", angle, _LANCZOS_LOBES)))
    weights = emit("Div", sines, emit("Mul", angle, angle))
    return emit("Div", weights, emit.reduce("ReduceSum", weights, [1]))
