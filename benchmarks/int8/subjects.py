"""The networks, their data, and PyTorch's export of each. A file that exists is not made again."""

import csv
import warnings
from functools import cached_property

import numpy as np
import timm
import torch
from PIL import Image

import convspec
from benchmarks import networks
from convspec.weights.initialise import random_inputs, random_weights

TRAINED = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "vgg16": "vgg16.tv_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3": "mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "convnext_tiny": "convnext_tiny.in12k_ft_in1k",
}
UNTRAINED = ("unet3d", "unet", "audio", "dcgan", "detector")
#: An untrained network is only timed, so a few samples will do.
_FEW, _UNSEEN = 12, 4


def subject(name, folder, photos):
    return (Trained if name in TRAINED else Untrained)(name, folder, photos)


class Subject:
    """`samples` are feeds with a batch of 1, and `data` is the same as `compile` is given it.
    Nothing is calibrated on those that are `unseen`."""

    def __init__(self, name, folder, photos):
        self.name, self.folder, self.photos = name, folder, photos

    def made(self, suffix, make):
        path = self.folder / f"{self.name}.{suffix}"
        if not path.exists():
            make(path)
        return path

    def export(self):
        def make(path):
            with warnings.catch_warnings(action="ignore"):
                feeds = self.samples[0]
                torch.onnx.export(
                    self.module,
                    tuple(map(torch.from_numpy, feeds.values())),
                    path,
                    input_names=[*feeds],
                    dynamic_axes={name: {0: "batch"} for name in feeds},
                    dynamo=False,
                )

        return self.made("export.onnx", make)


class Trained(Subject):
    """timm's model and weights, fed by timm's own transform."""

    @cached_property
    def config(self):
        return timm.data.resolve_data_config(timm.get_pretrained_cfg(TRAINED[self.name]).to_dict())

    @property
    def module(self):
        model = timm.create_model(TRAINED[self.name], pretrained=True)
        return networks.Normalized(model, self.config["mean"], self.config["std"]).eval()

    @cached_property
    def transform(self):
        return timm.data.create_transform(**self.config | {"mean": (0, 0, 0), "std": (1, 1, 1)})

    def read(self, path):
        return {"input": self.transform(Image.open(path).convert("RGB"))[None].numpy()}

    @property
    def data(self):
        return [self.photos / "calibration"]

    @cached_property
    def samples(self):
        return [self.read(path) for path in sorted(self.data[0].iterdir())]

    @cached_property
    def test(self):
        """Each test photo's path and class."""
        with (self.photos / "test.csv").open() as file:
            return [(self.photos / row["file"], int(row["class"])) for row in csv.DictReader(file)]

    @property
    def unseen(self):
        return [self.read(path) for path, _ in self.test[:: len(self.test) // _UNSEEN]]

    def spec(self):
        return self.made(
            "yaml", lambda path: convspec.import_torch(f"hf://timm/{TRAINED[self.name]}", path)
        )

    def compile(self, path, **options):
        return convspec.load(self.spec()).compile(path, **options)


class Untrained(Subject):
    """Random weights, whose answers mean nothing, on photos or else on noise."""

    @cached_property
    def network(self):
        if self.name == "unet3d":
            return convspec.load(networks.EXAMPLES / "unet3d.yaml", input=[1, 64, 64, 64])
        return networks.load(self.name)

    @property
    def module(self):
        return self.network.to_torch(weights=random_weights(self.network.graph)).eval()

    @cached_property
    def _drawn(self):
        count, graph = _FEW + _UNSEEN, self.network.graph
        batches = random_inputs(graph, count, np.random.default_rng(1))
        paths = sorted((self.photos / "calibration").iterdir())[:count]
        for name, node in graph.inputs.items():
            if len(node.shape) == 3 and node.shape[0] == 3:
                pictures = (
                    Image.open(each).convert("RGB").resize(node.shape[:0:-1]) for each in paths
                )
                pixels = np.stack([*pictures]).transpose(0, 3, 1, 2)
                batches[name] = np.ascontiguousarray(pixels / np.float32(255))
        return [{name: x[at : at + 1] for name, x in batches.items()} for at in range(count)]

    @property
    def samples(self):
        return self._drawn[:_FEW]

    @property
    def unseen(self):
        return self._drawn[_FEW:]

    data = samples

    def compile(self, path, **options):
        return self.network.compile(path, random_weights=True, tolerance=1, **options)
