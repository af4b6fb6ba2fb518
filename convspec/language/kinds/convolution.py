"""Convolution, transposed convolution, and the other layers that multiply by a weight."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from convspec.arithmetic.window import PadMode
from convspec.diagnostics import error
from convspec.diagnostics.wording import count, shape_text
from convspec.graph import FixedFilter, Node, Parameter, ops
from convspec.graph.rules import need_divisible
from convspec.language import fields
from convspec.language.kinds import sliding
from convspec.language.kinds.base import Bias, FollowingActivation, Init, Layer, Like, Site
from convspec.language.tree import fold


def _read_groups(value: Any) -> int | str:
    if isinstance(value, str) and fold(value).isalpha():
        return fields.word(value, ["depthwise"])
    return fields.integer(value)


def _read_filter(value: Any) -> FixedFilter:
    if not isinstance(value, list) or not value:
        raise fields.refuse("a list of numbers, or of equal lists", value)
    if not isinstance(value[0], list):
        return FixedFilter((len(value),), tuple(map(float, fields.each(fields.number, value))))
    rows = fields.each(_read_filter, value)
    if len({row.shape for row in rows}) > 1:
        raise fields.BadValueError("has rows of different lengths")
    return FixedFilter((len(rows), *rows[0].shape), tuple(x for row in rows for x in row.values))


_GROUPS = fields.Reads(_read_groups, {"anyOf": [fields.INTEGER, {"const": "depthwise"}]})


class _Filters(NamedTuple):
    kernel: tuple[int, ...]
    groups: int
    weight: Parameter | FixedFilter
    bias: Parameter | None


class _Convolution(Layer):
    channels: Annotated[int | None, fields.COUNT] = Field(
        None, description="Output channels. Required, except with `groups: depthwise` or `weight`."
    )
    kernel: Annotated[tuple[int, ...] | None, fields.COUNTS] = Field(
        None, description=f"{sliding.KERNEL.description} Required, except with `weight`."
    )
    stride: fields.Counts = Field((1,), description="The step between windows.")
    padding: fields.Padding = Field(fields.NO_PADDING, description="Numbers, or a padding word.")
    dilation: sliding.Dilation = (1,)
    groups: Annotated[int | Literal["depthwise"], _GROUPS] = Field(
        1, description="Channel groups; `depthwise` is one for each input channel."
    )
    bias: Annotated[bool | None, fields.FLAG] = Field(
        None, description="Whether to add a learned bias: true, or false with `weight`."
    )
    activation: FollowingActivation = None
    weight: Annotated[FixedFilter | None, fields.Reads(_read_filter, {"type": "array"})] = Field(
        None,
        description="A fixed filter, neither learned nor counted: one kernel for each channel "
        "apart, or a full array in PyTorch's layout.",
    )
    init: Init = None

    def check_together(self) -> None:
        self.at_most_one_of("weight", "init")
        needed = ["kernel"] if self.groups == "depthwise" else ["channels", "kernel"]
        missing = [key for key in needed if key not in self.model_fields_set]
        if missing and not self.weight:
            message = "a convolution needs " + " and ".join(f"`{key}`" for key in missing)
            raise error("missing-option", message, "as in `{channels: 64, kernel: 3}`")
        sliding.check_word(self.padding, self.kernel or (), self.stride, self.dilation)

    def _filters(self, site: Site, transposed: bool) -> _Filters:
        rank, source = site.rank, site.channels
        one_kernel = self.weight is not None and len(self.weight.shape) == rank
        apart = self.groups == "depthwise" or (one_kernel and "groups" not in self.model_fields_set)
        groups = source if apart else int(self.groups)
        need_divisible(source, groups, "input channels", "groups")
        channels, kernel = self.channels or source, self.kernel or ()
        given = self.weight.shape if self.weight else ()
        if one_kernel:
            given = (source, 1, *given)
        if given:
            if len(given) != rank + 2:
                message = (
                    f"`weight` has {count(len(given), 'axis', 'axes')}, but here it takes {rank} "
                    f"or {rank + 2}"
                )
                raise error("wrong-rank", message, option="weight")
            channels = self.channels or (given[1] * groups if transposed else given[0])
        need_divisible(channels, groups, "output channels", "channels" if apart else "groups")
        kernel = site.per_axis(kernel or given[2:], "kernel")
        if self.weight:
            sliding.check_word(self.padding, kernel, self.stride, self.dilation)
        leading = (source, channels // groups) if transposed else (channels, source // groups)
        shape = (*leading, *kernel)
        if self.weight and given != shape:
            message = (
                f"`weight` is {shape_text(given)}, but the input and the other options make it "
                f"{shape_text(shape)}"
            )
            raise error("conflicting-options", message, option="weight")
        weight = (
            FixedFilter(shape, self.weight.values)
            if self.weight
            else site.weight(shape, "kernel", self.init)
        )
        bias = site.bias(channels, not self.weight if self.bias is None else self.bias)
        return _Filters(kernel, groups, weight, bias)


class Conv(_Convolution):
    """A convolution over 1, 2 or 3 spatial axes. As in PyTorch, the kernel is not flipped."""

    examples = {
        "conv": ("[3, 32, 32]", "{channels: 16, kernel: 3, stride: 2, padding: 1}", "[16, 16, 16]")
    }

    padding_mode: Annotated[PadMode, fields.PAD_MODE] = Field(
        "zeros", description="What the padding holds."
    )

    def expand(self, site: Site) -> Node:
        kernel, groups, weight, bias = self._filters(site, transposed=False)
        windows = sliding.windows(site, kernel, self.stride, self.dilation, self.padding)
        op = ops.Conv(windows, groups, weight, bias, self.padding_mode)
        return site.apply(op, then=self.activation)


class ConvTranspose(_Convolution):
    """The transpose of a convolution, which enlarges by its stride. `padding` is the amount
    cropped from the result, and may not be `causal`."""

    examples = {
        "conv_transpose": (
            "[16, 8, 8]",
            "{channels: 8, kernel: 4, stride: 2, padding: 1}",
            "[8, 16, 16]",
        )
    }

    output_padding: Annotated[tuple[int, ...], fields.INDICES] = Field(
        (0,), description="Added at the end of each axis; below the stride or the dilation."
    )
    like: Like = None

    def check_together(self) -> None:
        super().check_together()
        self.at_most_one_of("output_padding", "like")
        if self.padding == "causal":
            help = "to crop the end only, give a pair for each axis, as in `[[0, 2]]`"
            raise error(
                "bad-value",
                "a transposed convolution has no `causal` padding",
                help,
                option="padding",
            )

    def expand(self, site: Site) -> Node:
        kernel, groups, weight, bias = self._filters(site, transposed=True)
        windows = sliding.windows(site, kernel, self.stride, self.dilation, self.padding, True)
        extras = site.per_axis(self.output_padding, "output_padding")
        for window, extra in zip(windows, extras, strict=True):
            if extra > window.largest_output_padding:
                message = f"an `output_padding` of {extra} is not below the stride or the dilation"
                help = f"the most here is {window.largest_output_padding}; `pad` can add more"
                raise error("bad-value", message, help, option="output_padding")
        op = ops.ConvTranspose(windows, extras, groups, weight, bias)
        return site.apply(op, self.like, self.activation)


class Linear(Layer):
    """A fully connected layer. Its input must be flat."""

    main = "features"
    examples = {"linear": ("[128]", "10", "[10]")}

    features: fields.Count = Field(description="The number of outputs.")
    bias: Bias = True
    activation: FollowingActivation = None
    init: Init = None

    def expand(self, site: Site) -> Node:
        weight = site.weight((self.features, site.channels), "kernel", self.init)
        op = ops.Linear(weight, site.bias(self.features, self.bias))
        return site.apply(op, then=self.activation)


class Embedding(Layer):
    """Looks each int64 token up in a learned table, so `[L]` becomes `[channels, L]`."""

    examples = {
        "embedding": ("{shape: [20], dtype: int64}", "{tokens: 1000, channels: 64}", "[64, 20]")
    }

    tokens: fields.Count = Field(description="The size of the vocabulary.")
    channels: fields.Count = Field(description="The length of each token's vector.")
    init: Init = None

    def expand(self, site: Site) -> Node:
        table = site.weight((self.tokens, self.channels), "table", self.init)
        return site.apply(ops.Embedding(table))
