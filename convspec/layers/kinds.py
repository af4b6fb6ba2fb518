"""Every built-in kind, by name."""

from convspec.layers import activations, convolution, joining, normalization, pooling, shaping
from convspec.layers.base import Layer

KINDS: dict[str, type[Layer]] = {
    kind: layer
    for module in (convolution, pooling, normalization, activations, shaping, joining)
    for layer in vars(module).values()
    if isinstance(layer, type) and issubclass(layer, Layer)
    for kind in layer.examples
}
