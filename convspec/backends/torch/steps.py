"""Each op as PyTorch's modules and functions."""

from typing import assert_never

from convspec.backends.torch import windowed
from convspec.backends.torch.calls import (
    CallCode,
    Step,
    Value,
    borrowed,
    channels,
    compact,
    option,
    template,
)
from convspec.backends.torch.text import Code, literal, rounded
from convspec.graph import Node, Parameter, ops

_PREFIXES = {1: "", 2: "bi", 3: "tri"}
_REDUCTIONS: dict[ops.Reduction, str] = {
    "mean": "torch.mean",
    "sum": "torch.sum",
    "max": "torch.amax",
    "min": "torch.amin",
    "l2": "torch.linalg.vector_norm",
}
#: Past this many operands a join is written as a list, which can be broken over lines.
_MOST_OPERANDS_IN_A_ROW = 3


def steps_of(node: Node, tied: bool = False) -> list[Step]:
    """A `tied` node computes with another layer's weights, and has none of its own."""
    steps, weight = _steps(node, tied), node.weight
    if tied or not isinstance(weight, Parameter) or weight.init is None:
        return steps
    return [
        step._replace(module=CallCode("initialized", step.module, Value("init", weight.init)))
        if step.main and step.module
        else step
        for step in steps
    ]


def _steps(node: Node, tied: bool) -> list[Step]:
    op, rank, width = node.op, len(node.shape) - 1, channels("channels", node.shape[0])

    def module(callee: str, *arguments: Value) -> list[Step]:
        return [Step(node.scope.kind, CallCode(callee, *arguments))]

    match op:
        case ops.Input():
            return []
        case ops.Normalize():
            call = CallCode("Normalize", option("mean", [*op.mean]), option("std", [*op.std]))
            return [Step("normalize", call)]
        case ops.Conv():
            return windowed.conv(node, op, tied)
        case ops.ConvTranspose():
            return windowed.conv_transpose(node, op, tied)
        case ops.Pool():
            return windowed.pool(op)
        case ops.AdaptivePool():
            size = Value("output_size", compact(op.size))
            return module(f"nn.Adaptive{op.reduce.title()}Pool{rank}d", size)
        case ops.Linear():
            if tied:
                return [borrowed("linear", op.bias is not None)]
            sizes = map(channels, ("in_features", "out_features"), op.weight.shape[::-1])
            return module("nn.Linear", *sizes, option("bias", op.bias is not None, True))
        case ops.Embedding():
            table = module("nn.Embedding", Value("tokens", op.weight.shape[0]), width)
            move = Step("channels_first", CallCode("ChannelsFirst"), _move(rank + 1, 1), main=False)
            return [borrowed("embedding", False) if tied else table[0], move]
        case ops.Activation():
            return [_activation(op)]
        case ops.PRelu():
            return [borrowed("prelu", False)] if tied else module("nn.PReLU", width)
        case ops.ChannelScale():
            scaled = Step("", function=f"{{0}} * {{layer}}.weight.view(-1{', 1' * rank})")
            return [scaled] if tied else module("ChannelScale", width)
        case ops.Affine():
            scale, shift = option("scale", [*op.scale], [1]), option("shift", [*op.shift], [0])
            return module("Affine", scale, shift)
        case ops.Dropout():
            by_channel = f"nn.Dropout{rank}d" if rank and op.mode == "channel" else "nn.Dropout"
            callee = "StochasticDepth" if op.mode == "sample" else by_channel
            return module(callee, Value("p", rounded(op.p)))
        case ops.BatchNorm():
            options = option("eps", op.eps, 1e-5), option("momentum", op.momentum, 0.1)
            if tied:
                statistics = "{layer}.running_mean, {layer}.running_var"
                training = option("training", Code("self.training"))
                return [borrowed("batch_norm", True, *options, training, before=statistics)]
            affine = option("affine", op.weight is not None, True)
            return module(f"nn.BatchNorm{rank or 1}d", width, *options, affine)
        case ops.GroupNorm():
            eps, learns = option("eps", op.eps, 1e-5), op.weight is not None
            if tied:
                return [borrowed("group_norm", True, eps, before=str(op.groups))]
            if node.scope.kind == "instance_norm":
                affine = option("affine", learns, False)
                return module(f"nn.InstanceNorm{rank}d", width, eps, affine)
            groups = Value("num_groups", op.groups)
            return module("nn.GroupNorm", groups, width, eps, option("affine", learns, True))
        case ops.LayerNorm():
            eps = option("eps", op.eps, 1e-5)
            if tied:
                step = borrowed("layer_norm", True, eps, before=literal(node.shape[:1]))
                last, first = (Step("", function=_move(*x)) for x in ((1, rank + 1), (rank + 1, 1)))
                return [last, step, first] if rank else [step]
            if op.weight is None:
                return module("Standardize", eps)
            return module("ChannelLayerNorm" if rank else "nn.LayerNorm", width, eps)
        case ops.LocalResponseNorm():
            alpha, beta = option("alpha", op.alpha, 1e-4), option("beta", op.beta, 0.75)
            size, k = Value("size", op.size), option("k", op.k, 1)
            return module("nn.LocalResponseNorm", size, alpha, beta, k)
        case ops.Flatten():
            return [Step("flatten", CallCode("nn.Flatten"), "torch.flatten({0}, 1)")]
        case ops.Reshape():
            if len(node.inputs) > 1:
                return [Step("", function=f"{{0}}.reshape(-1, {op.shape[0]}, *{{1}}.shape[2:])")]
            return module("Reshape", *(Value("size", size) for size in op.shape))
        case ops.Pad():
            return [Step("pad", windowed.pad(op.amounts, op.mode, op.value))]
        case ops.Crop():
            if op.size:
                return module("CenterCrop", Value("size", op.size))
            return [Step("", function="center_crop({0}, {1}.shape[2:])")]
        case ops.Resize():
            # At a fractional scale, the cell that PyTorch picks depends on the order in memory.
            delicate = op.mode == "nearest" and any(each % 1 for each in op.scale or ())
            contiguous = Step("", function="{0}.contiguous()", main=False)
            return [contiguous, _resize(op, rank)] if delicate else [_resize(op, rank)]
        case ops.PixelShuffle() | ops.PixelUnshuffle():
            name = type(op).__name__
            return module(f"nn.{name}" if rank == 2 else f"{name}Nd", Value("factor", op.factor))
        case ops.ChannelShuffle():
            return module("ChannelShuffle", Value("shuffle_groups", op.groups))
        case ops.Slice():
            stop = [] if op.stop is None else [channels("stop", op.stop)]
            dim = option("dim", op.axis + 1, 1)
            return module("Slice", channels("start", op.start), *stop, dim)
        case ops.Reduce():
            dims = tuple(axis + 1 for axis in op.axes)
            function = _REDUCTIONS[op.operation]
            call = CallCode("Reduce", _named(function), option("dim", dims))
            return [Step("reduce", call, f"{function}({{0}}, dim={dims}, keepdim=True)")]
        case ops.Permute():
            dims = (0, *(axis + 1 for axis in op.order))
            call = CallCode("Permute", Value("dims", dims))
            return [Step("permute", call, f"{{0}}.permute{dims}")]
        case ops.Constant():
            if tied:
                kept = ", 1" * len(node.shape)
                return [Step("", function=f"{{layer}}.weight.repeat({{0}}.shape[0]{kept})")]
            learn = option("learn", op.weight.learned, False)
            return module("Constant", Value("shape", op.weight.shape), learn)
        case ops.Coordinates():
            return [Step("coordinates", CallCode("Coordinates"))]
        case ops.Elementwise():
            return [Step("", function=_elementwise(op, _operands(node)))]
        case ops.Concat():
            listed = ", ".join(_operands(node))
            return [Step("", function=f"torch.cat([{listed}], dim={op.axis + 1})")]
        case ops.MatMul():
            return [Step("", function="{0} @ {1}")]
        case _:
            assert_never(op)


def _named(function: str) -> Value:
    """A function as an argument. Its name keeps blocks with different functions apart."""
    return Value(function, Code(function))


def _move(source: int, destination: int) -> str:
    """PyTorch's older ONNX exporter writes an invalid model if an axis here is negative."""
    return f"{{0}}.movedim({source}, {destination})"


def _activation(op: ops.Activation) -> Step:
    definition = op.definition
    given = zip(definition.arguments, op.arguments, strict=True)
    options = [option(name, value, default) for (name, default), value in given]
    options += [option(name, value) for name, value in definition.fixed]
    if definition.has_axis:
        options.append(option("dim", op.axis + 1))
    function = template(definition.function, ["{0}"], options) if definition.function else "{0}"
    if not definition.module:
        options.insert(0, _named(definition.function))
    return Step(op.function, CallCode(definition.module or "Apply", *options), function)


def _resize(op: ops.Resize, rank: int) -> Step:
    mode = option("mode", op.mode if op.mode == "nearest" else _PREFIXES[rank] + op.mode, "nearest")
    options = mode, option("align_corners", op.align_corners, False)
    if op.scale:
        target = option("scale_factor", compact(op.scale))
    elif op.size:
        target = option("size", compact(op.size))
    else:
        return Step("", function=template("F.interpolate", ["{0}", "size={1}.shape[2:]"], options))
    return Step("upsample", CallCode("nn.Upsample", target, *options))


def _operands(node: Node) -> list[str]:
    return [f"{{{index}}}" for index in range(len(node.inputs))]


def _elementwise(op: ops.Elementwise, operands: list[str]) -> str:
    written, listed = op.definition.torch, f"[{', '.join(operands)}]"
    is_sign = len(written) == 1
    if is_sign and len(operands) <= _MOST_OPERANDS_IN_A_ROW:
        return f" {written} ".join(operands)
    if len(operands) == 2:
        return f"{written}({', '.join(operands)})"
    return f"sum({listed})" if written == "+" else f"reduce(torch.{op.operation}, {listed})"
