"""Every built-in kind, by name."""

from convspec.language.kinds import (
    activations,
    axes,
    convolution,
    joining,
    normalization,
    pooling,
    shaping,
    sources,
)
from convspec.language.kinds.base import Layer

KINDS: dict[str, type[Layer]] = {
    kind: layer
    for module in (
        convolution,
        pooling,
        normalization,
        activations,
        shaping,
        axes,
        joining,
        sources,
    )
    for layer in vars(module).values()
    if isinstance(layer, type) and issubclass(layer, Layer)
    for kind in layer.examples
}
