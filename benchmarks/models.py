"""Compiled models against PyTorch's export, on onnxruntime and on OpenVINO."""

import time

import numpy as np
import onnxruntime
import openvino

from benchmarks import networks
from benchmarks.timing import THREADS, in_turns, process
from convspec.runtime.comparing import difference
from convspec.weights.initialise import random_inputs

HEADLINE = [
    *((name, batch) for name in ("vgg16", "unet", "resnet18", "resnet34") for batch in (1, 8)),
    ("unet3d", 1),
    ("audio", 1),
]
_RUN_ONCE = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
feeds = {each.name: numpy.ones(each.shape, "float32") for each in session.get_inputs()}
for _ in range(3):
    session.run(None, feeds)
"""


def on_onnxruntime(path, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, feeds)


def _on_openvino(path, feeds):
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


def _measure(name, batch, folder, with_openvino):
    network = networks.load(name)
    feeds = random_inputs(network.graph, batch, np.random.default_rng(1))
    paths = {key: folder / f"{key}.onnx" for key in ("export", "portable", "cpu")}
    weights = networks.export(name, network, feeds, paths["export"])
    for target in ("portable", "cpu"):
        start = time.perf_counter()
        network.compile(paths[target], weights=weights, target=target, batch=batch, threads=THREADS)
    tuning_seconds = time.perf_counter() - start
    calls = {key: on_onnxruntime(path, feeds) for key, path in paths.items()}
    error = max(map(difference, calls["cpu"](), calls["export"]()))
    if with_openvino:
        calls["openvino"] = _on_openvino(paths["export"], feeds)
    growth = paths["cpu"].stat().st_size / paths["portable"].stat().st_size
    return in_turns(calls), error, growth, tuning_seconds, paths


def headline(folder, only):
    yield (
        "network",
        "batch",
        "export, onnxruntime",
        "export, OpenVINO",
        "`--target cpu`",
        "× best peer",
        "× onnxruntime",
        "error",
        "file size",
        "peak MiB, portable → cpu",
    )
    for name, batch in HEADLINE:
        if only and name not in only:
            continue
        ms, error, growth, _, paths = _measure(name, batch, folder, True)
        memory = [process("-c", _RUN_ONCE, paths[key], runs=1)[1] for key in ("portable", "cpu")]
        yield (
            name,
            batch,
            *(f"{ms[key]:.1f} ms" for key in ("export", "openvino", "cpu")),
            f"{min(ms['export'], ms['openvino']) / ms['cpu']:.2f}",
            f"{ms['export'] / ms['cpu']:.2f}",
            f"{error:.0e}",
            f"{growth:.2f}×",
            "{:,.0f} → {:,.0f}".format(*memory),
        )


def zoo(folder, only):
    yield "network", "export, onnxruntime", "portable ×", "cpu ×", "error", "file size", "tuning"
    for name in only or networks.ZOO:
        ms, error, growth, seconds, _ = _measure(name, 1, folder, False)
        ratios = (f"{ms['export'] / ms[target]:.2f}" for target in ("portable", "cpu"))
        yield (
            name,
            f"{ms['export']:.3g} ms",
            *ratios,
            f"{error:.0e}",
            f"{growth:.2f}×",
            f"{seconds:.0f} s",
        )
