"""Published architectures, with random weights near unit scale, import, compile and match."""

import os
import warnings

import numpy as np
import onnxruntime
import pytest
import skimage.data
import timm
import torch
from PIL import Image

import convspec
from tests.conformance.import_peers import PEERS, REFUSED
from tests.importer.support import assert_matches, layer_lines, noise
from tests.support import errors_of, example, relative_error

SIZE = 64


def imported(peer, module, folder):
    if peer.route == "module":
        # A timm module would bring its own mean and std, and is compared without them.
        spec = folder / "net.yaml"
        return convspec.import_torch(module.net, spec, peer.written_shape, mean=0, std=1)
    model = peer.export(module, folder / "net.onnx")
    return convspec.import_onnx(model, folder / "net.yaml", input=peer.written_shape)


@pytest.mark.parametrize("peer", PEERS, ids=str)
def test_a_pytorch_model_imports(peer, tmp_path, record_property):
    module = peer.build()
    spec = imported(peer, module, tmp_path).files[0]
    compiled = convspec.load(spec).compile(tmp_path / "compiled.onnx").files[0]
    session, x = onnxruntime.InferenceSession(compiled), noise(2, *peer.other or peer.shape, seed=1)
    results = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    with torch.no_grad():
        pairs = list(zip(results, module(x), strict=True))
    if peer.library == "ultralytics":
        # Boxes are in pixels, and would hide any fault in the scores that follow them.
        pairs.append((pairs[0][0][:, 4:], pairs[0][1][:, 4:]))
    for actual, expected in pairs:
        assert relative_error(actual, expected) < 1e-4
        assert relative_error(actual[0], expected[1]) > 1e-3
    record_property("difference", float(max(relative_error(*pair) for pair in pairs)))
    for each in tmp_path.iterdir():
        each.unlink()


@pytest.mark.parametrize("peer", REFUSED, ids=str)
def test_what_the_manual_excludes_is_refused(peer, tmp_path):
    problems = errors_of(imported, peer, peer.build(), tmp_path)
    assert {each.code for each in problems} == {"unsupported-operator"}
    assert any(REFUSED[peer] in each.message for each in problems)


def test_an_imported_resnet_trains_as_the_zoo_s_and_as_the_original(tmp_path):
    torch.manual_seed(0)
    original = timm.create_model("resnet18", zero_init_last=False)
    network = convspec.load(convspec.import_torch(original, tmp_path / "net.yaml").files[0])
    mean, std = (torch.tensor(original.pretrained_cfg[x])[:, None, None] for x in ("mean", "std"))
    weights = {key: each.clone() for key, each in original.state_dict().items()}

    def losses(module, prepared=lambda x: x):
        # In float64, rounding has no part in 20 steps.
        module, generator = module.double().train(), torch.Generator().manual_seed(1)
        optimiser, found = torch.optim.AdamW(module.parameters(), 1e-3), []
        for _ in range(20):
            classes = torch.randint(4, (4,), generator=generator)
            x = torch.rand(4, 3, 40, 40, generator=generator) / 2 + classes[:, None, None, None] / 8
            loss = torch.nn.functional.cross_entropy(module(prepared(x.double())), classes)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            found.append(loss.item())
        return found

    ours = losses(network.to_torch(tmp_path / "net.safetensors"))
    assert ours == pytest.approx(losses(example("resnet18").to_torch(weights)), rel=1e-6)
    assert ours == pytest.approx(losses(original, lambda x: (x - mean) / std), rel=1e-6)
    assert np.mean(ours[-5:]) < ours[0] / 2


def test_a_timm_model_comes_by_name_with_its_preprocessing_and_labels(convspec_cli, tmp_path):
    status, _, notes = convspec_cli("import", "hf://timm/resnet18.a1_in1k", "-o", "net.yaml")
    assert (status, notes) == (0, "")
    original = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(original))
    photo, network = Image.fromarray(skimage.data.chelsea()), convspec.load(tmp_path / "net.yaml")
    with torch.no_grad():
        expected = original(transform(photo)[None])[0]
    assert relative_error(network.session()(network.prepare(photo)).ravel(), expected) < 1e-4
    photo.save(tmp_path / "cat.png")
    assert "Egyptian cat" in convspec_cli("run", "net.yaml", "cat.png").out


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
