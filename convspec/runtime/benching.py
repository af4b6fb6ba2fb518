"""Timing a model: latency, throughput, and time by layer."""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from convspec.backends.arrays import Array
from convspec.capacity import need_memory
from convspec.diagnostics import error
from convspec.diagnostics.render import printable
from convspec.diagnostics.table import table
from convspec.runtime.engine import Engine, Provider
from convspec.runtime.signature import Signature

_LEAST_RUNS = 5
_PROFILED_RUNS = 3
_LAYERS_PRINTED = 20
_FUSED = ("Relu", "Clip", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid")
_RUNTIME_OWN = "(layout changes)"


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
        if others := slowest[_LAYERS_PRINTED + 1 :] and slowest[_LAYERS_PRINTED:]:
            slowest[_LAYERS_PRINTED:] = [(f"({len(others):,} others)", sum(ms for _, ms in others))]
        rows = [[printable(name), f"{ms:.3f}", f"{100 * ms / total:.1f}"] for name, ms in slowest]
        latency = ", ".join(f"{name} {ms:.3f} ms" for name, ms in self.latency_ms.items())
        return (
            f"latency     {latency}\n"
            f"throughput  {self.throughput:,.1f} samples/s at batch {self.batch}, over "
            f"{self.runs:,} runs\n\n" + table(["layer", "ms", "%"], rows, 1)
        )


def bench(
    path: Path, batch: int | None, threads: int | None, provider: Provider, seconds: float
) -> Benchmark:
    engine = Engine(path, provider, threads=threads)
    signature = Signature.of_session(engine.session)
    if batch and signature.batch not in (None, batch):
        raise error(
            "bad-value", f"the model was compiled for a batch of {signature.batch}, not {batch}"
        )
    batch = batch or signature.batch or 1
    feeds = _feeds(signature, batch)
    engine(feeds)
    engine(feeds)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        engine(feeds)
        times.append(1000 * (time.perf_counter() - start))
    del engine
    latency = {f"p{share}": float(np.percentile(times, share)) for share in (50, 90, 99)}
    layers = _time_by_layer(path, feeds, threads, provider)
    return Benchmark(batch, len(times), latency, 1000 * batch * len(times) / sum(times), layers)


def _feeds(signature: Signature, batch: int) -> dict[str, Array]:
    generator, feeds = np.random.default_rng(0), {}
    for name, port in signature.inputs.items():
        shape = [
            batch,
            *(
                signature.declared.get(size, 0) if isinstance(size, str) else size
                for size in port.shape
            ),
        ]
        if 0 in shape:
            raise error(
                "bad-model",
                f"the model's input `{name}` has a dynamic axis, and no size to time it at",
            )
        need_memory(
            2 * max(signature.bytes_per_input_value, 8) * np.prod(shape, dtype=float), "this run"
        )
        feeds[name] = (generator.random(shape) * (port.vocabulary or 1)).astype(port.dtype)
    return feeds


def _time_by_layer(
    path: Path, feeds: Mapping[str, Array], threads: int | None, provider: Provider
) -> dict[str, float]:
    owners = _owners(path)
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(path, provider, threads=threads, profile=Path(folder, "profile"))
        for _ in range(_PROFILED_RUNS + 1):
            engine(feeds)
        events = json.loads(Path(engine.session.end_profiling()).read_bytes(), strict=False)
    by_node = defaultdict(list)
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            by_node[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1000)
    layers: dict[str, float] = defaultdict(float)
    for name, times in by_node.items():
        layers[_owner(name, owners)] += float(np.median(times[1:] or times))
    return dict(layers)


def _owners(path: Path) -> dict[str, str]:
    """The layer behind each node and tensor. onnxruntime may name a convolution after the
    activation that it fused into it, so that activation counts as the convolution's."""
    model = onnx.load(path, "protobuf", load_external_data=False)
    ours = model.producer_name == "convspec"
    owners: dict[str, str] = {}
    convolved: set[str] = set()
    for node in model.graph.node:
        layer = (ours and node.doc_string) or node.name or node.output[0]
        if node.op_type in _FUSED and node.input[0] in convolved:
            layer = owners[node.input[0]]
        owners |= dict.fromkeys([node.name, *node.output], layer)
        if node.op_type == "Conv":
            convolved.update(node.output)
    return owners


def _owner(name: str, owners: Mapping[str, str]) -> str:
    """onnxruntime names the nodes that it makes by adding to a name from the model."""
    name = name.removeprefix("fused ")
    known = (
        name[:end] for end in range(len(name), 0, -1) if name[end : end + 1] in ("", "_", "/", " ")
    )
    return next(
        (owners[each] for each in known if each in owners),
        _RUNTIME_OWN if name.startswith(("Reorder", "Transpose")) else name,
    )
