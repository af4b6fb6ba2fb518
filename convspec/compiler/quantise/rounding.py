"""Weights as 8-bit integers.

Without VNNI, an x86 processor adds the products of each two neighbouring input channels in 16
bits, and saturates in silence. Codes go up to 255, so the sum is safe if the two weights have
opposite signs or add up to at most 128. Every pair here does.

Each weight's error is made up for by the weights that are rounded after it, as in GPTQ. The
inputs' covariance is taken to be that of the channels times that of the taps, which makes it cheap.
"""

from typing import NamedTuple

import numpy as np

from convspec.compiler.quantise.filters import Filters
from convspec.compiler.quantise.grids import Grid
from convspec.compiler.quantise.ranges import TOP
from convspec.compiler.quantise.statistics import Statistics
from convspec.graph import Node
from convspec.support.arrays import Array

_LARGEST, _LARGEST_PAIR = 127, 128
#: The rest of an int32 is left for the sum.
_LARGEST_BIAS = 2**30
#: Channels make up for each other within blocks of at most this many.
_WIDEST_BLOCK = 512
#: Channels whose errors are passed on together, in one matrix product.
_STRIP = 32
#: The bias makes up for most of the error that the inputs' mean causes, but not at the borders.
_MEAN_WEIGHT = 0.25
_DAMPING = 0.01
#: Of the weights that are worked on at once.
_CHUNK = 2**23


class Rounded(NamedTuple):
    """The result is (weight ⋆ (code - zero) + bias) * unit, with a unit for each filter. `noise` is
    the variance that rounding adds to each filter's result."""

    weight: Array
    bias: Array
    units: Array
    noise: Array


class _Read(NamedTuple):
    """What the filters read, counted in steps: positions drawn at random, and for each channel the
    mean, the mean error of rounding, and the mean square from cell to cell along each axis."""

    steps: Array
    rows: Array
    mean: Array
    drift: Array
    changes: Array


def _read(channels: int, grid: Grid, statistics: Statistics) -> _Read:
    """Any channels beyond the tensor's own hold ones, at the top code."""
    spare, one = channels - len(grid.steps), TOP - grid.zero

    def filled(array: Array, value: float) -> Array:
        return np.concatenate([array, np.full((*array.shape[:-1], spare), value)], -1)

    rows = np.clip(statistics.rows / grid.steps, -grid.zero, one)
    return _Read(
        filled(grid.steps, 1 / one),
        filled(rows, one),
        filled(rows.mean(0), one),
        filled(np.mean(np.rint(rows) - rows, 0), 0),
        filled(statistics.changes / grid.steps**2, 0),
    )


def round_filters(filters: Filters, source: Node, grid: Grid, statistics: Statistics) -> Rounded:
    """`source` is the tensor that is read, and the grid and the statistics are its own."""
    groups, (outputs, inputs, *kernel) = filters.groups, filters.weight.shape
    read = _read(groups * inputs, grid, statistics)
    steps = read.steps.reshape(groups, 1, inputs, 1)
    mean, drift = (each.reshape(groups, inputs, 1) for each in (read.mean, read.drift))
    inside = _shares_inside(filters, source)
    by_tap = _factor(_tap_covariance(filters, read))
    by_channel = _factor(_channel_covariance(filters, read))
    weight = filters.weight.reshape(groups, outputs // groups, inputs, -1)
    bias = filters.bias.reshape(groups, -1)
    chunk, parts = max(_CHUNK // weight[:, 0].size, 1), []
    for start in range(0, weight.shape[1], chunk):
        exact, shift = weight[:, start : start + chunk] * steps, bias[:, start : start + chunk]
        units = np.maximum(_extent(exact, filters) / _LARGEST, np.abs(shift) / _LARGEST_BIAS)
        units = np.where(units > 0, units, 1.0)
        exact /= units[..., None, None]
        codes, noise = _round(exact, by_tap, by_channel, filters)
        # What the integers lose on average, on inputs that were themselves rounded.
        summed = codes @ inside
        lost = (exact @ inside - summed) @ mean - summed @ drift
        integer_bias = np.rint(shift / units + lost[..., 0]).astype(np.int32)
        parts.append((codes.astype(np.int8), integer_bias, units, noise * units**2))
    codes, *rest = (np.concatenate(each, 1) for each in zip(*parts, strict=True))
    return Rounded(codes.reshape(outputs, inputs, *kernel), *(each.ravel() for each in rest))


def round_scaling(filters: Filters, grid: Grid) -> Rounded:
    """A filter of one weight needs no rounding: its unit takes up all but the sign."""
    exact = filters.weight.ravel() * grid.steps
    units = np.maximum(np.abs(exact) / (_LARGEST_PAIR // 2), np.abs(filters.bias) / _LARGEST_BIAS)
    units = np.where(units > 0, units, 1.0)
    codes = np.rint(exact / units).astype(np.int8).reshape(filters.weight.shape)
    return Rounded(codes, np.rint(filters.bias / units).astype(np.int32), units, 0 * units)


def _largest(filters: Filters) -> int:
    """With an odd number of channels, runtimes differ in which products they pair."""
    is_safe = filters.is_depthwise or filters.weight.shape[1] % 2 == 0
    return _LARGEST if is_safe else _LARGEST_PAIR // 2


def _extent(weight: Array, filters: Filters) -> Array:
    """For each filter, the magnitude that must become 127. `weight` is [group, out, in, tap]."""
    extent: Array = np.abs(weight).max((2, 3)) * (_LARGEST / _largest(filters))
    if weight.shape[2] % 2:
        return extent
    return extent.clip(np.abs(weight[:, :, ::2] + weight[:, :, 1::2]).max((2, 3)))


class _Factor(NamedTuple):
    """A covariance as carry @ diag(variances) @ carry.T, for each of several blocks. `carry` is
    upper triangular with ones on its diagonal."""

    carry: Array
    variances: Array


def _factor(covariance: Array) -> _Factor:
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    diagonal = np.diagonal(upper, 0, 1, 2)
    return _Factor(upper / diagonal[:, None], diagonal**2)


def _round(
    exact: Array, by_tap: _Factor, by_channel: _Factor, filters: Filters
) -> tuple[Array, Array]:
    """The integers, as [group, out, in, tap] like `exact`, and each filter's noise."""
    groups, outputs, inputs, taps = exact.shape
    blocks, width = by_channel.variances.shape
    if width == taps == 1:
        codes = np.rint(exact)
        variances = by_channel.variances.reshape(groups, -1)
        return codes, np.einsum("goi,gi->go", np.square(codes - exact)[..., 0], variances)
    wanted = exact.transpose(3, 0, 2, 1).reshape(taps, blocks, width, outputs)
    codes, misses = np.empty_like(wanted, order="C"), np.empty_like(wanted, order="C")
    carry = np.ascontiguousarray(by_channel.carry.transpose(0, 2, 1))
    tap_carry = by_tap.carry.repeat(blocks // groups, 0)
    largest, noise = _largest(filters), np.zeros((blocks, outputs))
    for tap in range(taps):
        carried = np.einsum("bt,tbio->bio", tap_carry[:, :tap, tap], misses[:tap])
        targets, chosen, errors = wanted[tap] + carried, codes[tap], np.empty_like(carried)
        for start in range(0, width, _STRIP):
            stop = min(start + _STRIP, width)
            targets[:, start:stop] += carry[:, start:stop, :start] @ errors[:, :start]
            for i in range(start, stop):
                targets[:, i] += (carry[:, i : i + 1, start:i] @ errors[:, start:i])[:, 0]
                low, high = -largest, largest
                if i % 2 and inputs % 2 == 0:
                    low = np.maximum(-_LARGEST_PAIR - chosen[:, i - 1], low)
                    high = np.minimum(_LARGEST_PAIR - chosen[:, i - 1], high)
                chosen[:, i] = np.minimum(np.maximum(np.rint(targets[:, i]), low), high)
                errors[:, i] = wanted[tap, :, i] - chosen[:, i]
        misses[tap] = targets - chosen - carried
        left = np.einsum("bio,bi->bo", np.square(targets - chosen), by_channel.variances)
        noise += left * by_tap.variances[:, tap].repeat(blocks // groups)[:, None]
    codes = codes.reshape(taps, groups, inputs, outputs).transpose(1, 3, 2, 0)
    return codes, noise.reshape(groups, -1, outputs).sum(1)


def _channel_covariance(filters: Filters, read: _Read) -> Array:
    """Of the codes, for each block of channels. Blocks are 1 wide if there are too few rows."""
    inputs, count = filters.weight.shape[1], len(read.rows)
    widths = [
        width
        for width in range(2, min(inputs, _WIDEST_BLOCK) + 1)
        if inputs % width == 0 and width % 2 == inputs % 2
    ]
    is_known = filters.weight[0, 0].size > 1 or 8 * count >= inputs
    width = widths[-1] if widths and is_known else 1
    rows = read.rows - (1 - _MEAN_WEIGHT**0.5) * read.mean
    blocks = rows.reshape(count, -1, width).transpose(1, 0, 2)
    covariance: Array = blocks.transpose(0, 2, 1) @ blocks / count
    diagonal = np.diagonal(covariance, 0, 1, 2)
    # A covariance from few rows is trusted less. The twelfth is the noise of the codes themselves.
    damping = diagonal * (width / count / 2) + _DAMPING * diagonal.mean(1, keepdims=True) + 1 / 12
    covariance += damping[:, None] * np.eye(width)
    return covariance


def _tap_covariance(filters: Filters, read: _Read) -> Array:
    """For each group. Correlation is taken to fall by the same share with every cell."""
    power = read.rows.var(0) + _MEAN_WEIGHT * read.mean**2 + 1 / 12
    covariance = np.ones((filters.groups, 1, 1))
    for window, changes in zip(filters.windows, read.changes, strict=True):
        change = (changes + 1 / 6).reshape(filters.groups, -1).sum(1)
        correlation = 1 - change / (2 * power.reshape(filters.groups, -1).sum(1))
        places = np.arange(window.kernel) * window.dilation
        along = np.clip(correlation, 0, 0.99)[:, None, None] ** np.abs(places - places[:, None])
        size = covariance.shape[1] * window.kernel
        covariance = np.einsum("gab,gcd->gacbd", covariance, along).reshape(-1, size, size)
    return covariance


def _shares_inside(filters: Filters, source: Node) -> Array:
    """For each tap, the share of positions at which it reads the input and not its padding."""
    inside: Array = np.ones(1)
    for window, size in zip(filters.windows, source.shape[1:], strict=True):
        starts = np.arange(window.output(size)) * window.stride - window.at(size).before
        places = starts[:, None] + np.arange(window.kernel) * window.dilation
        inside = np.kron(inside, np.mean((places >= 0) & (places < size), 0))
    return inside
