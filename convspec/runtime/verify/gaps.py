"""How far one tensor is from another, for each sample of a batch."""

import numpy as np

from convspec.support.arrays import Array


def largest(values: Array) -> Array:
    """Each sample's largest finite magnitude."""
    sizes = _per_sample(np.abs(values))
    return sizes if np.isfinite(sizes).all() else largest(np.where(np.isfinite(values), values, 0))


@np.errstate(all="ignore")
def gaps(actual: Array, expected: Array) -> Array:
    """Each sample's largest difference. A NaN is infinitely far, and an infinity matches only
    itself. Where the reference is NaN, there is no right answer to hold a model to."""
    differences = np.abs(actual - expected)
    if not np.isfinite(worst := _per_sample(differences)).all():
        differences[np.isnan(differences)] = np.inf
        differences[(actual == expected) | np.isnan(expected)] = 0
        return _per_sample(differences)
    return worst


def _per_sample(values: Array) -> Array:
    return np.asarray(values.max(tuple(range(1, values.ndim)), initial=0), np.float64)
