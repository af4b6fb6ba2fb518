"""Every zoo network at its full width, through training and through PyTorch's own exporter."""

import numpy as np
import onnxruntime
import pytest
import torch

from convspec.weights.initialise import random_weights
from tests.backends.torch_support import assert_trains_and_compiles, largest_error, sample
from tests.support import ZOO, example

_SMALLER_INPUT = {
    "cbam": "3x96x96",
    "convnext_tiny": "3x64x64",
    "convnext_v2": "3x64x64",
    "deeplab_v3_plus": "3x65x65",
    "densenet121": "3x96x96",
    "detector": "3x96x128",
    "detector_backbone": "3x96x128",
    "efficientnet_b0": "3x96x96",
    "hifigan": "80x8",
    "mobilenet_v2": "3x96x96",
    "mobilenet_v3": "3x96x96",
    "repvgg": "3x96x96",
    "resnet18": "3x96x96",
    "resnet50": "3x96x96",
    "unet": "3x32x48",
    "unet3d": "1x8x16x16",
    "unet_resnet18": "3x64x96",
    "unet_valid": "1x188x188",
    "vgg16": "3x32x32",
}
#: The newer exporter is slow, so it gets the networks whose code is least usual.
_FOR_DYNAMO = ("autoencoder", "edge_filter", "text_cnn", "unet_valid", "wavenet")


@pytest.mark.parametrize("name", ZOO)
def test_trains_and_compiles(name, tmp_path):
    assert_trains_and_compiles(example(name, input=_SMALLER_INPUT.get(name)), tmp_path)
    (tmp_path / "trained.pt").unlink(missing_ok=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "dynamo"), [(name, False) for name in ZOO] + [(name, True) for name in _FOR_DYNAMO]
)
def test_pytorch_exports_it(name, dynamo, tmp_path):
    # The exporter takes no adaptive pool that enlarges, so VGG keeps its own size.
    net = example(name, input=None if name == "vgg16" else _SMALLER_INPUT.get(name))
    module, inputs = net.to_torch(random_weights(net.graph) or None).eval(), sample(net, 1)
    path, names = tmp_path / "model.onnx", list(net.graph.inputs)
    torch.onnx.export(module, tuple(inputs), path, input_names=names, dynamo=dynamo)
    session = onnxruntime.InferenceSession(path)
    path.unlink()

    def run(*arrays):
        results = session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))
        return dict(zip(net.graph.outputs, results, strict=True))

    assert largest_error(net, module, run, inputs) < 1e-4
