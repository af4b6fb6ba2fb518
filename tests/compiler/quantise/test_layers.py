"""Every kind of layer, and random networks of them, in int8 against PyTorch in float."""

import random

import numpy as np
import onnx
import pytest
import torch
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import convspec
from tests.compiler.quantise.support import as_bytes, calibrated, in_int8, rms_error, run
from tests.oracle import growing
from tests.oracle.options import SPATIAL
from tests.oracle.reference import Reference

#: Rounding alone moves these small networks by a per cent or two, and a fault by tens.
LIMIT = 0.06
#: These examples come from seeds, which do not shrink.
FEWER = settings(max_examples=settings.default.max_examples // 8, phases=[Phase.generate])


def errors(spec, keep=lambda layer: True, opset=18, count=24):
    """On the very samples that were calibrated on, so that no value is out of range."""
    reference, net = Reference(spec), convspec.load(spec)
    inputs = reference.sample(count)
    expected, feeds = reference(inputs), {name: x.numpy() for name, x in inputs.items()}
    weights = {name: each.numpy() for name, each in reference.weights.items()}
    samples = [{name: x[at : at + 1] for name, x in feeds.items()} for at in range(count)]
    model = in_int8(calibrated(net, samples, weights), keep, opset)
    onnx.checker.check_model(as_bytes(model), full_check=True)
    return [*map(rms_error, run(model, feeds), expected.values())]


def between_convolutions(kind, rank, seed, dynamic=False):
    grower = growing.Grower(random.Random(seed), rank, dynamic, sizes=[12, 6, 4][:rank])
    grower.add_input("x", channels=3)
    last = grower.add_any(grower.add("conv", "x", channels=8, kernel=1), [kind])
    if len(grower.shape(last)) == 1:
        return grower.finished(grower.add("linear", last, features=8))
    return grower.finished(grower.add("conv", last, channels=2, kernel=1) or last)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", SPATIAL)
def test_every_kind_of_layer(kind, rank):
    assert max(errors(between_convolutions(kind, rank, f"{kind} {rank}"))) < LIMIT


@FEWER
@given(st.sampled_from(["conv", "conv_transpose"]), st.integers(1, 3), st.integers(), st.booleans())
def test_any_convolution(kind, rank, seed, dynamic):
    assert max(errors(between_convolutions(kind, rank, seed, dynamic))) < LIMIT


@FEWER
@given(growing.branching_networks(), st.integers(), st.sampled_from([13, 18, 21]))
def test_random_networks_with_any_layers_in_float(spec, seed, opset):
    reference = Reference(spec)
    inputs = reference.sample(24)
    exact, shaken = reference.trace(inputs), reference.trace(inputs, noise=0.01)
    floats = [name for name, each in exact.items() if each.is_floating_point()]
    # Some random networks amplify any rounding.
    assume(all(torch.isfinite(exact[name]).all() for name in floats))
    assume(all(rms_error(shaken[name].numpy(), exact[name]) < 0.04 for name in floats))
    generator = random.Random(seed)
    share = generator.choice([1, 1, 0.7])
    assert np.max(errors(spec, lambda _: generator.random() < share, opset)) < 2 * LIMIT
