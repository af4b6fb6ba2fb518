"""The networks that are timed, and PyTorch's export of each."""

import warnings
from pathlib import Path

import torch
import torchvision

import convspec
from convspec.weights.initialise import random_weights

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
ZOO = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def load(name):
    """At its declared size, with every axis fixed."""
    variables = {"depths": [3, 4, 6, 3]} if name == "resnet34" else {}
    folder = HERE if name == "audio" else EXAMPLES
    path = folder / f"{'resnet18' if variables else name}.yaml"
    shapes = convspec.load(path).summary().inputs
    return convspec.load(path, vars=variables, input=shapes)


class Normalized(torch.nn.Module):
    """torchvision's models take normalised input; ours normalise it themselves."""

    def __init__(self, model, mean, std):
        super().__init__()
        self.model = model
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, x):
        return self.model((x - self.mean) / self.std)


def peer_module(name, network, weights):
    """torchvision's own model where it has one, and otherwise the spec as plain torch.nn."""
    if name not in torchvision.models.list_models():
        return network.to_torch(weights=weights).eval()
    model = torchvision.models.get_model(name)
    for key, tensor in model.state_dict().items():
        if not key.endswith("num_batches_tracked"):
            array = weights[key if key in weights else f"{key}.weight"]
            tensor.copy_(torch.from_numpy(array).view(tensor.shape))
    options = network.graph.inputs["input"].scope.options
    return Normalized(model, options["mean"], options["std"]).eval()


def export(name, network, feeds, path):
    """Writes the peer's model, and returns the weights that it has."""
    weights = random_weights(network.graph)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            peer_module(name, network, weights),
            tuple(map(torch.from_numpy, feeds.values())),
            path,
            input_names=list(feeds),
            verbose=False,
        )
    return weights
