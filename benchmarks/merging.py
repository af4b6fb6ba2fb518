"""Networks with parallel branches, against timm's plain export and its re-parameterised one."""

import warnings

import numpy as np
import onnx
import timm
import torch
from timm.utils import reparameterize_model

import convspec
from benchmarks.models import on_onnxruntime
from benchmarks.timing import in_turns
from convspec.runtime.comparing import difference
from tests.conformance.peers import bring_to_unit_scale


def merging(folder, only):
    yield (
        "network",
        "convolutions",
        "plain export",
        "re-parameterised export",
        "portable",
        "× plain",
        "× re-parameterised",
        "error",
    )
    for name in only or ("repvgg_a0", "mobileone_s0"):
        torch.manual_seed(0)
        module, x = timm.create_model(name), torch.randn(1, 3, 224, 224)
        bring_to_unit_scale(module, x)
        paths = {key: folder / f"{name}.{key}.onnx" for key in ("plain", "theirs", "ours")}
        with warnings.catch_warnings(action="ignore"):
            for key, each in (("plain", module), ("theirs", reparameterize_model(module))):
                torch.onnx.export(each, (x,), paths[key], input_names=["input"], dynamo=False)
        convspec.import_onnx(paths["plain"], folder / f"{name}.yaml")
        convspec.load(folder / f"{name}.yaml").compile(paths["ours"], batch=1)
        calls = {key: on_onnxruntime(path, {"input": x.numpy()}) for key, path in paths.items()}
        ms = in_turns(calls, seconds=2)
        yield (
            name,
            f"{_convolutions(paths['plain'])} → {_convolutions(paths['ours'])}",
            *(f"{ms[key]:.1f} ms" for key in paths),
            f"{ms['plain'] / ms['ours']:.2f}",
            f"{ms['theirs'] / ms['ours']:.2f}",
            f"{difference(calls['ours']()[0], np.asarray(module(x).detach())):.0e}",
        )


def _convolutions(path):
    return sum(node.op_type == "Conv" for node in onnx.load(path).graph.node)
