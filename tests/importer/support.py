"""Exporting models to import, and comparing what comes back with them."""

import re
import warnings

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import torch
from onnx import numpy_helper

import convspec
from convspec.weights.initialise import random_inputs
from tests.support import relative_error


def save(path, text, opset=18, producer="", names=(), **shapes):
    """A model from ONNX's text form, where `y` is short for `output`. `shapes` are those of its
    random weights."""
    text = re.sub(r"\by\b", "output", text)
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> g {text}')
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        array = generator.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    for node, name in zip(model.graph.node, names, strict=False):
        node.name = name
    model.producer_name = producer
    onnx.save(model, path)
    return path


def assert_same(model, spec, shape, last=False):
    """Against the model on bare onnxruntime. With `last`, that one has its channels last."""
    x, other = np.random.default_rng(5).standard_normal((2, 2, *shape), np.float32)
    original = onnxruntime.InferenceSession(model)
    expected = np.concatenate([original.run(None, {"x": each[None]})[0] for each in x])
    axes = (-1, 1) if last else (1, 1)
    session, expected = convspec.load(spec).session(), np.moveaxis(expected, *axes)
    assert relative_error(session(np.moveaxis(x, *axes)), expected) < 1e-5
    assert relative_error(session(np.moveaxis(other, *axes)), expected) > 1e-2


def randomised(module, *inputs):
    """Random weights, each layer's scaled so that its output is near unit scale on `inputs`."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, tensor in module.eval().state_dict(keep_vars=True).items():
            if not tensor.is_floating_point():
                continue
            if tensor.squeeze().ndim > 1:
                tensor.normal_(0, tensor[0].numel() ** -0.5, generator=generator)
            elif name.endswith(("bias", "running_mean")):
                tensor.uniform_(-0.2, 0.2, generator=generator)
            else:
                tensor.uniform_(0.6, 1.2, generator=generator)

        def rescale(layer, _, output):
            spread = output.square().mean().sqrt()
            for parameter in layer.parameters(recurse=False):
                parameter /= spread
            return output / spread

        weighted = torch.nn.modules.conv._ConvNd | torch.nn.Linear
        layers = [each for each in module.modules() if isinstance(each, weighted)]
        hooks = [each.register_forward_hook(rescale) for each in layers]
        module(*inputs)
    for hook in hooks:
        hook.remove()
    return module


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


def export(module, inputs, path, dynamo=False, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, inputs, path, dynamo=dynamo, verbose=False, **options)
    return path


def assert_matches(spec, original, shape, first=lambda x: x):
    """The spec, compiled, gives what `original` does, and would not for another input."""
    session = convspec.load(spec).session()
    x, other = (noise(2, *shape, seed=seed) for seed in (1, 2))
    with torch.no_grad():
        expected = np.asarray(original(x))
    gap = relative_error(session(first(x).numpy()), expected)
    assert gap < 1e-4
    assert relative_error(session(first(other).numpy()), expected) > 1e-3
    return gap


def kinds_in(spec):
    return [line.split(":")[0] for line in layer_lines(spec)]


def layer_lines(spec, names=True):
    """The entries of the spec's lists, as written; without `names`, as if none had a name."""
    lines = re.findall(r"^ *- (.*)", spec.read_text(), re.MULTILINE)
    if names:
        return lines
    lines = [re.sub(r"name: \w+(, )?", "", line).removesuffix(": {}") for line in lines]
    return [
        re.sub(r"\{(?:of|groups|channels(?=: \[)): (\w+|\[[^]]*\])\}", r"\1", line)
        for line in lines
    ]


def round_trip(network, folder, **options):
    """The network compiled with random weights, and the spec that this model imports as."""
    model = network.compile(folder / "first.onnx", random_weights=True, **options).files[0]
    return model, convspec.import_onnx(model, folder / "back.yaml")


def assert_same_model(first, imported):
    """Compiled again, the import gives what the first model does on bare onnxruntime, at the
    declared size and at one other. Returns the largest difference."""
    network = convspec.load(imported.files[0])
    second = network.compile(first.with_name("second.onnx")).files[0]
    original, again = (onnxruntime.InferenceSession(path) for path in (first, second))
    for ports in ("get_inputs", "get_outputs"):
        described = [[(x.name, x.shape) for x in getattr(y, ports)()] for y in (original, again)]
        assert described[0] == described[1]
    gaps = []
    for sizes in [{}, *imported.verification.sizes[-1:]]:
        feeds, others = (
            random_inputs(network.graph, 1, np.random.default_rng(seed), sizes) for seed in (7, 8)
        )
        results = original.run(None, feeds), again.run(None, feeds), again.run(None, others)
        for expected, actual, other in zip(*results, strict=True):
            gaps.append(relative_error(actual, expected))
            assert gaps[-1] < 1e-4 < relative_error(other, expected)
    return max(gaps)
