"""Merging layers that a person would write as one, and giving constants a layer to live in."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.backends.arrays import scaled_filters
from convspec.importer.layer import WEIGHTED, Layer, needed, short
from convspec.language.kinds.base import FUNCTIONS
from convspec.support.arrays import Array

_NORMS = ("batch_norm", "group_norm", "instance_norm", "layer_norm")
#: Constants for up to this many channels are written in the spec, and the others are weights.
_MOST_WRITTEN = 4
_LONGEST_SUM = 100


def fold(layers: list[Layer], outputs: Iterable[Layer]) -> tuple[list[Layer], list[str]]:
    """The layers, and notes for the user. A merged layer is the later of the two objects, so that
    whatever referred to its result still does, and it takes the place of the earlier."""
    outputs = list(outputs)
    for merge in (_merge_constants, _merge_activation, _merge_repeats):
        readers = Counter([*outputs, *(each for layer in layers for each in layer.sources)])
        places: dict[Layer, int] = {}
        for place, layer in enumerate(layers):
            places[layer] = place
            while len(layer.sources) == 1 and readers[source := layer.sources[0]] == 1:
                if not merge(source, layer):
                    break
                places[layer] = places.pop(source)
        layers = sorted(places, key=places.__getitem__)
    latest: dict[object, Layer] = {}
    for layer in layers:
        _lengthen_sum(layer, readers)
        # Any layer of the right size would do, and the nearest reads best.
        layer.like = layer.like and latest[layer.sizes]
        if "dtype" not in layer.options:
            latest[layer.sizes] = layer
    layers = needed(layers, outputs)
    invented = [layer for layer in layers if _finish(layer)]
    _share_weights(layers)
    note = (
        f"a scale and a shift for each channel, as at {invented[0].operator}, are written as a "
        f"`batch_norm` whose statistics are 0 and 1"
        if invented
        else None
    )
    return layers, [note] if note else []


def _merge_constants(source: Layer, layer: Layer) -> bool:
    if layer.kind != "affine":
        return False
    scale, shift = layer.weights["scale"], layer.weights["shift"]
    options, weights = dict(source.options), dict(source.weights)
    if source.kind == "affine":
        weights = {"scale": weights["scale"] * scale, "shift": weights["shift"] * scale + shift}
    elif source.kind == "input" and (scale > 0).all() and "dtype" not in options:
        if max(scale.size, shift.size) > _MOST_WRITTEN:
            return False
        std = weights.get("std", 1) / scale
        weights = {"mean": weights.get("mean", 0) - shift * std, "std": std}
    elif source.kind in _NORMS or (source.kind in WEIGHTED and _is_bias(source, shift)):
        weights["weight"] = _scaled(source, np.broadcast_to(scale, source.channels))
        bias = weights.get("bias", 0) * scale + shift
        weights["bias"] = np.broadcast_to(bias, source.channels)
        options |= {"bias": True} if source.kind in WEIGHTED else {}
    else:
        return False
    _take_over(layer, source, options, weights)
    return True


def _is_bias(source: Layer, shift: Array) -> bool:
    """A scale alone stays a layer, as ConvNeXt's is, and so do numbers that a person wrote."""
    return shift.size == source.channels and bool(shift.any())


def _scaled(layer: Layer, scale: Array) -> Array:
    weight = layer.weights["weight"]
    if (scale == 1).all():
        return weight
    groups = layer.channels // weight.shape[1] if layer.kind == "conv_transpose" else None
    return scaled_filters(weight, scale.astype(np.float32), groups)


def _merge_activation(source: Layer, layer: Layer) -> bool:
    plain = layer.kind in FUNCTIONS and not layer.options
    if not plain or source.kind not in WEIGHTED or "activation" in source.options:
        return False
    _take_over(layer, source, source.options | {"activation": layer.kind}, source.weights)
    return True


def _merge_repeats(source: Layer, layer: Layer) -> bool:
    """Keras upsamples one axis at a time."""
    if any(each.kind != "upsample" or [*each.options] != ["scale"] for each in (source, layer)):
        return False
    first, second = (np.broadcast_to(each.options["scale"], layer.rank) for each in (source, layer))
    if (np.minimum(first, second) != 1).any() or (first * second % 1).any():
        return False
    _take_over(layer, source, {"scale": one_or_each((first * second).tolist())}, {})
    return True


def _take_over(
    layer: Layer, source: Layer, options: dict[str, Any], weights: dict[str, Array]
) -> None:
    layer.kind, layer.operator, layer.like = source.kind, source.operator, source.like
    layer.sources, layer.options, layer.weights = source.sources, options, weights


def _lengthen_sum(layer: Layer, readers: Counter[Layer]) -> None:
    """ONNX adds two tensors at a time."""
    if layer.kind != "add":
        return
    first, *others = layer.sources
    alone = first.kind == "add" and readers[first] == 1
    if alone and first.operator.path == layer.operator.path and len(first.sources) < _LONGEST_SUM:
        layer.sources = [*first.sources, *others]


def _finish(layer: Layer) -> bool:
    """Settles where a layer's numbers go. True if it had to become a batch norm."""
    weights = layer.weights
    if layer.kind == "instance_norm":
        if (weights["weight"] == 1).all() and not weights["bias"].any():
            layer.weights = {}
        else:
            layer.options["affine"] = True
    if layer.kind not in ("input", "affine"):
        return False
    if all(array.size <= _MOST_WRITTEN for array in weights.values()):
        defaults = {"mean": 0, "std": 1, "scale": 1, "shift": 0}
        written = {key: one_or_each(map(short, array)) for key, array in weights.items()}
        layer.options |= {key: each for key, each in written.items() if each != defaults[key]}
        layer.weights = {}
        return False
    scale, shift = (np.broadcast_to(weights[key], layer.channels) for key in ("scale", "shift"))
    if not shift.any():
        layer.kind, layer.weights = "scale", {"weight": scale}
        return False
    statistics = {
        "running_mean": np.zeros_like(scale),
        "running_var": np.full_like(scale, 1 - 1e-5),
    }
    layer.kind, layer.weights = "batch_norm", {"weight": scale, "bias": shift, **statistics}
    return True


def _share_weights(layers: list[Layer]) -> None:
    """Only where the model reads one tensor twice: equal values alone may be chance."""
    owners: dict[tuple[str, str], Layer] = {}
    for layer in layers:
        if layer.kind in (*WEIGHTED, "embedding"):
            tensor = layer.operator.inputs[0 if layer.kind == "embedding" else 1]
            owner = owners.setdefault((layer.kind, tensor), layer)
            alike = owner is not layer and owner.weights.keys() == layer.weights.keys()
            if alike and all(np.array_equal(v, layer.weights[k]) for k, v in owner.weights.items()):
                layer.share, layer.weights = owner, {}
