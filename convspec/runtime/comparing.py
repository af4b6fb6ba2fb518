"""How far one result is from another."""

import numpy as np

from convspec.support.arrays import Array

#: The largest difference allowed, as a share of the largest value.
TOLERANCE = 1e-4
#: The same for a model whose weights were rounded to float16.
HALF_TOLERANCE = 1e-2


def difference(actual: Array, expected: Array) -> float:
    """The largest difference as a share of the largest expected value. A NaN or another shape is
    infinitely far; an infinity matches only itself."""
    if actual.shape != expected.shape:
        return np.inf
    finite = np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite]):
            return np.inf
        actual, expected = actual[finite], expected[finite]
    gap = float(np.abs(actual - expected).max(initial=0))
    if not gap:
        return 0
    largest = float(np.abs(expected).max())
    return gap / largest if largest and np.isfinite(gap) else np.inf
