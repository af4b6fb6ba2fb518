"""The zoo's networks load torchvision's state_dict as it is, and give torchvision's outputs."""

import pytest
import torch
from torchvision import models

from tests.conformance.peers import MEAN, STD, assert_is_the_same_network
from tests.support import example

#: For each network: its example, the vars to set, and the published number of parameters.
NETWORKS = {
    "alexnet": ("alexnet", {}, 61_100_840),
    "vgg16": ("vgg16", {}, 138_357_544),
    "resnet18": ("resnet18", {}, 11_689_512),
    "resnet34": ("resnet18", {"depths": [3, 4, 6, 3]}, 21_797_672),
    "resnet50": ("resnet50", {}, 25_557_032),
    "mobilenet_v2": ("mobilenet_v2", {}, 3_504_872),
    "efficientnet_b0": ("efficientnet_b0", {}, 5_288_548),
    "densenet121": ("densenet121", {}, 7_978_856),
    "convnext_tiny": ("convnext_tiny", {}, 28_589_128),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_classifier(name):
    torch.manual_seed(0)
    spec, variables, published = NETWORKS[name]
    net, x = example(spec, vars=variables), torch.rand(2, 3, 224, 224)
    assert net.summary().params == published
    assert_is_the_same_network(net, models.get_model(name), x, (x - MEAN) / STD)


def test_a_narrow_mobilenet_at_another_size():
    torch.manual_seed(0)
    net = example("mobilenet_v2", vars={"width": 0.35}, input="3xH=224xW=224")
    x = torch.rand(2, 3, 97, 130)
    assert_is_the_same_network(net, models.mobilenet_v2(width_mult=0.35), x, (x - MEAN) / STD)


@pytest.mark.parametrize("size", [(28, 28), (13, 18)])
def test_the_inception_module(size):
    torch.manual_seed(0)
    module, x = models.googlenet(init_weights=False).inception3a, torch.randn(2, 192, *size)
    assert_is_the_same_network(example("inception"), module, x, x)
