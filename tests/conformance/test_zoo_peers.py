"""The zoo's networks that torchvision lacks, against timm or against PyTorch written by hand."""

import onnx
import pytest
import timm
import torch

import convspec
from tests.conformance.peers import (
    MEAN,
    STD,
    TOLERANCE,
    assert_is_the_same_network,
    bring_to_unit_scale,
)
from tests.support import example, relative_error


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    ("name", "theirs"), [("mobilenet_v3", "mobilenetv3_large_100"), ("repvgg", "repvgg_a0")]
)
def test_a_classifier_of_timm_s(name, theirs):
    net, x = example(name, input="3x96x128"), torch.rand(2, 3, 96, 128)
    assert_is_the_same_network(net, timm.create_model(theirs), x, (x - MEAN) / STD)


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
