"""A tile of a long filter through the real Fourier transform.

Its points lie on the unit circle, so unlike those of `interpolation` any number of them keeps
float32's precision. The price is three real products for each conjugate pair:

    (a + ib)(c + id) = c(a + b) - b(c + d) + i(c(a + b) + a(d - c))
"""

from functools import lru_cache

import numpy as np

from convspec.compiler.tuning.interpolation import Transforms


@lru_cache(maxsize=256)
def fourier(tile: int, taps: int) -> Transforms:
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
