"""Published architectures, with random weights near unit scale, import and match."""

import os
import warnings

import numpy as np
import pytest
import timm
import torch
import torchvision

import convspec
from tests.importer.support import assert_matches, export, layer_lines, noise, randomised
from tests.support import errors_of

SIZE = 64
# Each: the library, the model, the exporter, and whether its height and width are dynamic.
MODELS = [
    ("torchvision", "alexnet", "torchscript", False),
    ("torchvision", "convnext_tiny", "dynamo", False),
    ("torchvision", "densenet121", "torchscript", False),
    ("torchvision", "efficientnet_b0", "torchscript", True),
    ("torchvision", "googlenet", "torchscript", False),
    ("torchvision", "lraspp_mobilenet_v3_large", "torchscript", True),
    ("torchvision", "mnasnet0_5", "dynamo", False),
    ("torchvision", "mobilenet_v2", "torchscript", False),
    ("torchvision", "mobilenet_v3_small", "dynamo", False),
    ("torchvision", "regnet_y_400mf", "dynamo", False),
    ("torchvision", "resnet18", "dynamo", True),
    ("torchvision", "shufflenet_v2_x0_5", "dynamo", False),
    ("torchvision", "shufflenet_v2_x0_5", "torchscript", True),
    ("torchvision", "squeezenet1_1", "dynamo", False),
    ("timm", "cs3darknet_s", "dynamo", False),
    ("timm", "dla34", "torchscript", False),
    ("timm", "eca_resnet33ts", "torchscript", False),
    ("timm", "ghostnet_050", "dynamo", False),
    ("timm", "hrnet_w18_small", "torchscript", False),
    ("timm", "legacy_xception", "torchscript", False),
    ("timm", "mixnet_s", "torchscript", False),
    ("timm", "repvgg_a0", "dynamo", False),
    ("timm", "res2net50_26w_4s", "torchscript", False),
    ("timm", "resnetv2_50d_gn", "dynamo", False),
    ("timm", "tf_efficientnet_lite0", "torchscript", True),
    ("timm", "vovnet39a", "torchscript", False),
]
SPECIAL = {
    "googlenet": {"aux_logits": False, "init_weights": False, "transform_input": True},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
}


def exported(library, name, exporter, dynamic, folder):
    create = timm.create_model if library == "timm" else torchvision.models.get_model
    size = 224 if name == "alexnet" else SIZE
    x = noise(2, 3, size, size)
    module = randomised(create(name, num_classes=10, **SPECIAL.get(name, {})), x)
    if exporter == "dynamo":
        axes = dict.fromkeys((0, 2, 3) if dynamic else (0,), torch.export.Dim.AUTO)
        options = {"dynamo": True, "dynamic_shapes": (axes,)}
    else:
        axes = {0: "batch"} | ({2: "height", 3: "width"} if dynamic else {})
        options = {"input_names": ["x"], "dynamic_axes": {"x": axes}}
    return module, export(module, (x,), folder / "net.onnx", **options), size


@pytest.mark.parametrize(("library", "name", "exporter", "dynamic"), MODELS)
def test_a_pytorch_model_imports(library, name, exporter, dynamic, tmp_path, record_property):
    module, model, size = exported(library, name, exporter, dynamic, tmp_path)
    shape = f"3xH={size}xW={size}" if dynamic else None
    spec = convspec.import_onnx(model, tmp_path / "net.yaml", input=shape).files[0]
    original = (lambda x: module(x)["out"]) if name.startswith("lraspp") else module
    gap = assert_matches(spec, original, (3, 83, 70) if dynamic else (3, size, size))
    record_property("difference", float(gap))


@pytest.mark.parametrize(
    ("name", "operator"), [("test_vit", "Concat"), ("resnest14d", "ReduceSum")]
)
def test_what_the_manual_excludes_is_refused(name, operator, tmp_path):
    module = timm.create_model(name).eval()
    model = export(module, (noise(1, *module.default_cfg["input_size"]),), tmp_path / "net.onnx")
    problem = errors_of(convspec.import_onnx, model, tmp_path / "net.yaml")[0]
    assert problem.code == "unsupported-operator" and f"`{operator}` at node" in problem.message


@pytest.fixture(scope="module")
def keras():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    return keras


def small_classifier(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            layers.Rescaling(0.5, -0.25),
            layers.Conv2D(8, 3, strides=2, padding="same", activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(2),
            layers.SeparableConv2D(6, 3, padding="same", activation="gelu"),
            layers.Flatten(),
            layers.Dense(16, activation="swish"),
            layers.Dense(5, activation="softmax"),
        ]
    )


def randomise_keras(keras, model, x):
    """Random weights, and running statistics that are those of `x`, which keep the scale near 1."""
    generator = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign(generator.uniform(-0.2, 0.2, weight.shape) + (weight.name == "gamma"))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(x, training=True)


@pytest.mark.parametrize("name", ["small", "MobileNetV3Small", "EfficientNetB0", "ResNet50V2"])
def test_a_keras_model_imports(name, keras, tmp_path, record_property):
    keras.utils.set_random_seed(0)
    options = {"weights": None, "input_shape": (SIZE, SIZE, 3), "classes": 10}
    if name == "MobileNetV3Small":
        options["include_preprocessing"] = False
    model = (
        small_classifier(keras) if name == "small" else getattr(keras.applications, name)(**options)
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        randomise_keras(keras, model, noise(8, SIZE, SIZE, 3).numpy())
        model.export(tmp_path / "net.onnx", format="onnx", verbose=False)
    result = convspec.import_onnx(tmp_path / "net.onnx", tmp_path / "net.yaml")
    assert "channels last" in result.notes[0]
    assert not any("shuffle" in line for line in layer_lines(result.files[0]))
    gap = assert_matches(
        result.files[0],
        lambda x: keras.ops.convert_to_numpy(model(x.numpy())),
        (SIZE, SIZE, 3),
        first=lambda x: x.movedim(-1, 1),
    )
    record_property("difference", float(gap))
