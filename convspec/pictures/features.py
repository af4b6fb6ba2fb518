"""Filters, and the feature maps that the NumPy interpreter gives for one image."""

import base64
import io
from collections.abc import Collection
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from PIL import Image

from convspec.analysis.calculator.formula import slides
from convspec.analysis.memory import peak_activation_bytes
from convspec.backends.numpy import Interpreter
from convspec.diagnostics.wording import count, shape_text
from convspec.graph import Graph, Node
from convspec.language.stated import Stated
from convspec.pictures.captions import layer_name
from convspec.pictures.markup import Markup, figcaption, tag
from convspec.runtime.samples import inputs_of
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array, Weights, array_of
from convspec.support.capacity import need_memory

MOST_FILTERS, MOST_CHANNELS = 64, 16
_SIDE = 56
_RAMP = np.array([(8, 8, 32), (70, 22, 118), (172, 50, 110), (246, 122, 70), (252, 250, 190)])
_SHADES = 64


def filters(graph: Graph, weights: Weights) -> Markup | None:
    """The first convolution's kernels: in colour if it reads three channels, else of the first."""
    first = next((node for node in graph.live if node.weight and slides(node)), None)
    if not first or not first.weight:
        return None
    kernels = array_of(first.weight, weights)
    if slides(first)[0].transposed:
        # Its weight has the input channels first, and a filter is what makes one output channel.
        grouped = kernels.reshape(first.shape[0] // kernels.shape[1], -1, *kernels.shape[1:])
        kernels = grouped.swapaxes(1, 2).reshape(first.shape[0], -1, *kernels.shape[2:])
    kernels = np.nan_to_num(kernels[:MOST_FILTERS]).astype(np.float64)
    if kernels.ndim == 5:
        kernels = kernels[:, :, kernels.shape[2] // 2]
    what = "in colour" if kernels.shape[1] == 3 else "first channel only"
    if kernels.ndim == 3:
        kernels, what = kernels[:, None, :16], "a row for each of the first channels"
    colours = _red_green_blue(graph) if kernels.shape[1] == 3 else [0, 0, 0]
    kernels = kernels[:, colours, :_SIDE, :_SIDE]
    largest = np.abs(kernels).max((1, 2, 3), keepdims=True)
    tiles = np.rint(127.5 + 127.5 * kernels / np.where(largest, largest, 1)).astype(np.uint8)
    sheet = Image.fromarray(_sheet(np.moveaxis(tiles, 1, -1), min(len(tiles), 16), 32))
    caption = f"{len(tiles)} of {count(first.shape[0], 'filter')}, {what}; grey is zero"
    return _figure(f"Filters of {layer_name(first.scope.path)}", caption, sheet, "filters")


def feature_maps(
    graph: Graph, weights: Weights, path: Path, wanted: Collection[Node | None]
) -> tuple[str, dict[Node, Markup]]:
    """The image as the network gets it, as a URL, and a figure for each wanted tensor."""
    need_memory(2 * peak_activation_bytes(graph), "this run")
    signature = _at_declared_size(graph)
    (sample,) = inputs_of([(path,) * len(graph.inputs)], signature)
    inputs = {name: array[None] for name, array in sample.items()}
    figures = {
        node: _maps(node, np.nan_to_num(value[0]).astype(np.float64))
        for node, value in Interpreter(graph, weights).trace(inputs)
        if node in wanted
    }
    pixels = next(iter(sample.values())) / (255 if signature.first_input.range == 255 else 1)
    colours = np.moveaxis(pixels[_red_green_blue(graph) if len(pixels) > 2 else [0, 0, 0]], 0, -1)
    image = Image.fromarray(np.rint(255 * colours.clip(0, 1)).astype(np.uint8))
    image.thumbnail((256, 256))
    return _url(image), figures


def _red_green_blue(graph: Graph) -> list[int]:
    """Which of the input's channels those are."""
    image = next(iter(graph.inputs.values())).scope.options.get("image")
    return [2, 1, 0] if getattr(image, "order", None) == "bgr" else [0, 1, 2]


def _at_declared_size(graph: Graph) -> Signature:
    """The rest of the report describes that size, so an image is cropped to it and not padded."""
    signature = Signature.of_graph(graph)
    if signature.fit_of(signature.first_input) in ("pad", "tile"):
        signature = signature.stating(Stated(image={"fit": "crop"}))
    return signature


def _maps(node: Node, value: Array) -> Markup:
    if value.ndim == 3 and value[0].size > 1:
        tiles = [_stretched(_reduced(channel)) for channel in value[:MOST_CHANNELS]]
        sheet = _sheet(np.array(tiles), ceil(sqrt(len(tiles))), _SHADES)
        caption = f"{len(tiles)} of {count(len(value), 'channel')}"
    else:
        flat = value.ravel()[:4096]
        sheet = _sheet(_stretched(flat)[:, None, None], ceil(sqrt(len(flat))), _SHADES, gap=0)
        caption = f"largest at {value.argmax():,}"
    image = Image.fromarray(sheet)
    places = np.linspace(0, len(_RAMP) - 1, _SHADES)
    ramp = np.stack([np.interp(places, range(len(_RAMP)), each) for each in _RAMP.T], 1)
    image.putpalette(ramp.astype(np.uint8).tobytes() + bytes((128, 128, 136)))
    caption = f"{shape_text(node.shape)}, {caption}; {value.min():.3g} to {value.max():.3g}"
    return _figure("Output", caption, image, "maps")


def _reduced(channel: Array) -> Array:
    factor = ceil(max(channel.shape) / _SIDE)
    return np.asarray(Image.fromarray(channel.astype(np.float32)).reduce(factor), np.float64)


def _stretched(values: Array) -> Array:
    values = np.nan_to_num(values)
    shades: Array = np.rint((values - values.min()) / (np.ptp(values) or 1) * (_SHADES - 1))
    return shades.astype(np.uint8)


def _sheet(tiles: Array, across: int, background: int, gap: int = 1) -> Array:
    """Tiles in rows. Small ones are enlarged first, so that the gaps stay thin."""
    zoom = max(28 // max(tiles.shape[1:3]), 1) if gap else 1
    tiles = tiles.repeat(zoom, 1).repeat(zoom, 2)
    tall, wide = (side + gap for side in tiles.shape[1:3])
    shape = ceil(len(tiles) / across) * tall + gap, across * wide + gap, *tiles.shape[3:]
    sheet = np.full(shape, background, np.uint8)
    for index, tile in enumerate(tiles):
        y, x = index // across * tall + gap, index % across * wide + gap
        sheet[y : y + tall - gap, x : x + wide - gap] = tile
    return sheet


def _figure(title: str, caption: str, image: Image.Image, style: str) -> Markup:
    picture = tag("img", src=_url(image), alt=title)
    return tag("figure", figcaption(title, caption), picture, class_=style)


def _url(image: Image.Image) -> str:
    data = io.BytesIO()
    image.save(data, "PNG")
    return "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
