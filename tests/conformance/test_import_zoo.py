"""Every zoo network goes ONNX to spec to ONNX, at its full width."""

import pytest

from tests.importer.support import assert_same_model, round_trip
from tests.support import ZOO, example

# The costliest are declared smaller. Their axes stay dynamic, and their weights are the same.
INPUTS = {
    "cbam": "3x64x64",
    "convnext_tiny": "3x64x64",
    "convnext_v2": "3x64x64",
    "deeplab_v3_plus": "3xH=65xW=65",
    "detector": "3xH=64xW=96",
    "densenet121": "3x64x64",
    "efficientnet_b0": "3x64x64",
    "hifigan": "80xT=8",
    "repvgg": "3x64x64",
    "resnet50": "3x64x64",
    "unet": "3xH=32xW=48",
    "unet3d": "1xD=8xH=8xW=16",
    "unet_resnet18": "3xH=64xW=64",
    "unet_valid": "1xH=188xW=188",
}


@pytest.mark.parametrize("name", ZOO)
def test_a_zoo_network_comes_back(name, tmp_path, record_property):
    network = example(name, input=INPUTS.get(name))
    model, result = round_trip(network, tmp_path)
    assert bool(result.verification.sizes) == any(axis.dynamic for axis in network.graph.axes)
    record_property("difference", float(assert_same_model(model, result)))
    for each in tmp_path.iterdir():
        each.unlink()
