"""The matrices of fast convolution along one axis, by Winograd's points and by Fourier's.

Winograd's F(m, r) gives m outputs of an r-tap filter from m + r - 1 products.
Take m + r - 2 points, and let M be the polynomial that has them as its roots. For each point p,

    V = the inputs, weighted by the coefficients of M(x) / (x - p)
    U = (sum of tap j × p^j) / M'(p)

and output j is the sum of p^j × U × V. One more product, for the point at infinity, multiplies the
last tap by the inputs weighted by M itself, and adds to the last output.
"""

from functools import cache, lru_cache
from math import inf, prod
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from convspec.support.arrays import Array

#: Further points lose too much of float32's precision.
_POINTS = (0, 1, -1, 0.5, -0.5, 2, -2)


class Transforms(NamedTuple):
    """A tile's outputs are out_of @ ((into @ inputs) * (taps @ kernel))."""

    into: Array
    taps: Array
    out_of: Array


class Winograd(NamedTuple):
    """F(tile, taps)."""

    tile: int
    taps: int

    @property
    def products(self) -> int:
        return self.tile + self.taps - 1

    @property
    def is_stable(self) -> bool:
        return self.products <= len(_POINTS) + 1

    @property
    def points(self) -> tuple[float, ...]:
        return (*_POINTS[: self.products - 1], inf)

    @property
    def transforms(self) -> Transforms:
        return _transforms(self)

    def input_weights(self, *without: float) -> list[float]:
        """The coefficients of M, with these points' factors taken out."""
        roots = [point for point in self.points[:-1] if point not in without]
        return [*polyfromroots(roots).tolist(), *[0.0] * (self.products - len(roots) - 1)]

    def tap_weights(self, point: float) -> list[float]:
        slope = (
            prod(point - other for other in self.points[:-1] if other != point)
            if point != inf
            else 1
        )
        return [_power(point, tap, self.taps) / slope for tap in range(self.taps)]

    def output_weight(self, point: float, output: int) -> float:
        return _power(point, output, self.tile)


@cache
def _transforms(winograd: Winograd) -> Transforms:
    points = winograd.points
    return Transforms(
        np.array([winograd.input_weights(point) for point in points]),
        np.array([winograd.tap_weights(point) for point in points]),
        np.array(
            [[winograd.output_weight(point, j) for point in points] for j in range(winograd.tile)]
        ),
    )


def _power(point: float, exponent: int, count: int) -> float:
    return float(exponent == count - 1) if point == inf else float(point**exponent)


@lru_cache(maxsize=256)
def fourier(tile: int, taps: int) -> Transforms:
    """The real Fourier transform's points lie on the unit circle, so any number of them keeps
    float32's precision. The price is three real products for each conjugate pair:

        (a + ib)(c + id) = c(a + b) - b(c + d) + i(c(a + b) + a(d - c))
    """
    length = tile + taps - 1
    products = []
    for frequency in range(length // 2 + 1):
        angles = 2 * np.pi * frequency / length * np.arange(length)
        cos, sin = np.cos(angles), np.sin(angles)
        # The inputs turn backwards and the taps forwards, since a convolution layer correlates.
        a, b, c, d = cos, -sin, cos[:taps], sin[:taps]
        real, imaginary = cos[:tile] / length, -sin[:tile] / length
        if 2 * frequency % length == 0:
            products.append((a, c, real))
        else:
            products += [
                (a + b, c, 2 * (real + imaginary)),
                (b, c + d, -2 * real),
                (a, d - c, 2 * imaginary),
            ]
    into, mixes, out_of = map(np.array, zip(*products, strict=True))
    return Transforms(into, mixes, out_of.T)
