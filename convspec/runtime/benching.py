"""Timing a model: latency, throughput, and time by layer."""

from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from convspec.diagnostics import error
from convspec.diagnostics.render import printable
from convspec.diagnostics.table import table
from convspec.runtime.engine import Engine, Provider
from convspec.runtime.metadata import signature_in
from convspec.runtime.profiling import profile_path, run_times, time_by_cause
from convspec.runtime.signature import Signature
from convspec.support.arrays import Array
from convspec.support.capacity import need_memory

_LEAST_RUNS = 5
_WARM_UP_RUNS = 2
_LAYERS_PRINTED = 20
_NO_LAYERS = "note: time by layer is measured on the CPU only"


class Benchmark(NamedTuple):
    """Times are in milliseconds for one batch. `layers` come from separate, profiled runs."""

    batch: int
    runs: int
    latency_ms: dict[str, float]
    throughput: float
    layers: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "layers": [{"name": name, "ms": ms} for name, ms in self.layers.items()]
        }

    def __str__(self) -> str:
        total = sum(self.layers.values()) or 1
        slowest = sorted(self.layers.items(), key=lambda item: -item[1])
        if len(others := slowest[_LAYERS_PRINTED:]) > 1:
            slowest[_LAYERS_PRINTED:] = [(f"({len(others):,} others)", sum(ms for _, ms in others))]
        rows = [[printable(name), f"{ms:.3f}", f"{100 * ms / total:.1f}"] for name, ms in slowest]
        latency = ", ".join(f"{name} {ms:.3f} ms" for name, ms in self.latency_ms.items())
        layers = table(["layer", "ms", "%"], rows, 1) if rows else _NO_LAYERS
        return (
            f"latency     {latency}\n"
            f"throughput  {self.throughput:,.1f} samples/s at batch {self.batch}, over "
            f"{self.runs:,} runs\n\n{layers}"
        )


def bench(
    path: Path, batch: int | None, threads: int | None, provider: Provider, seconds: float
) -> Benchmark:
    engine = Engine(path, provider, threads=threads)
    signature = signature_in(engine.session)
    if batch and signature.batch not in (None, batch):
        message = f"the model was compiled for a batch of {signature.batch}, not {batch}"
        raise error("bad-value", message)
    batch = batch or signature.batch or 1
    feeds = _feeds(signature, batch)
    run_times(engine, feeds, 0, _WARM_UP_RUNS)
    times = [1000 * each for each in run_times(engine, feeds, seconds, _LEAST_RUNS)]
    del engine
    latency = {f"p{share}": float(np.percentile(times, share)) for share in (50, 90, 99)}
    # On a GPU, onnxruntime's profile holds the time to launch each kernel, not to run it.
    layers = _time_by_layer(path, feeds, threads) if provider == "cpu" else {}
    return Benchmark(batch, len(times), latency, 1000 * batch * len(times) / sum(times), layers)


def _feeds(signature: Signature, batch: int) -> dict[str, Array]:
    generator, feeds = np.random.default_rng(0), {}
    for name, port in signature.inputs.items():
        shape = [batch, *signature.at_declared_size(port.shape)]
        if 0 in shape:
            message = f"the model's input `{name}` has a dynamic axis, and no size to time it at"
            raise error("bad-model", message)
        need_memory(2 * max(signature.bytes_per_input_value, 8) * prod(shape), "this run")
        feeds[name] = (generator.random(shape) * (port.vocabulary or 1)).astype(port.dtype)
    return {name: each[0] for name, each in feeds.items()} if signature.pipeline else feeds


def _time_by_layer(path: Path, feeds: Mapping[str, Array], threads: int | None) -> dict[str, float]:
    model = onnx.load(path, "protobuf", load_external_data=False)
    ours = model.producer_name == "convspec"
    layers = [
        (ours and node.doc_string) or node.name or node.output[0] for node in model.graph.node
    ]
    with profile_path() as profile:
        engine = Engine(path, threads=threads, profile=profile)
        engine(feeds)
        seconds, _ = time_by_cause(engine, feeds, model.graph.node, layers)
    return {layer: 1000 * each for layer, each in seconds.items()}
