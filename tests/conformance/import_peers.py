"""Published architectures from five libraries, built with random weights and no download."""

import os
import tempfile
from functools import cache
from typing import NamedTuple

import torch

from tests.importer.support import export, noise, randomised

IMAGE = (3, 64, 64)
VOLUME = (1, 32, 32, 32)


class Peer(NamedTuple):
    """`route` is `torchscript` or `dynamo`, which are PyTorch's two exporters, or `module` for
    `import_torch`. With `other`, the spatial axes are dynamic, and are tried at that shape."""

    library: str
    name: str
    route: str = "torchscript"
    shape: tuple[int, ...] = IMAGE
    other: tuple[int, ...] | None = None

    def __str__(self):
        return "-".join([self.library, self.name, self.route, *(["dynamic"] if self.other else [])])

    @property
    def written_shape(self):
        if not self.other:
            return list(self.shape)
        names = "DHW"[1 - len(self.shape) :]
        return [self.shape[0], *map("{}={}".format, names, self.shape[1:])]

    def build(self):
        torch.manual_seed(0)
        if self.library == "ultralytics":
            module = _ultralytics(self.name, dynamic=bool(self.other))
        else:
            module = BUILDERS[self.library](self.name)
        return randomised(Flat(module), noise(2, *self.shape))

    def export(self, module, path):
        x = noise(2 if self.other else 1, *self.shape)
        axes = [0, *range(2, x.ndim)] if self.other else []
        if self.route == "dynamo":
            dynamic = (dict.fromkeys(axes, torch.export.Dim.AUTO),)
            return export(module, (x,), path, dynamo=True, dynamic_shapes=dynamic)
        dynamic = {"x": {axis: f"axis{axis}" for axis in axes}}
        return export(module, (x,), path, input_names=["x"], dynamic_axes=dynamic)


class Flat(torch.nn.Module):
    """A model whose results are a tuple of tensors."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        return tuple(torch.utils._pytree.tree_leaves(self.net(x)))


def _timm(name):
    import timm

    return timm.create_model(name, num_classes=10)


def _torchvision(name):
    import torchvision

    options = {"aux_logits": False, "init_weights": False, "transform_input": True}
    options = options if name == "googlenet" else {}
    if name.startswith(("lraspp", "deeplab", "fcn")):
        options = {"weights_backbone": None}
    return torchvision.models.get_model(name, num_classes=10, **options)


def _smp(name):
    import segmentation_models_pytorch as smp

    return smp.create_model(name, "resnet18", encoder_weights=None, classes=3)


def _monai(name):
    from monai.networks import nets

    ends = {"spatial_dims": 3, "in_channels": 1, "out_channels": 2}
    options = {
        "UNet": {"channels": (4, 8, 16), "strides": (2, 2), "num_res_units": 2},
        "AttentionUnet": {"channels": (4, 8, 16), "strides": (2, 2)},
        "BasicUNet": {"features": (4, 4, 8, 8, 16, 4)},
        "DynUNet": {
            "kernel_size": [3, 3, 3],
            "strides": [1, 2, 2],
            "upsample_kernel_size": [2, 2],
            "filters": [4, 8, 16],
        },
        "DenseNet": {"init_features": 8, "growth_rate": 4, "block_config": (2, 2, 2)},
    }
    return getattr(nets, name)(**ends, **options.get(name, {}))


@cache
def _ultralytics_settings():
    """Its analytics and downloads are off, and its settings stay out of the home folder."""
    folder = tempfile.TemporaryDirectory()
    os.environ.update(YOLO_CONFIG_DIR=folder.name, YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics import settings

    settings.update(sync=False)
    return folder


def _ultralytics(name, dynamic):
    _ultralytics_settings()
    from ultralytics.nn import tasks

    kind = {"seg": "Segmentation", "pose": "Pose", "cls": "Classification"}
    model = getattr(tasks, kind.get(name.partition("-")[2], "Detection") + "Model")
    model = model(f"{name}.yaml", verbose=False)
    head = model.model[-1]
    head.export, head.format, head.dynamic = True, "onnx", dynamic
    if name == "yolov10n":
        head.end2end = True
    return model


BUILDERS = {
    "monai": _monai,
    "smp": _smp,
    "timm": _timm,
    "torchvision": _torchvision,
}
ODD, EVEN = (3, 83, 70), (3, 96, 128)
PEERS = [
    *(
        Peer("ultralytics", name)
        for name in ("yolov5n", "yolov8n", "yolov8n-seg", "yolo11n", "yolov8n-pose", "yolov9t")
    ),
    Peer("ultralytics", "yolov8n", "dynamo"),
    Peer("ultralytics", "yolo11n", "module"),
    Peer("ultralytics", "yolo12n"),
    Peer("ultralytics", "yolo11n", other=EVEN),
    *(Peer("smp", name) for name in ("MAnet", "Linknet", "UnetPlusPlus", "DeepLabV3Plus")),
    Peer("smp", "Unet", other=EVEN),
    Peer("smp", "FPN", other=EVEN),
    Peer("smp", "PSPNet", "dynamo"),
    Peer("smp", "PSPNet", "module", other=EVEN),
    Peer("smp", "PAN", shape=(3, 128, 128)),
    Peer("smp", "UPerNet", "module"),
    *(Peer("monai", name, shape=VOLUME) for name in ("AttentionUnet", "BasicUNet", "DynUNet")),
    Peer("monai", "UNet", shape=VOLUME, other=(1, 16, 24, 20)),
    Peer("monai", "SegResNet", "module", VOLUME),
    Peer("monai", "DenseNet", "module", VOLUME),
    Peer("monai", "VNet", shape=(1, 16, 16, 16)),
    Peer("torchvision", "alexnet", "module", (3, 96, 96)),
    Peer("torchvision", "convnext_tiny", "module"),
    Peer("torchvision", "deeplabv3_mobilenet_v3_large", "module"),
    Peer("torchvision", "densenet121"),
    Peer("torchvision", "efficientnet_b0", other=ODD),
    Peer("torchvision", "googlenet"),
    Peer("torchvision", "lraspp_mobilenet_v3_large", other=ODD),
    Peer("torchvision", "mnasnet0_5", "module"),
    Peer("torchvision", "mobilenet_v2"),
    Peer("torchvision", "mobilenet_v3_small", "dynamo"),
    Peer("torchvision", "regnet_y_400mf", "module"),
    Peer("torchvision", "resnet18", "dynamo", other=ODD),
    Peer("torchvision", "shufflenet_v2_x0_5", "dynamo"),
    Peer("torchvision", "shufflenet_v2_x0_5", other=ODD),
    Peer("torchvision", "squeezenet1_1", "dynamo"),
    *(
        Peer("timm", name)
        for name in (
            "convnextv2_atto", "dla34", "eca_resnet33ts", "efficientvit_b0", "focalnet_tiny_srf",
            "gcresnext26ts", "hrnet_w18_small", "legacy_xception", "mixnet_s", "res2net50_26w_4s",
            "resnest14d", "skresnet18", "vovnet39a",
        )
    ),
    *(
        Peer("timm", name, "module")
        for name in (
            "convnextv2_atto", "cs3darknet_s", "dpn68", "edgenext_xx_small", "efficientnet_b0",
            "fasternet_t0", "ghostnetv2_100", "hgnetv2_b0", "inception_next_atto",
            "mobilenetv4_conv_small", "mobileone_s0", "poolformer_s12", "repvgg_a0", "repvit_m0_9",
            "resnetblur18", "rexnet_100", "starnet_s1", "test_nfnet",
        )
    ),
    Peer("timm", "convnextv2_atto", "dynamo", other=EVEN),
    Peer("timm", "ghostnet_050", "dynamo"),
    Peer("timm", "mobilevit_xxs", shape=(3, 128, 128)),
    Peer("timm", "resnest14d", "module", other=ODD),
    Peer("timm", "resnetv2_50d_gn"),
    Peer("timm", "skresnet18", other=ODD),
    Peer("timm", "test_vit", shape=(3, 160, 160)),
    Peer("timm", "tf_efficientnet_lite0", other=ODD),
]  # fmt: skip
#: What does not import, with words of its error.
REFUSED = {
    Peer("ultralytics", "yolov10n"): "`TopK`",
    Peer("timm", "halonet26t", "module", (3, 256, 256)): "cannot trace",
}
