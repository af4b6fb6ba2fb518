import time
from functools import partial
from itertools import product

import numpy as np
from PIL import Image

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
            call = peers.on_openvino(model, each.samples[0], threads)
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


def _error(call, export, samples):
    """The root mean square error of the first output, as a share of its spread."""
    actual, expected = (np.stack([run(feeds) for feeds in samples]) for run in (call, export))
    return np.sqrt(np.mean((actual - expected) ** 2)) / expected.std()


def _speeds(each, batch):
    samples = each.samples[:batch]
    feeds = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    calls = {
        "export": peers.on_onnxruntime(each.export()),
        "convspec": peers.on_onnxruntime(compiled(each)),
        "quantiser": peers.on_onnxruntime(peers.quantiser(each)),
        "nncf": peers.on_openvino(peers.by_nncf(each), feeds),
        "openvino": peers.on_openvino(each.export(), feeds),
    }
    seconds, turns = (1, 7) if batch == 1 else (0.7, 3)
    ms = in_turns({key: partial(call, feeds) for key, call in calls.items()}, seconds, turns)
    export = ms.pop("export")
    row = [
        each.name,
        batch,
        f"{export:.3g} ms" if export < 100 else f"{export:,.0f} ms",
        *(f"{export / value:.2f}" for value in ms.values()),
    ]
    if batch > 1:
        return *row, ""
    errors = (_error(calls[key], calls["export"], each.unseen) for key in ("convspec", "quantiser"))
    return *row, "; ".join(f"{100 * error:.1f}" for error in errors)


_SPEED = (
    "network",
    "batch",
    "export",
    "convspec ×",
    "quantiser ×",
    "NNCF ×",
    "OpenVINO's default ×",
    "error in %: convspec; quantiser",
)


def int8_speed(folder, only, photos):
    yield _SPEED
    for name in only or (*TRAINED, *UNTRAINED):
        each = subject(name, folder, photos)
        yield from (_speeds(each, batch) for batch in (1, 8))


def int8_zoo(folder, only, photos):
    """The other networks of the zoo."""
    yield _SPEED
    for name in only or sorted({*networks.ZOO} - {*TRAINED, *UNTRAINED}):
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
    for data in (large.data[0], _tenfold(large.data[0], folder / "tenfold")):
        output = folder / "costs.onnx"
        flags = ("-o", output, "--precision", "int8", "--calibrate", data)
        seconds, mib = process("-m", "convspec", "compile", large.spec(), *flags, runs=1)
        share = output.stat().st_size / large.export().stat().st_size
        yield (
            f"`compile` of ResNet-50 on {len([*data.iterdir()])} photos",
            f"{seconds:.0f} s, {mib:,.0f} MiB, {share:.2f}× the float file",
        )


def _tenfold(photos, folder):
    """Each photo turned by ten angles, since exact repeats would be dropped."""
    folder.mkdir(exist_ok=True)
    for path, angle in product(photos.iterdir(), range(10)):
        Image.open(path).convert("RGB").rotate(angle).save(folder / f"{path.stem} {angle}.jpg")
    return folder
