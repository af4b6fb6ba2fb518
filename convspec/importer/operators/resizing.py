"""Resizing and padding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.backends.numpy import shaping
from convspec.graph import ops
from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import FIX_THE_SIZE, amounts, short
from convspec.importer.operators import moving
from convspec.importer.operators.planes import Plane, plane
from convspec.importer.source import Operator
from convspec.support.arrays import Array

_PAD_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


def resize(draft: Draft, operator: Operator) -> None:
    attributes, old = operator.attributes, draft.source.opset < 11
    mode = attributes.get("mode", "nearest")
    rule = attributes.get("coordinate_transformation_mode", "asymmetric" if old else "half_pixel")
    before, after = draft.view(operator).places[0].shape, draft.shapes(operator.output)[0]
    last = before[1] != after[1] and len(before) > 2
    if before[0] != after[0] or (last and before[-1] != after[-1]) or "axes" in attributes:
        raise operator.refuse("a spec resizes only the spatial axes, all at once")
    if last:
        source = layouts.settle(draft, operator.inputs[0], True)
        site = Plane(source, [*range(source.rank)], draft.shapes(operator.output, True))
    else:
        site = plane(draft, operator, lambda axis: True)
    given = draft.values(operator, 1 if old else 2, "scales")
    scales = [
        site.kept(each[1:-1] if last else each[2:]) if each is not None and each.size else None
        for each in given
    ]
    sizes = tuple(shape[2:] for shape in site.shapes)
    if sizes == site.source.sizes:
        draft.bind(operator, site.source, last)
        return
    if scales[0] and all(each == scales[0] for each in scales) and rule != "align_corners":
        options: dict[str, Any] | None = {"scale": one_or_each(map(short, scales[0]))}
    else:
        options = next(layouts.sizing(draft, site.source, sizes), None)
    if options is None:
        raise operator.refuse("its size is neither fixed, a multiple, nor a tensor's", FIX_THE_SIZE)
    if mode == "nearest":
        rounding = attributes.get("nearest_mode", "floor" if old else "round_prefer_floor")
        if not _picks_as_pytorch(site, scales, rule, rounding):
            raise operator.refuse(f"`{rule}` with `{rounding}` picks other cells than `upsample`")
    else:
        rule = "half_pixel" if rule == "pytorch_half_pixel" and 1 not in sizes[0] else rule
        if mode != "linear" or attributes.get("antialias"):
            raise operator.refuse("`upsample` is nearest or linear, with no antialiasing")
        if rule not in ("half_pixel", "align_corners"):
            raise operator.refuse(f"`upsample` does not place its samples as `{rule}` does")
        options |= {"mode": "linear"} | ({"align_corners": True} if rule != "half_pixel" else {})
    like = options.pop("like", None)
    layer = draft.add("upsample", operator, [site.source], site.shapes, options=options, like=like)
    draft.bind(operator, layer, last)


def _picks_as_pytorch(site: Plane, scales: list[Any], rule: str, rounding: str) -> bool:
    if (rule, rounding) == ("asymmetric", "floor"):
        return True
    nearest = ops.Resize(None, None, "nearest", False)
    for sizes, shape, factors in zip(site.source.sizes, site.shapes, scales, strict=True):
        for axis, (size, output) in enumerate(zip(sizes, shape[2:], strict=True)):
            scale, cells = factors[axis] if factors else output / size, np.arange(output)
            places = {
                "asymmetric": cells / scale,
                "half_pixel": (cells + 0.5) / scale - 0.5,
                "pytorch_half_pixel": ((cells + 0.5) / scale - 0.5) * (output > 1),
                "tf_half_pixel_for_nn": (cells + 0.5) / scale,
                "align_corners": cells * (size - 1) / max(output - 1, 1),
            }.get(rule)
            ours = shaping.resize(np.arange(size)[None, None], nearest, [output])[0, 0]
            if places is None or (_ROUNDINGS[rounding](places).clip(0, size - 1) != ours).any():
                return False
    return True


def pad(draft: Draft, operator: Operator) -> None:
    """A pad that cannot be written may still become the padding of the layer after it."""
    rank, axes = draft.view(operator).places[0].ndim, draft.constant(operator, 3)
    pads = np.zeros((len(draft.probes), rank, 2), int)
    written = np.reshape(draft.values(operator, 1, "pads"), (len(pads), 2, -1))
    pads[:, slice(None) if axes is None else axes] = written.swapaxes(1, 2)
    if pads.max() <= 0:

        def cut(x: Array, probe: int) -> Array:
            ends = zip(pads[probe], x.shape, strict=True)
            return x[tuple(slice(-before, size + after) for (before, after), size in ends)]

        moving.move(draft, operator, cut, picks=True)
        return
    source, last = layouts.natural(draft, operator.inputs[0])
    if pads.min() < 0 or pads[:, [0, -1 if last else 1]].any():
        raise operator.refuse("a spec pads only the spatial axes, and does not crop as it pads")
    pads = pads[:, 1:-1] if last else pads[:, 2:]
    mode, value = (
        _PAD_MODES[operator.attributes.get("mode", "constant")],
        draft.constant(operator, 2, "value"),
    )
    options: dict[str, Any] = (
        {"amount": amounts(pads[0].tolist())} if (pads == pads[0]).all() else {}
    )
    if mode != "zeros":
        options["mode"] = mode
    elif value is not None and value.any():
        options["value"] = short(value.item())
    layer = draft.add(
        "pad", operator, [source], draft.shapes(operator.output, last), options=options
    )
    if "amount" not in options:
        layer.weights = {"amounts": pads}
        layer.refusal = operator.problem("its amount follows the input's size", FIX_THE_SIZE)
    elif not np.isfinite(options.get("value", 0)):
        layer.refusal = operator.problem("a spec pads with finite values only")
    draft.bind(operator, layer, last)
