"""Convolution and pooling. A padding is right if its windows are the model's at every probe."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convspec.arithmetic.window import PaddingWord, Window, one_or_each
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import FIX_THE_SIZE, DraftLayer, amounts, as_pairs
from convspec.importer.model import Operator
from convspec.importer.operators.spatial_input import SpatialInput, spatial_input
from convspec.support.arrays import Array

Pairs = Sequence[tuple[int, int]]
#: What a convolution's options are when they are left out.
CONV_DEFAULTS = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": True}
_WORDS: tuple[PaddingWord, ...] = ("same_upper", "causal", "full")


def conv(draft: Draft, operator: Operator) -> None:
    weight = draft.constant(operator, 1)
    site, bare = sliding(draft, operator, weight.shape[2:])
    source, pads = site.source, _pads(operator, site, bare)
    mode = source.options.get("mode", "zeros")
    attempts = [(source, pads, "zeros")]
    if (
        source.kind == "pad"
        and "value" not in source.options
        and (mode == "zeros" or not pads.any())
    ):
        attempts.insert(0, (source.sources[0], pads + _pads_of(source), mode))
    for source, pads, mode in attempts:
        for padding, windows in _paddings(operator, bare, pads):
            if _agree(windows, source, pads, site.shapes):
                options = {"padding": padding}
                options |= {} if mode == "zeros" else {"padding_mode": mode}
                add_filters(draft, operator, site._replace(source=source), bare, weight, options)
                return
    raise operator.refuse("its padding follows the size in a way that no word does", FIX_THE_SIZE)


def pool(draft: Draft, operator: Operator) -> None:
    site, bare = sliding(draft, operator, operator.attributes["kernel_shape"])
    source, pads, largest = site.source, _pads(operator, site, bare), operator.type == "MaxPool"
    if not largest and any(window.dilation > 1 for window in bare):
        raise operator.refuse("an average pool has no dilation")
    counted = pads * operator.attributes.get("count_include_pad", 0)
    attempts = [(source, pads, counted)]
    filler = {"value": -np.inf} if largest else {}
    if source.kind == "pad" and {**source.options, "amount": 0} == {"amount": 0, **filler}:
        border = _pads_of(source)
        attempts.insert(0, (source.sources[0], pads + border, counted + border))
    if all(window.kernel == window.stride == 1 for window in bare) and not pads.any():
        draft.bind(operator, source)
        return
    for source, pads, counted in attempts:
        candidates = _pool_paddings(operator, bare, pads, largest)
        for options, windows in sorted(candidates, key=lambda each: _oddness(operator, each[0])):
            declared = _declared(windows, source) * options.get("count_include_pad", True)
            if _agree(windows, source, pads, site.shapes) and (
                largest
                or _divisors(bare, source, pads, counted, site.shapes)
                == _divisors(bare, source, pads, declared, site.shapes)
            ):
                kind, options = "max_pool" if largest else "avg_pool", _pool_options(bare, options)
                draft.bind(
                    operator, draft.add(kind, operator, [source], site.shapes, options=options)
                )
                return
    raise operator.refuse("no pool of a spec has its padding")


def less_padded(
    draft: Draft, layer: DraftLayer, cuts: Pairs, shapes: list[ArrayShape]
) -> DraftLayer | None:
    """A convolution whose result is cropped, as in a causal one, is one with less padding."""
    padding = layer.options.get("padding")
    if layer.kind != "conv" or layer.options["stride"] != 1 or isinstance(padding, str):
        return None
    pads = np.broadcast_to(as_pairs(padding, layer.rank) - cuts, (len(shapes), layer.rank, 2))
    if pads.min() < 0:
        return None
    for padding, windows in _paddings(layer.operator, bare_windows(layer), pads):
        if _agree(windows, layer.sources[0], pads, shapes):
            return draft.copy(layer, shapes, layer.options | {"padding": padding})
    return None


def bare_windows(layer: DraftLayer) -> list[Window]:
    """A convolution's windows, without their padding."""
    keys = ("kernel", "stride", "dilation")
    axes = zip(
        *(np.broadcast_to(layer.options[key], layer.rank).tolist() for key in keys), strict=True
    )
    return [Window(*axis) for axis in axes]


def sliding(
    draft: Draft, operator: Operator, kernel: Sequence[int]
) -> tuple[SpatialInput, list[Window]]:
    ones = [1] * len(kernel)
    strides, dilations = (operator.attributes.get(key, ones) for key in ("strides", "dilations"))
    site = spatial_input(draft, operator, lambda axis: kernel[axis] == 1)
    return site, site.kept([Window(*axis) for axis in zip(kernel, strides, dilations, strict=True)])


def add_filters(
    draft: Draft,
    operator: Operator,
    site: SpatialInput,
    bare: list[Window],
    weight: Array,
    padding: dict[str, Any],
) -> None:
    bias, groups = draft.constant(operator, 2), operator.attributes.get("group", 1)
    channels, depthwise = site.shapes[0][1], 1 < groups == site.source.channels
    kernel = [window.kernel for window in bare]
    options: dict[str, Any] = {} if depthwise and channels == groups else {"channels": channels}
    options |= {"kernel": one_or_each(kernel), **CONV_DEFAULTS, **padding}
    options["stride"] = one_or_each(window.stride for window in bare)
    options["dilation"] = one_or_each(window.dilation for window in bare)
    options |= {"groups": "depthwise" if depthwise else groups, "bias": bias is not None}
    weights = {"weight": weight.reshape(*weight.shape[:2], *kernel)}
    weights |= {} if bias is None else {"bias": bias}
    kind = "conv" if operator.type == "Conv" else "conv_transpose"
    layer = draft.add(kind, operator, [site.source], site.shapes, options=options, weights=weights)
    draft.bind(operator, layer)


def _pads(operator: Operator, site: SpatialInput, bare: list[Window]) -> Array:
    """The operator's own padding, by probe, axis and side."""
    rule = operator.attributes.get("auto_pad", "NOTSET")
    if rule.startswith("SAME"):
        pads = _declared([window.padded("same_upper") for window in bare], site.source)
        return pads if rule == "SAME_UPPER" else pads[..., ::-1]
    written = np.reshape(operator.attributes.get("pads", [0] * 8), (2, -1)).T
    return np.array([site.kept(written.tolist())] * len(site.shapes))


def _pads_of(pad: DraftLayer) -> Array:
    if "amount" in pad.options:
        return as_pairs(pad.options["amount"], pad.rank)
    return pad.weights["amounts"]


def _declared(windows: list[Window], source: DraftLayer) -> Array:
    return np.array(
        [
            [w.at(size).padding for w, size in zip(windows, sizes, strict=True)]
            for sizes in source.sizes
        ]
    )


def _paddings(
    operator: Operator, bare: list[Window], pads: Array
) -> Iterator[tuple[Any, list[Window]]]:
    """Candidates for `padding`, the plainest first."""

    def numbers(pairs: Pairs) -> tuple[Any, list[Window]]:
        axes = zip(bare, pairs, strict=True)
        return amounts(pairs), [w._replace(before=pair[0], after=pair[1]) for w, pair in axes]

    written, strided = pads[0].tolist(), any(window.stride > 1 for window in bare)
    even = numbers([(before, before) for before, _ in written])
    automatic = strided and operator.attributes.get("auto_pad") == "SAME_UPPER"
    if not automatic:
        yield even
    for word in _WORDS:
        shown = "same" if word == "same_upper" and not strided else word
        yield shown, [window.padded(word) for window in bare]
    yield numbers(written)


def _pool_paddings(
    operator: Operator, bare: list[Window], pads: Array, largest: bool
) -> Iterator[tuple[dict[str, Any], list[Window]]]:
    for padding, windows in _paddings(operator, bare, pads):
        word = isinstance(padding, str)
        if not word and any(max(w.before, w.after) > w.kernel // 2 for w in windows):
            continue
        counted = bool(operator.attributes.get("count_include_pad")) if padding else True
        for ceil_mode in (False, True):
            for counts in (True,) if largest else (counted, not counted):
                options = {"padding": padding, "ceil_mode": ceil_mode}
                options |= {} if largest else {"count_include_pad": counts}
                yield options, [window._replace(ceil_mode=ceil_mode) for window in windows]


def _oddness(operator: Operator, options: dict[str, Any]) -> tuple[bool, bool]:
    """Uneven numbers are the last resort, and the model's own `ceil_mode` is tried first."""
    asked = bool(operator.attributes.get("ceil_mode"))
    return np.ndim(options["padding"]) == 2, options["ceil_mode"] != asked


def _pool_options(bare: list[Window], chosen: dict[str, Any]) -> dict[str, Any]:
    kernel = one_or_each(window.kernel for window in bare)
    options = {
        "stride": one_or_each(window.stride for window in bare),
        "dilation": one_or_each(window.dilation for window in bare),
        **chosen,
    }
    defaults = {"stride": kernel, "dilation": 1, "padding": 0, "ceil_mode": False}
    defaults["count_include_pad"] = chosen["padding"] not in ("same", "same_upper")
    return {"kernel": kernel} | {
        key: each for key, each in options.items() if each != defaults[key]
    }


def _agree(
    windows: list[Window], source: DraftLayer, pads: Array, shapes: list[ArrayShape]
) -> bool:
    """Windows are the same if they start at the same cell and are as many."""
    outputs = tuple(tuple(map(Window.output, windows, sizes)) for sizes in source.sizes)
    same_start = np.array_equal(_declared(windows, source)[..., 0], pads[..., 0])
    return same_start and outputs == tuple(shape[2:] for shape in shapes)


def _divisors(
    bare: list[Window], source: DraftLayer, pads: Array, counted: Array, shapes: list[ArrayShape]
) -> list[list[int]]:
    """How many cells each average is over, when this much of the padding is counted."""
    divisors = []
    for probe, sizes in enumerate(source.sizes):
        for axis, window in enumerate(bare):
            starts = np.arange(shapes[probe][axis + 2]) * window.stride - pads[probe, axis, 0]
            low, high = -counted[probe, axis, 0], sizes[axis] + counted[probe, axis, 1]
            divisors.append((np.minimum(starts + window.span, high) - starts.clip(low)).tolist())
    return divisors
