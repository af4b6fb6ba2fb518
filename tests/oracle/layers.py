"""Each layer kind as calls to torch.nn.functional.

A kind is a function of its input and its options. `tensor(suffix, shape)` gives a weight, and
`like` is a spatial size.
"""

import math

import torch
import torch.nn.functional as F

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "selu": F.selu,
    "softplus": F.softplus,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "silu": F.silu,
    "mish": F.mish,
    "hard_swish": F.hardswish,
    "hard_sigmoid": F.hardsigmoid,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "abs": torch.abs,
    "identity": lambda x: x,
    "softmax": lambda x: F.softmax(x, 1),
    "log_softmax": lambda x: F.log_softmax(x, 1),
}


class RejectedError(Exception):
    """PyTorch, or a rule of the language, refuses this."""


def need(condition, reason):
    if not condition:
        raise RejectedError(reason)


def per_axis(value, x):
    return list(value) if isinstance(value, list | tuple) else [value] * (x.ndim - 2)


def per_channel(values, x):
    return torch.as_tensor(values, dtype=x.dtype).reshape(-1, *[1] * (x.ndim - 2))


def functional(name, x):
    return getattr(F, f"{name}{x.ndim - 2}d")


def padded(x, pairs, mode="zeros", value=0.0):
    flat = [amount for pair in reversed(pairs) for amount in pair]
    return F.pad(x, flat, value=value) if mode == "zeros" else F.pad(x, flat, mode)


def padding_pairs(padding, x, kernel=1, stride=1, dilation=1, transposed=False):
    if not isinstance(padding, str):
        return [each if isinstance(each, list) else [each, each] for each in per_axis(padding, x)]
    pairs = []
    axes = (per_axis(each, x) for each in (kernel, stride, dilation))
    for n, k, s, d in zip(x.shape[2:], *axes, strict=True):
        span = d * (k - 1) + 1
        need(padding != "same" or s == 1, "`same` with a stride")
        need(padding != "half" or span % 2, "`half` with an even span")
        total = span - 1
        if padding == "same_upper":
            total = span - s if transposed else max((math.ceil(n / s) - 1) * s + span - n, 0)
        before = max(total, 0) // 2
        words = {"valid": [0, 0], "full": [total, total], "causal": [total, 0]}
        pairs.append(words.get(padding, [before, total - before]))
    return pairs


def _filters(x, tensor, transposed, channels=None, kernel=None, groups=1, bias=None, weight=None):
    source = x.shape[1]
    groups = source if groups == "depthwise" else groups
    if weight is None:
        channels = channels or source
        sides = (source, channels // groups) if transposed else (channels, source // groups)
        filters = tensor("weight", (*sides, *per_axis(kernel, x)))
    else:
        filters = torch.tensor(weight, dtype=x.dtype)
        if filters.ndim == x.ndim - 2:
            filters, groups = filters.expand(source, 1, *filters.shape), source
    channels = filters.shape[1] * groups if transposed else len(filters)
    biased = weight is None if bias is None else bias
    return filters, tensor("bias", (channels,)) if biased else None, groups


def conv(x, tensor, stride=1, padding=0, dilation=1, padding_mode="zeros", **filters):
    weight, bias, groups = _filters(x, tensor, False, **filters)
    x = padded(x, padding_pairs(padding, x, weight.shape[2:], stride, dilation), padding_mode)
    return functional("conv", x)(x, weight, bias, stride, 0, dilation, groups)


def conv_transpose(
    x, tensor, stride=1, padding=0, dilation=1, output_padding=0, like=None, **filters
):
    weight, bias, groups = _filters(x, tensor, True, **filters)
    pairs = padding_pairs(padding, x, weight.shape[2:], stride, dilation, transposed=True)
    transpose = functional("conv_transpose", x)
    whole = transpose(x, weight, None, stride, 0, 0, groups, dilation)
    extras = per_axis(output_padding, x)
    if like:
        axes = zip(like, whole.shape[2:], pairs, strict=True)
        extras = [wanted - size + sum(pair) for wanted, size, pair in axes]
    for extra, s, d in zip(extras, per_axis(stride, x), per_axis(dilation, x), strict=True):
        need(0 <= extra < max(s, d), "output padding out of range")
    y = padded(
        whole, [[0, extra + max(-b, 0)] for extra, (_, b) in zip(extras, pairs, strict=True)]
    )
    for axis, (before, after) in enumerate(pairs, 2):
        y = y.narrow(axis, before, y.shape[axis] - before - max(after, 0))
    if y.numel() and all(before == after for before, after in pairs):
        crops = [before for before, _ in pairs]
        return transpose(x, weight, bias, stride, crops, extras, groups, dilation)
    return y if bias is None else y + per_channel(bias, y)


def pool(
    reduce,
    x,
    _,
    kernel,
    stride=None,
    padding=0,
    ceil_mode=False,
    dilation=1,
    count_include_pad=None,
):
    kernel = per_axis(kernel, x)
    stride, dilation = per_axis(stride or kernel, x), per_axis(dilation, x)
    pairs = padding_pairs(padding, x, kernel, stride, dilation)
    if count_include_pad is None:
        count_include_pad = padding not in ("same", "same_upper")
    modest = all(max(pair) <= k // 2 for pair, k in zip(pairs, kernel, strict=True))
    need(modest or isinstance(padding, str), "padding above half the window")
    run = functional(f"{reduce}_pool", x)
    follows_size = padding == "same_upper" and max(stride) > 1
    if modest and not follows_size and all(before == after for before, after in pairs):
        last = (dilation, ceil_mode) if reduce == "max" else (ceil_mode, count_include_pad)
        return run(x, kernel, stride, [before for before, _ in pairs], *last)

    # PyTorch has no option for this padding, so it is added first.
    beyond = [[0, s - 1 if ceil_mode else 0] for s in stride]
    if reduce == "max":
        wide = padded(padded(x, pairs, value=-math.inf), beyond, value=-math.inf)
        y = run(wide, kernel, stride, 0, dilation)
    else:
        counted = padded(torch.ones_like(x), pairs, value=float(count_include_pad))
        sums, counts = (
            run(padded(each, beyond), kernel, stride) for each in (padded(x, pairs), counted)
        )
        y = sums / counts
    axes = zip(x.shape[2:], pairs, stride, strict=True)
    return y[:, :, *(slice(math.ceil((n + before) / s)) for n, (before, _), s in axes)]


def _gain_and_bias(x, tensor, affine):
    return [tensor(suffix, (x.shape[1],)) if affine else None for suffix in ("weight", "bias")]


def batch_norm(x, tensor, eps=1e-5, affine=True, momentum=0.1):
    statistics = [tensor(suffix, (x.shape[1],)) for suffix in ("running_mean", "running_var")]
    return F.batch_norm(x, *statistics, *_gain_and_bias(x, tensor, affine), False, momentum, eps)


def instance_norm(x, tensor, eps=1e-5, affine=False):
    return F.instance_norm(x, None, None, *_gain_and_bias(x, tensor, affine), eps=eps)


def group_norm(x, tensor, groups, eps=1e-5, affine=True):
    """Sample by sample, since the batch may be 1, where PyTorch refuses a group of one value."""
    weights = _gain_and_bias(x, tensor, affine)
    return torch.cat([F.group_norm(sample, groups, *weights, eps) for sample in x.split(1)])


def layer_norm(x, tensor, eps=1e-5, affine=True):
    weights = _gain_and_bias(x, tensor, affine)
    return F.layer_norm(x.movedim(1, -1), x.shape[1:2], *weights, eps).movedim(-1, 1)


def local_response_norm(x, _, **options):
    """Positions are independent, and PyTorch takes any number of them along one axis."""
    return F.local_response_norm(x.flatten(2), **options).reshape(x.shape)


def linear(x, tensor, features, bias=True):
    weight = tensor("weight", (features, x.shape[1]))
    return F.linear(x, weight, tensor("bias", (features,)) if bias else None)


def embedding(x, tensor, tokens, channels):
    return F.embedding(x, tensor("weight", (tokens, channels))).movedim(-1, 1)


def crop(x, _, size=None, like=None):
    for axis, wanted in enumerate(per_axis(size or like, x), 2):
        need(wanted <= x.shape[axis], "a crop cannot enlarge")
        x = x.narrow(axis, (x.shape[axis] - wanted) // 2, wanted)
    return x


def upsample(x, _, scale=None, size=None, like=None, mode="nearest", align_corners=False):
    """In float32, because the type decides which cell a position falls in."""
    blend = {
        "mode": ("", "bi", "tri")[x.ndim - 3] + mode,
        "align_corners": align_corners,
    }
    scale = scale and [float(each) for each in per_axis(scale, x)]
    need(mode != "cubic" or x.ndim == 4, "only images have a cubic mode")
    y = F.interpolate(x.float(), size or like, scale, **blend if mode != "nearest" else {})
    return y.to(x.dtype)


def pixel_shuffle(x, _, factor):
    if x.ndim == 4:
        return F.pixel_shuffle(x, factor)
    cells = factor ** (x.ndim - 2)
    y = x.new_empty(len(x), x.shape[1] // cells, *(n * factor for n in x.shape[2:]))
    for index, phase in enumerate(_phases(x, factor)):
        y[:, :, *phase] = x[:, index::cells]
    return y


def pixel_unshuffle(x, _, factor):
    if x.ndim == 4:
        return F.pixel_unshuffle(x, factor)
    return torch.stack([x[:, :, *phase] for phase in _phases(x, factor)], 2).flatten(1, 2)


def _phases(x, factor):
    starts = torch.ones([factor] * (x.ndim - 2)).nonzero().tolist()
    return [[slice(start, None, factor) for start in each] for each in starts]


def reshape(x, _, shape=None, like=None):
    return torch.stack([sample.reshape(shape or [-1, *like]) for sample in x])


def sliced(x, _, channels, axis=0):
    size = x.shape[axis + 1]
    need(all(abs(end or 0) <= size for end in channels), "a slice past the end")
    return x.index_select(axis + 1, torch.arange(size)[slice(*channels)])


def reduced(x, _, op, over):
    axes = {"channels": [0], "space": range(1, x.ndim - 1)}.get(str(over), over)
    dims = [axis + 1 for axis in axes]
    need(dims, "no spatial axes")
    if op == "l2":
        return x.square().sum(dims, keepdim=True).sqrt()
    functions = {"mean": x.mean, "sum": x.sum, "max": x.amax, "min": x.amin}
    return functions[op](dim=dims, keepdim=True)


def constant(x, tensor, shape, learn=False):
    return torch.stack([tensor("weight", tuple(shape))] * len(x))


def coordinates(x, _):
    need(x.ndim > 2, "no spatial axes")
    cells = torch.ones(x.shape[2:]).nonzero().flip(1).T.reshape(-1, *x.shape[2:])
    return torch.stack([cells.to(x.dtype) + 0.5] * len(x))


def join(kind, operands, axis=0, broadcast=None):
    if kind == "concat":
        return torch.cat(operands, axis + 1)
    result, *others = operands
    stretches = kind in ("mul", "matmul") if broadcast is None else broadcast
    need(kind != "matmul" or (len(others) == 1 and result.ndim > 2), "not two matrices")
    for other in others:
        need(result.ndim == other.ndim, "different ranks")
        need(stretches or result.shape == other.shape, "no broadcasting")
        result = getattr(torch, kind)(result, other)
    return result


ELEMENTWISE = ("add", "sub", "mul", "div", "maximum", "minimum")
JOINS = (*ELEMENTWISE, "concat", "matmul")
KINDS = {name: lambda x, _, function=each: function(x) for name, each in ACTIVATIONS.items()} | {
    "activation": lambda x, _, function: ACTIVATIONS[function](x),
    "leaky_relu": lambda x, _, slope=0.01: F.leaky_relu(x, slope),
    "elu": lambda x, _, alpha=1.0: F.elu(x, alpha),
    "gelu": lambda x, _, approximate="none": F.gelu(x, approximate=approximate),
    "clamp": lambda x, _, range: torch.clamp(x, *range),
    "softmax": lambda x, _, axis=0: F.softmax(x, axis + 1),
    "log_softmax": lambda x, _, axis=0: F.log_softmax(x, axis + 1),
    "l2_norm": lambda x, _, axis=0: F.normalize(x, dim=axis + 1),
    "prelu": lambda x, tensor: F.prelu(x, tensor("weight", (x.shape[1],))),
    "scale": lambda x, tensor: x * per_channel(tensor("weight", (x.shape[1],)), x),
    "affine": lambda x, _, scale=1, shift=0: x * per_channel(scale, x) + per_channel(shift, x),
    "dropout": lambda x, _, p=0.5, mode=None: F.dropout(x, p, training=False),
    "conv": conv,
    "conv_transpose": conv_transpose,
    "linear": linear,
    "embedding": embedding,
    "max_pool": lambda *given, **options: pool("max", *given, **options),
    "avg_pool": lambda *given, **options: pool("avg", *given, **options),
    "global_avg_pool": lambda x, _: functional("adaptive_avg_pool", x)(x, 1),
    "global_max_pool": lambda x, _: functional("adaptive_max_pool", x)(x, 1),
    "adaptive_avg_pool": lambda x, _, size: functional("adaptive_avg_pool", x)(x, size),
    "adaptive_max_pool": lambda x, _, size: functional("adaptive_max_pool", x)(x, size),
    "batch_norm": batch_norm,
    "instance_norm": instance_norm,
    "group_norm": group_norm,
    "layer_norm": layer_norm,
    "local_response_norm": local_response_norm,
    "flatten": lambda x, _: x.flatten(1),
    "reshape": reshape,
    "pad": lambda x, _, amount, **filling: padded(x, padding_pairs(amount, x), **filling),
    "crop": crop,
    "upsample": upsample,
    "pixel_shuffle": pixel_shuffle,
    "pixel_unshuffle": pixel_unshuffle,
    "channel_shuffle": lambda x, _, groups: F.channel_shuffle(x[..., None], groups)[..., 0],
    "slice": sliced,
    "reduce": reduced,
    "permute": lambda x, _, order: torch.stack([sample.permute(order) for sample in x]),
    "constant": constant,
    "coordinates": coordinates,
}
