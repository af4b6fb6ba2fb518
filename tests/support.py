"""What many test files need."""

from pathlib import Path

import numpy as np
import pytest

import convspec

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
ZOO = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def example(name, **options):
    return convspec.load(EXAMPLES / f"{name}.yaml", **options)


def network(shape, *layers, **top_level):
    return convspec.load({"input": shape, "layers": list(layers), **top_level})


def relative_error(actual, expected):
    """The largest difference, as a share of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / np.abs(expected).max()


def errors_of(action, *args, **kwargs):
    """The errors that a call raises."""
    with pytest.raises(convspec.SpecError) as raised:
        action(*args, **kwargs)
    return [each for each in raised.value.diagnostics if each.severity == "error"]
