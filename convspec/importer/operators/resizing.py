"""Resizing."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.backends.numpy import shaping
from convspec.graph import ops
from convspec.importer import arranging
from convspec.importer.axis_layout import AxisLayout
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, amounts, short
from convspec.importer.model import Operator
from convspec.importer.operators.spatial_input import SpatialInput, spatial_input
from convspec.support.arrays import Array

_PYTORCH_CUBIC = -0.75
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


def resize(draft: Draft, operator: Operator) -> None:
    attributes, old, view = operator.attributes, draft.model.opset < 11, draft.view(operator)
    mode = attributes.get("mode", "nearest").removeprefix("bi")
    rule = attributes.get("coordinate_transformation_mode", "asymmetric" if old else "half_pixel")
    changed = np.ravel(np.not_equal(view.shapes, draft.shapes(operator.output)).any(0))
    if changed[0] or (changed[1] and changed[-1]) or rule == "tf_crop_and_resize":
        raise operator.refuse("a spec resizes only whole spatial axes")
    layout = AxisLayout.last(view.ndim) if changed[1] else None
    if layout:
        source = arranging.need(draft, view, layout)
        site = SpatialInput(source, [*range(source.rank)], draft.shapes(operator.output, layout))
    else:
        site = spatial_input(draft, operator, lambda axis: True)
    scales = [
        each and site.kept(each[1:-1] if layout else each[2:])
        for each in _scales(draft, operator, view.ndim)
    ]
    sizes = tuple(shape[2:] for shape in site.shapes)
    fixed_scales = scales[0] if all(each == scales[0] for each in scales) else None
    # A scale near 1 changes nothing at the probes, but does at a larger size.
    if sizes == site.source.sizes and (len(set(sizes)) == 1 or {*(fixed_scales or [1])} == {1}):
        draft.bind(operator, site.source, layout)
        return
    ways = [*arranging.sizing(draft, site.source, sizes)]
    if fixed_scales and (rule != "align_corners" or sizes == site.source.sizes):
        ways.insert(0, {"scale": one_or_each(map(_as_written, fixed_scales))})
    if not ways:
        raise operator.refuse("its size is neither fixed, a multiple, nor a tensor's", FIX_THE_SIZE)
    if mode == "linear" and rule == "asymmetric":
        draft.bind(operator, _blended_from_the_start(draft, operator, site, ways[0]), layout)
        return
    if mode == "nearest":
        rounding = attributes.get("nearest_mode", "floor" if old else "round_prefer_floor")
        ways = [way for way in ways if _picks_alike(site, way, scales, rule, rounding)]
        if not ways:
            raise operator.refuse(f"`{rule}` with `{rounding}` picks other cells than `upsample`")
    options = ways[0] if mode == "nearest" else ways[0] | _blending(operator, site, mode, rule)
    like = options.pop("like", None)
    layer = draft.add("upsample", operator, [site.source], site.shapes, options=options, like=like)
    draft.bind(operator, layer, layout)


def _scales(draft: Draft, operator: Operator, rank: int) -> list[list[float]]:
    """At each probe, the scale of every axis. It is empty where sizes are given instead."""
    found = []
    for given in draft.values(operator, 1 if draft.model.opset < 11 else 2, "scales"):
        scales = np.ones(rank if given is not None and given.size else 0)
        if scales.size:
            scales[operator.attributes.get("axes", slice(None))] = given
        found.append(scales.tolist())
    return found


def _as_written(scale: float) -> float:
    """The simple fraction that float32 rounded, since a size times a near miss is one short."""
    fraction = float(Fraction(scale).limit_denominator(1024))
    return fraction if np.float32(fraction) == scale and fraction % 1 else short(scale)


def _blending(operator: Operator, site: SpatialInput, mode: str, rule: str) -> dict[str, Any]:
    attribute, sizes = operator.attributes.get, site.shapes[0][2:]
    shrinks = np.less(sizes, site.source.sizes[0]).any()
    if attribute("antialias") and (shrinks or mode == "cubic"):
        raise operator.refuse("`upsample` has no antialiasing")
    if mode == "cubic" and (
        attribute("cubic_coeff_a", _PYTORCH_CUBIC) != _PYTORCH_CUBIC or attribute("exclude_outside")
    ):
        raise operator.refuse("its cubic is not PyTorch's, which is that of `upsample`")
    if rule == "align_corners":
        return {"mode": mode, "align_corners": True}
    if rule == "half_pixel" or (rule == "pytorch_half_pixel" and 1 not in sizes):
        return {"mode": mode}
    raise operator.refuse(f"`upsample` does not place its samples as `{rule}` does")


def _blended_from_the_start(
    draft: Draft, operator: Operator, site: SpatialInput, options: dict[str, Any]
) -> DraftLayer:
    """The old Upsample and TensorFlow 1 put output i at input i / scale. For a whole scale that is
    the running mean, over `scale` cells, of nearest upsampling."""
    scales = np.broadcast_to(options.get("scale", 0.5), site.source.rank)
    if (scales % 1).any():
        raise operator.refuse("`upsample` places samples as `asymmetric` only for a whole scale")
    extras = (scales.astype(int) - 1).tolist()
    longer = [(*shape[:2], *np.add(shape[2:], extras).tolist()) for shape in site.shapes]
    border = {"amount": amounts((0, extra) for extra in extras), "mode": "replicate"}
    window = {"kernel": options["scale"], "stride": 1}
    layer = draft.add("upsample", operator, [site.source], site.shapes, options=options)
    layer = draft.add("pad", operator, [layer], longer, options=border)
    return draft.add("avg_pool", operator, [layer], site.shapes, options=window)


def _picks_alike(
    site: SpatialInput, options: dict[str, Any], scales: list[Any], rule: str, rounding: str
) -> bool:
    """Whether `upsample` takes the model's cells. By a scale it may take others than by a size."""
    if (rule, rounding) == ("asymmetric", "floor"):
        return True
    written = np.broadcast_to(options.get("scale", 0), site.source.rank).tolist()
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
            nearest = ops.Resize((written[axis],), None, "nearest", False)
            ours = shaping.resize(np.arange(size)[None, None], nearest, [output])[0, 0]
            if places is None or (_ROUNDINGS[rounding](places).clip(0, size - 1) != ours).any():
                return False
    return True
