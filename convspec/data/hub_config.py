"""What a repository on the Hugging Face Hub says of its model's preprocessing and classes."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from convspec.data.labels import IMAGENET, labels_in, read_labels
from convspec.diagnostics import SpecError, error
from convspec.language.stated import Stated
from convspec.weights import hub

_TIMM_FITS = {"center": "crop", "squash": "stretch", "border": "letterbox"}
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
#: From this size on, the processors that have a `crop_pct` stretch the image instead.
_NO_CROP_FROM = 384


class Configuration(NamedTuple):
    """`mean` and `std` are for a white of 1."""

    stated: Stated = Stated()
    labels: tuple[str, ...] = ()


def read(address: hub.Address) -> Configuration:
    config = _json(address, "config.json")
    is_timm = "architecture" in config or "pretrained_cfg" in config
    preprocessor = {} if is_timm else _json(address, "preprocessor_config.json")
    try:
        if is_timm:
            merged = {**config.get("pretrained_cfg", {}), **config}
            return of_timm(merged, config.get("num_classes"))
        return Configuration(Stated.of(_of_preprocessor(preprocessor)), _labels(config))
    except (SpecError, TypeError, AttributeError, LookupError, ZeroDivisionError) as problem:
        reason = problem.diagnostics[0].message if isinstance(problem, SpecError) else problem
        message = f"cannot read the configuration of {address}: {reason}"
        help = "download the weights, give that file, and state the rest in the spec"
        raise error("bad-weights", message, help) from None


def _json(address: hub.Address, file: str) -> Mapping[str, Any]:
    path = hub.fetch(address, file)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (ValueError, TypeError):
        raise error("bad-weights", f"{address._replace(file=file)} is not JSON") from None


def of_timm(config: Mapping[str, Any], classes: int | None) -> Configuration:
    """From a `pretrained_cfg`. timm lists the names of every set of classes but ImageNet's."""
    is_cropped = config.get("crop_pct")
    keywords = {
        "mean": config.get("mean"),
        "std": config.get("std"),
        "fit": _TIMM_FITS[config.get("crop_mode") or "center"] if is_cropped else None,
        "crop_fraction": min(config["crop_pct"], 1) if is_cropped else None,
        "interpolation": config.get("interpolation"),
    }
    labels = _labels(config) or (read_labels(IMAGENET) if classes == 1000 else ())
    return Configuration(Stated.of(keywords), labels)


def _of_preprocessor(config: Mapping[str, Any]) -> dict[str, Any]:
    if not {"image_mean", "size"} & config.keys():
        return {}
    keywords: dict[str, Any] = {"interpolation": _PILLOW_FILTERS.get(config.get("resample", 2))}
    white = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    mean, std = [0.0], [1.0]
    if config.get("do_normalize", True):
        mean, std = config.get("image_mean") or mean, config.get("image_std") or std
    for key, values in (("mean", mean), ("std", std)):
        listed = values if isinstance(values, list) else [values]
        keywords[key] = [round(value / white, 9) for value in listed]
    if config.get("do_flip_channel_order"):
        keywords["order"] = "bgr"
    size = _side(config.get("size"))
    if size and config.get("do_resize", True):
        crop = _side(config.get("crop_size")) if config.get("do_center_crop", True) else None
        fraction = config.get("crop_pct") if size < _NO_CROP_FROM else None
        if crop and not fraction:
            # Just under, so that the side that it gives rounds down to `size` and not below.
            fraction = min(crop / size - 1e-9, 1)
        keywords |= {"fit": "crop", "crop_fraction": fraction} if fraction else {"fit": "stretch"}
    return keywords


def _side(size: Any) -> Any:
    return size.get("shortest_edge", size.get("height")) if isinstance(size, dict) else size


def _labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    if config.get("id2label") or config.get("label_names"):
        descriptions = config.get("label_descriptions") or {}
        return tuple(descriptions.get(name, name) for name in labels_in(config, "config.json"))
    return ()
