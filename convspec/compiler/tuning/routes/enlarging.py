"""An enlargement and the convolution after it, composed into one transposed convolution.

Decoders double a map, join it to a skip connection and convolve both, with nothing non-linear in
between. Composed, a 3×3 kernel reads 2×2 of the small map's positions, and neither the doubled map
nor the join is ever made. The convolution's other channels become a convolution of their own.

The enlargement's bias would be wrong in the padding, so it is the weight of a channel of ones.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from convspec.arithmetic.window import Window
from convspec.backends.onnx.emitter import Emitter
from convspec.backends.onnx.steps import Step, StoredFilters, stored_filters
from convspec.compiler.tuning.routes.route import Route, derived_kernel, made_up
from convspec.compiler.tuning.steps import Accumulating, repeat_factors, tiles_its_output
from convspec.graph import Node, ops
from convspec.support.arrays import Weights

_REMARK = ", merged with the upsampling before it"
#: An enlargement's weight as [outputs, inputs / groups, *factors], and its groups.
_Spreading = Callable[[Weights, Emitter], tuple[str, int]]


def routes(step: Step, feeding: Callable[[Node], Step | None]) -> Iterator[tuple[Route, Route]]:
    """As written, and composed. `feeding` gives a tensor's step if only one step reads it."""
    op, source = step.node.op, feeding(step.inputs[0]) if step.inputs else None
    if not source or not isinstance(op, ops.Conv) or op.groups > 1 or op.padding_mode != "zeros":
        return
    if not all(
        each.stride == each.dilation == 1 and max(each.padding) < each.kernel for each in op.windows
    ):
        return
    join = source if isinstance(source.node.op, ops.Concat) else None
    for part in map(feeding, join.inputs) if join else [source]:
        # Without a join, upsampling is folded by the forms on phases.
        if part and max(_factors(part)) > 1 and (join or part.node.macs):
            written = (part, join, step) if join else (part, step)
            yield Route(written), Route(tuple(_composed(part, join, step, op)), _REMARK)


def _factors(step: Step) -> tuple[int, ...]:
    """Ones, unless the step gives each position a patch of its own."""
    op = step.node.op
    if isinstance(op, ops.ConvTranspose) and op.groups == 1 and tiles_its_output(step):
        return op.weight.shape[2:]
    return repeat_factors(step) or (1,)


def _composed(up: Step, join: Step | None, conv: Step, op: ops.Conv) -> Iterator[Step]:
    parts, small, factors = join.inputs if join else (up.result,), up.inputs[0], _factors(up)
    first = sum(each.shape[0] for each in parts[: parts.index(up.result)])
    channels, (filters, total, *kernel) = range(first, first + up.node.shape[0]), op.weight.shape
    windows = tuple(
        Window(
            factor + each.kernel - 1,
            factor,
            1,
            each.kernel - 1 - each.before,
            each.kernel - 1 - each.after,
        )
        for each, factor in zip(op.windows, factors, strict=True)
    )

    def transposed(source: Node, onto: Step | None, spreading: _Spreading, biased: bool) -> Step:
        weight = derived_kernel(source.shape[0], filters, *(each.kernel for each in windows))
        composed = (Accumulating if onto else ops.ConvTranspose)(
            windows=windows, output_padding=(0,) * len(windows), groups=1, weight=weight, bias=None
        )
        made = made_up(
            conv.node, composed, (source, onto.result) if onto else (source,), conv.node.shape
        )
        return made._replace(derive=partial(_composed_filters, conv, channels, spreading, biased))

    so_far = None
    if others := tuple(each for each in parts if each is not up.result):
        kept = [each for each in range(total) if each not in channels]
        if len(others) > 1:
            joined = made_up(conv.node, ops.Concat(), others, (len(kept), *others[0].shape[1:]))
            yield joined
            others = (joined.result,)
        rest = ops.Conv(op.windows, 1, derived_kernel(filters, len(kept), *kernel), None)
        so_far = made_up(conv.node, rest, others, conv.node.shape)
        yield (so_far := so_far._replace(derive=partial(_other_filters, conv, kept)))
    if getattr(up.node.op, "bias", None) or up.folded:
        shape = (1, small.shape[0], *[1] * len(kernel))
        constant = ops.Conv((Window(1),) * len(kernel), 1, derived_kernel(*shape), None)
        ones = made_up(conv.node, constant, (small,), (1, *small.shape[1:]))
        yield ones._replace(
            derive=lambda _, emit: (emit("Expand", 0.0, shape), emit.constant([1.0]))
        )
        yield (so_far := transposed(ones.result, so_far, partial(_spread_bias, up), False))
    yield transposed(small, so_far, partial(_spread, up), True)._replace(stands_for=conv.result)


def _other_filters(conv: Step, kept: list[int], weights: Weights, emit: Emitter) -> StoredFilters:
    return emit("Gather", stored_filters(conv, weights, emit)[0], kept, axis=1), None


def _spread(up: Step, weights: Weights, emit: Emitter) -> tuple[str, int]:
    channels, *sizes = up.node.shape
    if not up.node.macs:
        return emit("Expand", 1.0, [channels, 1, *_factors(up)]), channels
    return emit.transpose(stored_filters(up, weights, emit)[0], 1, 0, *range(2, len(sizes) + 2)), 1


def _spread_bias(up: Step, weights: Weights, emit: Emitter) -> tuple[str, int]:
    bias, factors = stored_filters(up, weights, emit)[1], _factors(up)
    return emit("Mul", emit("Reshape", bias, [-1, 1, *[1] * len(factors)]), np.ones(factors)), 1


def _composed_filters(
    conv: Step,
    channels: range,
    spreading: _Spreading,
    biased: bool,
    weights: Weights,
    emit: Emitter,
) -> StoredFilters:
    """Each filter, reversed, is taken as an image and convolved with the enlargement's kernel."""
    (weight, bias), (patch, groups) = stored_filters(conv, weights, emit), spreading(weights, emit)
    axes = range(2, len(conv.node.shape) + 1)
    ones = [-1] * len(axes)
    starts, stops = [channels.start, *ones], [channels.stop, *[-(2**31)] * len(axes)]
    weight = emit("Slice", weight, starts, stops, [1, *axes], [1, *ones])
    weight = emit("ConvTranspose", weight, patch, group=groups)
    return emit.transpose(weight, 1, 0, *axes), bias if biased else None
