"""Merging layers that a person would write as one, and giving constants a layer to live in."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from convspec.arithmetic.window import one_or_each
from convspec.importer.draft_layer import NORMS, WEIGHTED, DraftLayer, needed, short
from convspec.language.kinds.base import FUNCTIONS
from convspec.support.arrays import Array
from convspec.weights.folding import scaled_filters

#: Constants for up to this many channels are written in the spec, and the others are weights.
_MOST_WRITTEN = 4
_LARGEST_FILTER = 49
_LONGEST_SUM = 100


def merge(
    layers: list[DraftLayer], outputs: Iterable[DraftLayer], is_module: bool
) -> tuple[list[DraftLayer], list[str]]:
    """The layers, and notes for the user. Of a module, it is known which numbers are learned, and
    no merge may change that."""
    outputs = list(outputs)
    for rule in (_merge_constants, _merge_activation, _merge_repeats):
        readers = Counter([*outputs, *(each for layer in layers for each in layer.sources)])
        # Others refer to the later layer, so it takes over, in the earlier one's place.
        places: dict[DraftLayer, int] = {}
        for place, layer in enumerate(layers):
            places[layer] = place
            while len(layer.sources) == 1 and readers[source := layer.sources[0]] == 1:
                if not rule(source, layer):
                    break
                places[layer] = places.pop(source)
        layers = sorted(places, key=places.__getitem__)
    latest: dict[object, DraftLayer] = {}
    for layer in layers:
        _lengthen_sum(layer, readers)
        # Any layer of the right size would do, and the nearest reads best.
        layer.like = layer.like and latest.get(layer.sizes, layer.like)
        if "dtype" not in layer.options:
            latest[layer.sizes] = layer
    layers = needed(layers, outputs)
    for layer in layers:
        _drop_neutral_weights(layer, is_module)
        _write_few_numbers(layer)
        if is_module:
            _write_fixed_filter(layer)
    invented = [] if is_module else [layer for layer in layers if _became_a_norm(layer)]
    layers = [each for layer in layers for each in _scale_and_shift(layer, is_module)]
    notes = []
    if invented:
        notes.append(
            f"a scale and a shift for each channel, as at {invented[0].operator}, are written as a "
            f"`batch_norm` whose statistics are 0 and 1"
        )
    _share_weights(layers)
    return layers, notes


def _merge_constants(source: DraftLayer, layer: DraftLayer) -> bool:
    if layer.kind != "affine" or not _keeps_training(source, layer):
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
    elif source.kind in NORMS or (source.kind in WEIGHTED and _is_bias(source, layer)):
        weights["weight"] = _scaled(source, np.broadcast_to(scale, source.channels))
        bias = weights.get("bias", 0) * scale + shift
        weights["bias"] = np.broadcast_to(bias, source.channels)
        options |= {"bias": True} if source.kind in WEIGHTED else {}
    else:
        return False
    _take_over(layer, source, options, weights)
    return True


def _keeps_training(source: DraftLayer, affine: DraftLayer) -> bool:
    """Whether the two, merged, learn as they do apart. A frozen norm is merged all the same."""
    if affine.learned:
        return (
            source.kind not in ("affine", "input") and source.operator.path == affine.operator.path
        )
    return not source.learned or source.kind in WEIGHTED


def _is_bias(source: DraftLayer, affine: DraftLayer) -> bool:
    """A scale alone stays a layer, as ConvNeXt's is, and so do numbers that a person wrote."""
    shift = affine.weights["shift"]
    is_added = affine.operator.type == "Add" if affine.learned else shift.any()
    return shift.size == source.channels and bool(is_added)


def _scaled(layer: DraftLayer, scale: Array) -> Array:
    weight = layer.weights["weight"]
    if (scale == 1).all():
        return weight
    groups = layer.channels // weight.shape[1] if layer.kind == "conv_transpose" else None
    return scaled_filters(weight, scale.astype(np.float32), groups)


def _merge_activation(source: DraftLayer, layer: DraftLayer) -> bool:
    plain = layer.kind in FUNCTIONS and not layer.options
    if source.learned and "".join(layer.operator.path[-1:]).isdigit():
        return False  # It keeps its place in a Sequential, so that the later numbers hold.
    if not plain or source.kind not in WEIGHTED or "activation" in source.options:
        return False
    _take_over(layer, source, source.options | {"activation": layer.kind}, source.weights)
    return True


def _merge_repeats(source: DraftLayer, layer: DraftLayer) -> bool:
    """Keras upsamples one axis at a time."""
    if any(each.kind != "upsample" or [*each.options] != ["scale"] for each in (source, layer)):
        return False
    first, second = (np.broadcast_to(each.options["scale"], layer.rank) for each in (source, layer))
    if (np.minimum(first, second) != 1).any() or (first * second % 1).any():
        return False
    _take_over(layer, source, {"scale": one_or_each((first * second).tolist())}, {})
    return True


def _take_over(
    layer: DraftLayer, source: DraftLayer, options: dict[str, Any], weights: dict[str, Array]
) -> None:
    layer.kind, layer.operator, layer.like = source.kind, source.operator, source.like
    layer.sources, layer.options, layer.weights = source.sources, options, weights
    layer.learned = source.learned or (layer.learned and layer.kind != "affine")


def _lengthen_sum(layer: DraftLayer, readers: Counter[DraftLayer]) -> None:
    """ONNX adds two tensors at a time, and a spec any number."""
    if layer.kind != "add":
        return
    first, *others = layer.sources
    alone = first.kind == "add" and readers[first] == 1 and first.options == layer.options
    if alone and first.operator.path == layer.operator.path and len(first.sources) < _LONGEST_SUM:
        layer.sources = [*first.sources, *others]


def _drop_neutral_weights(layer: DraftLayer, is_module: bool) -> None:
    """ONNX gives every norm a gain and a bias, even one that learns none."""
    if layer.kind not in NORMS:
        return
    weights, by_default = layer.weights, layer.kind != "instance_norm"
    neutral = (weights["weight"] == 1).all() and not weights["bias"].any()
    has_weights = layer.learned or not neutral or (by_default and not is_module)
    if not has_weights:
        del weights["weight"], weights["bias"]
    if has_weights != by_default:
        layer.options["affine"] = has_weights


def _write_few_numbers(layer: DraftLayer) -> None:
    few = all(array.size <= _MOST_WRITTEN for array in layer.weights.values())
    if layer.kind in ("input", "affine") and few and not layer.learned:
        defaults = {"mean": 0, "std": 1, "scale": 1, "shift": 0}
        written = {key: one_or_each(map(short, array)) for key, array in layer.weights.items()}
        layer.options |= {key: each for key, each in written.items() if each != defaults[key]}
        layer.weights = {}


def _write_fixed_filter(layer: DraftLayer) -> None:
    """One small kernel that every channel has and that is not learned, such as a blur."""
    if layer.kind != "conv" or layer.learned or [*layer.weights] != ["weight"]:
        return
    weight = layer.weights["weight"]
    kernel, is_apart = weight[0, 0], "channels" not in layer.options
    if is_apart and kernel.size <= _LARGEST_FILTER and (weight == kernel).all():
        kept = {
            key: x for key, x in layer.options.items() if key not in ("kernel", "groups", "bias")
        }
        layer.options = {"weight": np.vectorize(short, [object])(kernel).tolist(), **kept}
        layer.weights = {}


def _became_a_norm(layer: DraftLayer) -> bool:
    """A scale and a shift for each channel are what Keras exports a batch norm as. After a product
    they are rather those of a gate or a response norm."""
    if layer.kind != "affine" or not layer.weights or layer.sources[0].kind == "mul":
        return False
    scale, shift = (np.broadcast_to(layer.weights[x], layer.channels) for x in ("scale", "shift"))
    if not shift.any():
        return False
    statistics = {"running_mean": 0 * scale, "running_var": np.full_like(scale, 1 - 1e-5)}
    layer.kind, layer.weights = "batch_norm", {"weight": scale, "bias": shift, **statistics}
    return True


def _scale_and_shift(layer: DraftLayer, is_module: bool) -> list[DraftLayer]:
    """The layers that hold an `affine`'s numbers as weights. They learn what a module does, and of
    another model everything."""
    if layer.kind != "affine" or not layer.weights:
        return [layer]
    operator, layers = layer.operator, [layer.sources[0]]
    parameter = "mul" if operator.type in ("Mul", "Div") else "add"
    for kind, key, neutral in (("mul", "scale", 1), ("add", "shift", 0)):
        values, is_parameter = layer.weights[key], layer.learned and kind == parameter
        if not is_parameter and (values == neutral).all():
            continue
        learns = is_parameter or not is_module
        if kind == "mul" and learns and values.size == layer.channels:
            weights = {"weight": values}
            layers.append(DraftLayer("scale", operator, layers[-1:], layer.shapes, {}, weights))
            continue
        weight = values.reshape(-1, *[1] * layer.rank)
        shapes = [(shape[0], *weight.shape) for shape in layer.shapes]
        options = {"shape": [*weight.shape], "learn": learns}
        constant = DraftLayer("constant", operator, [], shapes, options, {"weight": weight})
        options = {"broadcast": True} if kind == "add" else {}
        layers += [
            constant,
            DraftLayer(kind, operator, [layers[-1], constant], layer.shapes, options),
        ]
    last = layers[-1]
    if len(layers) == 1:  # Its numbers cancelled out.
        last = DraftLayer("identity", operator, layers, layer.shapes)
    layer.kind, layer.sources = last.kind, last.sources
    layer.options, layer.weights = last.options, last.weights
    return [*layers[1:-1], layer]


def _share_weights(layers: list[DraftLayer]) -> None:
    """Only where the model reads one tensor twice: equal values alone may be chance."""
    owners: dict[tuple[str, str], DraftLayer] = {}
    for layer in layers:
        is_norm = layer.learned and layer.kind in NORMS
        if layer.weights and (is_norm or layer.kind in (*WEIGHTED, "embedding")):
            if layer.learned:
                tensor = ".".join(layer.operator.path)
            else:
                tensor = layer.operator.inputs[0 if layer.kind == "embedding" else 1]
            owner = owners.setdefault((layer.kind, tensor), layer)
            alike = owner is not layer and owner.weights.keys() == layer.weights.keys()
            if alike and all(np.array_equal(v, layer.weights[k]) for k, v in owner.weights.items()):
                layer.share, layer.weights = owner, {}
