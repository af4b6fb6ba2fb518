"""The zoo's networks that torchvision lacks, against a library or PyTorch written by hand."""

import onnx
import pytest
import segmentation_models_pytorch
import timm
import torch

import convspec
from tests.conformance import by_hand
from tests.conformance.peers import (
    MEAN,
    STD,
    TOLERANCE,
    assert_is_the_same_network,
    bring_to_unit_scale,
    in_order,
)
from tests.support import example, relative_error


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("convnext_v2", "convnextv2_atto"),
        ("mobilenet_v3", "mobilenetv3_large_100"),
        ("repvgg", "repvgg_a0"),
    ],
)
def test_a_classifier_of_timm_s(name, theirs):
    net, x = example(name, input="3x96x128"), torch.rand(2, 3, 96, 128)
    assert_is_the_same_network(net, timm.create_model(theirs), x, (x - MEAN) / STD)


def test_convnext_v2_s_response_norms_start_as_the_identity():
    state = example("convnext_v2").to_torch().state_dict()
    norms = [each for name, each in state.items() if ".grn." in name]
    assert len(norms) == 24
    assert not any(each.any() for each in norms)


def test_cbam():
    net, x = example("cbam", input="3x96x128"), torch.rand(2, 3, 96, 128)
    assert_is_the_same_network(net, by_hand.cbam(), x, (x - MEAN) / STD, same_names=False)


def test_hifigan():
    x = torch.randn(2, 80, 11)
    assert_is_the_same_network(example("hifigan"), by_hand.HiFiGan(), x, x, same_names=False)


def test_the_unet_on_resnet18():
    module = segmentation_models_pytorch.Unet("resnet18", encoder_weights=None, classes=2)
    x = torch.rand(2, 3, 64, 96)
    assert_is_the_same_network(example("unet_resnet18"), module, x, (x - MEAN) / STD)


def test_deeplab_v3_plus():
    """It is wide enough for the largest rate to reach real cells."""
    net, x = example("deeplab_v3_plus"), torch.rand(2, 3, 40, 321)
    assert_is_the_same_network(
        net, by_hand.DeepLabV3Plus(), x, (x - MEAN) / STD, same_names=False, damped="bn3.weight"
    )


@torch.no_grad()
def test_the_detector_gives_the_boxes_of_yolov8n(monkeypatch, tmp_path):
    # Importing the peer would otherwise look for the network, and write to the home folder.
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    from ultralytics.nn.tasks import DetectionModel

    peer, x = DetectionModel("yolov8n.yaml", verbose=False), torch.rand(2, 3, 96, 160)
    distances = peer.model[-1].dfl.conv.weight
    bring_to_unit_scale(peer, x)
    distances.copy_(torch.arange(16).view(distances.shape))
    centres, sizes, scores = peer(x)[0].split([2, 2, 80], 1)

    # Our tensors are in the order in which they run.
    ran = []
    for layer in peer.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.BatchNorm2d):
            layer.register_forward_hook(lambda layer, *_: ran.append(layer))
    peer(x)
    head = peer.model[-1]
    heads = [each for pair in zip(head.cv2, head.cv3, strict=True) for each in pair]
    body = [layer for layer in ran if layer not in set(head.modules())]
    net = example("detector")
    weights = in_order(net, torch.nn.ModuleList(body + heads).state_dict())

    for backend in ("onnxruntime", "numpy"):
        y = net.session(weights, backend=backend)(x)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        assert relative_error(y[:, :4], corners) < TOLERANCE
        assert relative_error(y[:, 4:], scores) < TOLERANCE
        assert relative_error(y[0, :4], corners[1]) > 10 * TOLERANCE
        assert relative_error(y[0, 4:], scores[1]) > 10 * TOLERANCE


def test_repvgg_compiles_to_a_plain_chain(tmp_path):
    example("repvgg", input="3x64x64").compile(tmp_path / "m.onnx", random_weights=True)
    assert op_types(tmp_path / "m.onnx")[2:-3] == ["Conv", "Relu"] * 22


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "before", "after"), [("repvgg_a0", 44, 22), ("mobileone_s0", 191, 43)]
)
def test_an_export_s_branches_are_merged(name, before, after, tmp_path):
    module, x = timm.create_model(name), torch.randn(2, 3, 96, 96)
    bring_to_unit_scale(module, x)
    torch.onnx.export(module, (x[:1],), tmp_path / "plain.onnx", dynamo=False)
    convspec.import_onnx(tmp_path / "plain.onnx", tmp_path / "net.yaml")
    convspec.load(tmp_path / "net.yaml").compile(tmp_path / "merged.onnx")
    merged = op_types(tmp_path / "merged.onnx")
    assert (op_types(tmp_path / "plain.onnx").count("Conv"), merged.count("Conv")) == (
        before,
        after,
    )
    assert not {"Add", "BatchNormalization"} & {*merged}
    y, expected = convspec.open_model(tmp_path / "merged.onnx")(x), module(x).detach()
    assert relative_error(y, expected) < TOLERANCE < relative_error(y[0], expected[1]) / 10
