"""What PyTorch has no module for. This file is never imported: a written module gets a copy of
each definition that it uses."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """The values, shaped to broadcast over the channels of `x`."""
    return values.view([-1] + [1] * (x.dim() - 2))


class Normalize(nn.Module):
    """(x - mean) / std, for each channel."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x - per_channel(self.mean, x)) / per_channel(self.std, x)


class Affine(nn.Module):
    """x * scale + shift, with fixed numbers."""

    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Sequence[float] = (1.0,), shift: Sequence[float] = (0.0,)) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(scale), persistent=False)
        self.register_buffer("shift", torch.tensor(shift), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * per_channel(self.scale, x) + per_channel(self.shift, x)


class ChannelScale(nn.Module):
    """One learned factor for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return x * per_channel(self.weight, x)


class ChannelLayerNorm(nn.LayerNorm):
    """Layer normalisation over the channels at each position."""

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(1, x.dim() - 1)
        x = F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)
        return x.movedim(x.dim() - 1, 1)


class Standardize(nn.Module):
    """Layer normalisation over the channels at each position, with nothing to learn."""

    def __init__(self, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        return centred * torch.rsqrt(centred.square().mean(1, keepdim=True) + self.eps)


class StochasticDepth(nn.Module):
    """In training, zeroes each whole sample with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * F.dropout(x.new_ones([x.shape[0]] + [1] * (x.dim() - 1)), self.p)


class Apply(nn.Module):
    """A function of one tensor, as a layer."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Any:
        return self.function(x)


class Clamp(nn.Module):
    def __init__(self, min: float | None = None, max: float | None = None) -> None:
        super().__init__()
        self.min, self.max = min, max

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(self.min, self.max)


class Reduce(nn.Module):
    """A reduction that leaves its axes in place, with a size of 1."""

    def __init__(self, function: Any, dim: Sequence[int]) -> None:
        super().__init__()
        self.function, self.dim = function, list(dim)

    def forward(self, x: Tensor) -> Any:
        return self.function(x, dim=self.dim, keepdim=True)


class Permute(nn.Module):
    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = list(dims)

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)


class Constant(nn.Module):
    """A stored tensor, once for each sample of `x`."""

    weight: Tensor

    def __init__(self, shape: Sequence[int], learn: bool = False) -> None:
        super().__init__()
        if learn:
            self.weight = nn.Parameter(torch.zeros(shape))
        else:
            self.register_buffer("weight", torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.repeat([x.shape[0]] + [1] * self.weight.dim())


class Coordinates(nn.Module):
    """The centre of each cell of `x`, with a channel for each axis, the last axis first."""

    def forward(self, x: Tensor) -> Tensor:
        lines = [torch.arange(size, device=x.device) + 0.5 for size in x.shape[2:]]
        centres = torch.stack(torch.meshgrid(lines, indexing="ij")).flip(0).to(x.dtype)
        return centres.expand([x.shape[0]] + [-1] * centres.dim())


class L2Normalize(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=self.dim)


class ChannelsFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(x.dim() - 1, 1)


class Reshape(nn.Module):
    """Gives each sample a new shape."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = list(shape)

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape([x.shape[0], *self.shape])


class Slice(nn.Module):
    """A range of the channels, or of another axis."""

    def __init__(self, start: int, stop: int | None = None, dim: int = 1) -> None:
        super().__init__()
        self.start, self.stop, self.dim = start, stop, dim

    def forward(self, x: Tensor) -> Tensor:
        if self.dim == 1:
            return x[:, self.start : self.stop]
        return x.transpose(1, self.dim)[:, self.start : self.stop].transpose(1, self.dim)


class ChannelShuffle(nn.Module):
    """Interleaves groups of channels."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], self.groups, -1, *x.shape[2:]).transpose(1, 2).flatten(1, 2)


class PixelShuffleNd(nn.Module):
    """nn.PixelShuffle for any number of spatial axes."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        batch, _, *sizes = x.shape
        rank = len(sizes)
        order = [axis for index in range(2, 2 + rank) for axis in (index + rank, index)]
        x = x.reshape(batch, -1, *[self.factor] * rank, *sizes).permute(0, 1, *order)
        return x.reshape(batch, -1, *[size * self.factor for size in sizes])


class PixelUnshuffleNd(nn.Module):
    """nn.PixelUnshuffle for any number of spatial axes."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        sizes = [size // self.factor for size in x.shape[2:]]
        x = x.reshape(*x.shape[:2], *[part for size in sizes for part in (size, self.factor)])
        x = x.permute(0, 1, *range(3, x.dim(), 2), *range(2, x.dim(), 2))
        return x.reshape(x.shape[0], -1, *sizes)


def center_crop(x: Tensor, size: Sequence[int]) -> Tensor:
    """The centre of `x`. An odd extra is cut at the end."""
    for axis, length in enumerate(size, 2):
        x = x.narrow(axis, (x.shape[axis] - length) // 2, length)
    return x


class CenterCrop(nn.Module):
    def __init__(self, size: Sequence[int]) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return center_crop(x, self.size)


class CropLike(nn.Module):
    """The part of `x` that begins at `start` and has the size of `like`."""

    def __init__(self, start: Sequence[int]) -> None:
        super().__init__()
        self.start = start

    def forward(self, x: Tensor, like: Tensor) -> Tensor:
        for axis, start in enumerate(self.start, 2):
            x = x.narrow(axis, start, like.shape[axis])
        return x


class SamePad(nn.Module):
    """Keras's padding: a window of `span` then gives ceil(size / stride) outputs."""

    def __init__(
        self, span: Sequence[int], strides: Sequence[int], mode: str = "constant", value: float = 0
    ) -> None:
        super().__init__()
        self.span, self.strides, self.mode, self.value = span, strides, mode, value

    def forward(self, x: Tensor) -> Tensor:
        amounts: list[int] = []
        for size, span, stride in zip(x.shape[2:], self.span, self.strides, strict=True):
            total = max(span - 1 - (size - 1) % stride, 0)
            amounts = [total // 2, total - total // 2, *amounts]
        return F.pad(x, amounts, self.mode, self.value)


class AverageOfInput(nn.Module):
    """Pads with zeros and then pools, without counting the padding in the averages."""

    def __init__(self, pad: nn.Module, pool: nn.Module) -> None:
        super().__init__()
        self.pad, self.pool = pad, pool

    def forward(self, x: Tensor) -> Tensor:
        share_of_input = self.pool(self.pad(torch.ones_like(x[:1, :1])))
        return torch.div(self.pool(self.pad(x)), share_of_input)


def initialized(layer: Any, init: float | str) -> Any:
    """The layer, with its weight set to a number or by a scheme, and any bias to zero."""
    if init == "kaiming":
        nn.init.kaiming_normal_(layer.weight)
    elif init == "xavier":
        nn.init.xavier_uniform_(layer.weight)
    elif init == "normal":
        nn.init.normal_(layer.weight, std=0.02)
    else:
        nn.init.constant_(layer.weight, float(init))
    if getattr(layer, "bias", None) is not None:
        nn.init.zeros_(layer.bias)
    return layer


def with_fixed_weight(conv: nn.Module, values: Sequence[Any]) -> nn.Module:
    """The convolution, with a weight that is neither learned nor saved."""
    weight = conv.get_parameter("weight").detach().copy_(torch.tensor(values))
    del conv.weight
    conv.register_buffer("weight", weight, persistent=False)
    return conv


class RenamedKeys(nn.Module):
    """Saves and loads some submodules under names that they cannot have as attributes."""

    saved_as: dict[str, str]

    def state_dict(self, *args: Any, prefix: str = "", **kwargs: Any) -> Any:
        state = super().state_dict(*args, prefix=prefix, **kwargs)
        self._rename(state, prefix, self.saved_as)
        return state

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        state, prefix = args[:2]
        self._rename(state, prefix, {new: old for old, new in self.saved_as.items()})
        super()._load_from_state_dict(*args, **kwargs)

    @staticmethod
    def _rename(state: dict[str, Any], prefix: str, names: dict[str, str]) -> None:
        for key in [key for key in state if key.startswith(prefix)]:
            path = key.removeprefix(prefix)
            old = next((name for name in names if path.startswith(f"{name}.")), "")
            state[prefix + names.get(old, "") + path.removeprefix(old)] = state.pop(key)
