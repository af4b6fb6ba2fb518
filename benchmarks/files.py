"""From files to answers: a folder of photos against a loop of timm's transform, and huge images."""

import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
import timm
from PIL import Image

import convspec
from benchmarks.timing import THREADS, process

EXAMPLES = Path(__file__).parent.parent / "examples"


def sample_photos(folder, count, size):
    """Crops of scikit-image's photos, for when no folder is given."""
    folder.mkdir()
    originals = [skimage.data.chelsea(), skimage.data.rocket(), skimage.data.coffee()]
    for index in range(count):
        crop = originals[index % 3][index % 40 :, index % 70 :]
        Image.fromarray(crop).resize(size).save(folder / f"{index:04}.jpg", quality=90)
    return folder


def loop_of(model, name, paths):
    """The usual program: timm's transform, and onnxruntime on every core. The model normalises."""
    config = timm.data.resolve_data_config(timm.get_pretrained_cfg(name).to_dict())
    transform = timm.data.create_transform(**config | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    return [
        int(
            session.run(None, {"input": transform(Image.open(path).convert("RGB"))[None].numpy()})[
                0
            ].argmax()
        )
        for path in paths
    ]


def predicted(model, folder):
    return [answer.class_index for answer in convspec.open_model(model).predict(folder)]


def timed(call):
    """The result, the seconds, and the cores that were busy."""
    wall, busy = time.perf_counter(), time.process_time()
    result = call()
    wall = time.perf_counter() - wall
    return result, wall, (time.process_time() - busy) / wall


def photos(folder, only, given=None):
    """Each time includes loading the model, and `run`'s also starting Python."""
    yield (
        "network",
        "files",
        "same class",
        "loop, s",
        "`predict`, s",
        "`run`, s",
        "`run` gains",
        "cores busy",
        "`run`, MiB",
    )
    usual = given or sample_photos(folder / "usual", 400, (480, 360))
    large = sample_photos(folder / "large", 40, (4000, 3000))
    for copy in range(5):
        shutil.copytree(usual, folder / f"many/{copy}")
    rows = [("resnet18", usual, ""), ("resnet50", usual, ""), ("resnet18", large, " of 12 MP")]
    for network, files, size in rows:
        if only and network not in only:
            continue
        name, model = f"{network}.a1_in1k", folder / f"{network}.onnx"
        convspec.load(EXAMPLES / f"{network}.yaml").compile(model, weights=f"hf://timm/{name}")
        paths = sorted(Path(files).rglob("*.jpg"))
        theirs, loop, _ = timed(partial(loop_of, model, name, paths))
        ours, predict, cores = timed(partial(predicted, model, paths))
        run, peak = process("-m", "convspec", "run", model, files, "-o", folder / "out.csv", runs=1)
        same = np.equal(ours, theirs).sum()
        figures = (f"{each:.2f}" for each in (loop, predict, run))
        yield (
            network,
            f"{len(paths)}{size}",
            same,
            *figures,
            f"{loop / run:.2f}×",
            f"{cores:.2f}",
            f"{peak:.0f}",
        )
        if (network, files) == rows[0][:2]:
            run, peak = process(
                "-m", "convspec", "run", model, folder / "many", "-o", folder / "out.csv", runs=1
            )
            yield network, 5 * len(paths), "", "", "", f"{run:.2f}", "", "", f"{peak:.0f}"


def tiles(folder, only):
    """`run` of a U-Net of width 8, from a PNG file to a mask."""
    yield "image", "s", "s for each million pixels", "MiB"
    for side in (3000, 6000, 12_000):
        image = Image.fromarray(skimage.data.chelsea()).resize(
            (side, side), Image.Resampling.NEAREST
        )
        image.save(folder / "in.png", compress_level=1)
        options = "--set", "width=8", "--random-weights", "-o", folder / "out.png"
        seconds, peak = process(
            "-m", "convspec", "run", EXAMPLES / "unet.yaml", folder / "in.png", *options, runs=1
        )
        yield f"{side:,}²", f"{seconds:.1f}", f"{seconds / side**2 * 1e6:.2f}", f"{peak:.0f}"
