"""Spec, PyTorch, one optimiser step, weights, ONNX. tests/conformance does the rest of the zoo."""

import ast

import pytest

from tests.backends.torch_support import assert_trains_and_compiles
from tests.support import ZOO, example

_SMALL = {
    "autoencoder": {"input": "3x21x30"},
    "cifar10": {},
    "convnext_tiny": {"input": "3x32x32", "vars": {"width": 8, "depths": [1, 1, 2, 1]}},
    "dcgan": {"vars": {"width": 4}},
    "detector_backbone": {"input": "3x70x96", "vars": {"width": 4, "pyramid": 8}},
    "digits": {},
    "edge_filter": {"input": "1x9x12"},
    "inception": {"input": "8x6x7"},
    "lenet5": {},
    "resnet18": {"input": "3x64x64", "vars": {"depths": [2, 2, 1, 1], "classes": 10}},
    "siamese": {"input": {"left": "1x65x65", "right": "1x65x65"}},
    "super_resolution": {"input": "1x9x12"},
    "text_cnn": {},
    "unet": {"input": "3x32x48", "vars": {"width": 4}},
    "unet3d": {"input": "1x8x16x24", "vars": {"width": 2}},
    "unet_valid": {"input": "1x188x204", "vars": {"width": 4}},
    "wavenet": {"input": "1x50", "vars": {"width": 8, "skip": 8, "cycle": 3, "levels": 4}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", _SMALL)
def test_trains_and_compiles(name, tmp_path):
    assert_trains_and_compiles(example(name, **_SMALL[name]), tmp_path)


@pytest.mark.parametrize("name", ZOO)
def test_the_file_is_short_lined_and_has_nothing_unused(name):
    source = example(name).torch()
    assert max(map(len, source.splitlines())) < 100
    tree = ast.parse(source)
    imports = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    assert "convspec" not in " ".join(map(ast.unparse, imports))
    defined = {alias.asname or alias.name for each in imports for alias in each.names}
    defined |= {each.name for each in tree.body if isinstance(each, ast.ClassDef | ast.FunctionDef)}
    assert defined - {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)} == {"Net"}
