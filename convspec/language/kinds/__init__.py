"""Every built-in kind, by name. A pydantic class takes a while to build, so each module is imported
only when a spec uses one of its kinds."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from convspec.graph import ops
from convspec.language.kinds.activations import PlainActivation
from convspec.language.kinds.base import Layer

_MODULES = {
    "convolution": "conv conv_transpose linear embedding",
    "pooling": (
        "max_pool avg_pool global_avg_pool global_max_pool adaptive_avg_pool adaptive_max_pool"
    ),
    "batch_norm": "batch_norm",
    "sample_norms": "instance_norm group_norm layer_norm local_response_norm",
    "activations": " ".join([*PlainActivation.examples, "activation"]),
    "activations_with_options": "leaky_relu elu gelu clamp softmax log_softmax l2_norm prelu",
    "scaling": "scale affine dropout",
    "shaping": "flatten reshape",
    "resampling": "pad crop upsample pixel_shuffle pixel_unshuffle channel_shuffle",
    "axes": "reduce permute slice",
    "joining": " ".join([*ops.OPERATIONS, "concat matmul sequence"]),
    "sources": "constant coordinates",
}
_HOMES = {kind: module for module, kinds in _MODULES.items() for kind in kinds.split()}


@cache
def kinds_in(module: str) -> dict[str, type[Layer]]:
    return {
        kind: layer
        for layer in vars(import_module(f"{__name__}.{module}")).values()
        if isinstance(layer, type) and issubclass(layer, Layer)
        for kind in layer.examples
    }


class _Kinds(Mapping[str, type[Layer]]):
    def __getitem__(self, kind: str) -> type[Layer]:
        return kinds_in(_HOMES[kind])[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


KINDS = _Kinds()
