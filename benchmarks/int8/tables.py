import time

import numpy as np

import convspec
from benchmarks import networks
from benchmarks.int8 import peers
from benchmarks.int8.subjects import TRAINED, UNTRAINED, subject
from benchmarks.timing import THREADS, in_turns, process


def compiled(each, target="cpu"):
    options = {"precision": "int8", "calibrate": each.data, "target": target, "threads": THREADS}
    return each.made(f"{target}.onnx", lambda path: each.compile(path, **options))


def top_classes(each, model, threads=THREADS):
    """On the test photos."""

    def make(path):
        if model.suffix == ".xml":
            call = peers.on_openvino(model, each.samples[0].shape, threads)
        else:
            call = peers.on_onnxruntime(model, threads)
        np.save(path, [call(each.read(photo)).argmax() for photo, _ in each.test])

    return np.load(each.made(f"{model.suffixes[-2][1:]}.npy", make))


def int8_accuracy(folder, only, photos):
    """Top-1 in per cent, and in brackets the agreement with the float model."""
    yield "network", "float", "convspec", "convspec, `--target cpu`", "quantiser", "NNCF"
    for name in only or TRAINED:
        each = subject(name, folder, photos)
        truth, exact = [label for _, label in each.test], top_classes(each, each.export())
        models = (
            compiled(each, "portable"),
            compiled(each),
            peers.quantiser(each),
            peers.by_nncf(each),
        )
        yield (
            name,
            f"{100 * np.mean(exact == truth):.2f}",
            *(
                f"{100 * np.mean(found == truth):.2f} ({100 * np.mean(found == exact):.2f})"
                for found in (top_classes(each, model) for model in models)
            ),
        )


def _speeds(each, batch, seconds=0.7, turns=5):
    x = np.concatenate(each.samples[:batch])
    calls = {
        "export": peers.on_onnxruntime(each.export()),
        "convspec": peers.on_onnxruntime(compiled(each)),
        "quantiser": peers.on_onnxruntime(peers.quantiser(each)),
        "nncf": peers.on_openvino(peers.by_nncf(each), x.shape),
        "openvino": peers.on_openvino(each.export(), x.shape),
    }
    ms = in_turns({key: lambda call=call: call(x) for key, call in calls.items()}, seconds, turns)
    export = ms.pop("export")
    return each.name, batch, f"{export:.3g} ms", *(f"{export / value:.2f}" for value in ms.values())


_SPEED = (
    "network",
    "batch",
    "export",
    "convspec ×",
    "quantiser ×",
    "NNCF ×",
    "OpenVINO's default ×",
)


def int8_speed(folder, only, photos):
    yield _SPEED
    for name in only or (*TRAINED, *UNTRAINED):
        yield from (_speeds(subject(name, folder, photos), batch) for batch in (1, 8))


def int8_zoo(folder, only, photos):
    """The other networks of the zoo that take one array of floats."""
    yield _SPEED
    for name in only or sorted({*networks.ZOO} - {*TRAINED, *UNTRAINED}):
        inputs = networks.load(name).graph.inputs
        if [node.dtype for node in inputs.values()] == ["float32"]:
            yield _speeds(subject(name, folder, photos), 1)


def int8_costs(folder, only, photos):
    """Photos in and answers out with ResNet-18, and what it takes to compile ResNet-50."""
    yield "what", "figure"
    small, large = (subject(name, folder, photos) for name in ("resnet18", "resnet50"))
    paths = [path for path, _ in small.test]
    export, session = peers.on_onnxruntime(small.export()), convspec.open_model(compiled(small))
    start = time.perf_counter()
    for path in paths:
        export(small.read(path)).argmax()
    middle = time.perf_counter()
    session.run([paths[0].parent], folder / "answers.csv", force=True)
    ours, theirs = time.perf_counter() - middle, middle - start
    yield (
        f"`run` on {len(paths)} photos",
        f"{ours:.1f} s, {theirs / ours:.2f}× a loop of timm's transform",
    )
    for data in (large.data[0], paths[0].parent):
        output = folder / "costs.onnx"
        flags = ("-o", output, "--precision", "int8", "--calibrate", data)
        seconds, mib = process("-m", "convspec", "compile", large.spec(), *flags, runs=1)
        share = output.stat().st_size / large.export().stat().st_size
        yield (
            f"`compile` of ResNet-50 on {len([*data.iterdir()])} photos",
            f"{seconds:.0f} s, {mib:,.0f} MiB, {share:.2f}× the float file",
        )
