"""What the manual says of timm's names."""

import re

import pytest
import timm
import torch
import yaml

from convspec import Checkpoint
from tests.support import ROOT, example, relative_error


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "densenet121", "convnext_tiny"])
def test_a_timm_model_gives_its_values_through_the_zoos_spec(name):
    manual = (ROOT / "docs/weights.md").read_text("utf-8")
    rules = yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", manual)[-1])["weights"]["rename"]
    torch.manual_seed(0)
    module = timm.create_model(name).eval()
    for parameter in module.parameters():
        if parameter.ndim == 1:
            parameter.data.uniform_(0.2, 0.6)
    weights = Checkpoint(module.state_dict(), rename=rules if name == "convnext_tiny" else {})
    net, x = example(name, input="3x64x64"), torch.rand(1, 3, 64, 64)
    mean, std = (torch.tensor(module.default_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    assert relative_error(net.session(weights)(x.numpy()), module((x - mean) / std).detach()) < 1e-4
