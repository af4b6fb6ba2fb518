"""`run`: images, arrays, folders, and what is written."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convspec
from tests.support import errors_of, network

COLOURS = "input: [3, 4, 4]\nlayers: [global_avg_pool, flatten]\nlabels: colours.txt\n"
PHOTO = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


def seen(path, shape=(3, "H=4", "W=4"), **stated):
    """The array that the network is given for an image."""
    (result,) = network(list(shape), "identity").run(path, backend="numpy", **stated)
    return result.outputs["output"]


@pytest.fixture
def photos(convspec_cli):
    Path("s.yaml").write_text(COLOURS)
    Path("colours.txt").write_text("red\n=green\nblue\n")
    Path("my photos/内").mkdir(parents=True)
    for name, colour in [
        ("a.PNG", "red"),
        ("c.png", "lime"),
        ("内/d.bmp", "blue"),
        (".hidden.png", "red"),
    ]:
        Image.new("RGB", (8, 6), colour).save(Path("my photos", name))
    Path("my photos/b.jpg").write_bytes(b"not a photo")
    Path("my photos/notes.txt").write_text("not data")


def test_a_dynamic_axis_keeps_the_size_and_values_run_from_0_to_1(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "p.png")
    np.testing.assert_allclose(seen(tmp_path / "p.png"), PHOTO.transpose(2, 0, 1) / 255, atol=1e-7)


def test_fixed_axes_resize_the_shorter_side_and_crop_the_centre(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "p.png")
    np.testing.assert_allclose(
        seen(tmp_path / "p.png", (3, 6, 6), fit="crop"),
        PHOTO[:, 2:8].transpose(2, 0, 1) / 255,
        atol=1e-7,
    )
    halved = (
        np.asarray(Image.fromarray(PHOTO).resize((5, 3), Image.Resampling.BILINEAR)).transpose(
            2, 0, 1
        )
        / 255
    )
    np.testing.assert_allclose(
        seen(tmp_path / "p.png", (3, 3, 3), fit="crop"), halved[:, :, 1:4], atol=1e-7
    )
    np.testing.assert_allclose(seen(tmp_path / "p.png", (3, 3, "W=9")), halved, atol=1e-7)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO)).save(tmp_path / "p.png", exif=exif)
    np.testing.assert_allclose(seen(tmp_path / "p.png"), PHOTO.transpose(2, 0, 1) / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("L", (2, 2), 51), "png", [0.2] * 3),
        (Image.new("1", (2, 2), 1), "png", [1] * 3),
        (Image.new("RGB", (2, 2), (255, 0, 51)).convert("P"), "gif", [1, 0, 0.2]),
        (Image.new("RGBA", (2, 2), (0, 0, 255, 51)), "png", [0.8, 0.8, 1]),
        (Image.new("LA", (2, 2), (0, 0)), "png", [1] * 3),
        (Image.fromarray(np.full((2, 2), 13107, np.uint16)), "png", [0.2] * 3),
        (Image.fromarray(np.full((2, 2), 13107, np.uint16)), "TIF", [0.2] * 3),
        (Image.fromarray(np.full((2, 2), 13107, np.uint16)), "pgm", [0.2] * 3),
        (Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "JPG", [1, 0, 0]),
    ],
)
def test_image_modes(image, suffix, expected, tmp_path):
    image.save(tmp_path / f"p.{suffix}")
    np.testing.assert_allclose(seen(tmp_path / f"p.{suffix}")[:, 0, 0], expected, atol=0.005)


def test_colour_to_grey(tmp_path):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "p.png")
    np.testing.assert_allclose(
        seen(tmp_path / "p.png", (1, 2, 2)), np.full((1, 2, 2), 0.299), atol=0.002
    )


def test_a_truncated_image(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "p.png")
    (tmp_path / "p.png").write_bytes((tmp_path / "p.png").read_bytes()[:100])
    assert "cannot read" in errors_of(seen, tmp_path / "p.png")[0].message


def test_a_folder_reports_an_unreadable_file_and_goes_on(photos, convspec_cli):
    status, out, err = convspec_cli("run", "s.yaml", "my photos", "--top", 1)
    assert status == 1
    assert out.split("\n")[:4] == [
        "my photos/a.PNG",
        "   57.61%  red",
        "my photos/c.png",
        "   57.61%  =green",
    ]
    assert "b.jpg: it is not an image" in err
    assert "passed over 1 file of other types" in err
    assert err.count("resized and centre-cropped from 6×8 to 4×4") == 1


def test_predictions_from_a_compiled_model_with_a_fixed_batch(photos, convspec_cli):
    convspec_cli("compile", "s.yaml", "--batch", 2, "-o", "m.onnx")
    for suffix in ("csv", "json", "npy"):
        assert convspec_cli("run", "m.onnx", "my photos", "-o", f"out.{suffix}").status == 1
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8").splitlines()))
    assert [(Path(row["file"]).name, row["label"]) for row in rows] == [
        ("a.PNG", "red"),
        ("c.png", "'=green"),
        ("d.bmp", "blue"),
    ]
    entries = json.loads(Path("out.json").read_text("utf-8"))
    assert ["error" in each for each in entries] == [False, True, False, False]
    assert (
        entries[3]["outputs"]["output"]["classes"][0].items()
        >= {"class": 2, "label": "blue", "score": 1}.items()
    )
    np.testing.assert_array_equal(
        np.load("out.npy"), [[1, 0, 0], [np.nan] * 3, [0, 1, 0], [0, 0, 1]]
    )


def test_nothing_is_written_when_nothing_ran(photos, convspec_cli):
    status, _, err = convspec_cli("run", "s.yaml", "my photos/b.jpg", "-o", "out.csv")
    assert (status, err.count("error["), Path("out.csv").exists()) == (1, 1, False)


def test_pictures(convspec_cli):
    Path("s.yaml").write_text("input: [3, H=4, W=4]\nlayers: [affine: {scale: -1, shift: 1}]\n")
    Path("in/deeper").mkdir(parents=True)
    for name in ("p.png", "p.bmp", "deeper/p.png"):
        Image.fromarray(PHOTO).save(Path("in", name))
    assert convspec_cli("run", "s.yaml", "in/p.png", "-o", "out.png").status == 0
    assert convspec_cli("run", "s.yaml", "in", "-o", "out/").status == 0
    for name in ("out.png", "out/p.png.png", "out/p.bmp.png", "out/deeper/p.png"):
        np.testing.assert_array_equal(Image.open(name), 255 - PHOTO)
    assert "--force" in convspec_cli("run", "s.yaml", "in/p.bmp", "-o", "in").err
    assert "is an input" in convspec_cli("run", "s.yaml", "in/p.png", "-o", "in", "--force").err
    assert convspec_cli("run", "s.yaml", "in", "-o", "out", "--force").status == 0
    assert "give a folder" in convspec_cli("run", "s.yaml", "in", "-o", "two.png").err
    np.testing.assert_array_equal(Image.open("in/p.png"), PHOTO)


def test_an_embedding_is_not_taken_for_classes(convspec_cli):
    Path("s.yaml").write_text("input: [2]\nlayers: [l2_norm]\n")
    np.save("x.npy", [0.0, 4.0])
    assert "[0. 1.]" in convspec_cli("run", "s.yaml", "x.npy").out
    convspec_cli("run", "s.yaml", "x.npy", "-o", "y.json")
    assert json.loads(Path("y.json").read_text())[0]["outputs"] == {"output": {"values": [0, 1]}}


def test_values_with_no_meaning_give_no_prediction(tmp_path):
    np.save(tmp_path / "x.npy", [[1, 2], [np.nan, 0], [1e300, 0]])
    errors = errors_of(network([2], "relu").run, [tmp_path / "x.npy"])
    assert [each.message.split(": ")[0][-3:] for each in errors] == ["[1]", "[2]"]
    for dtype in (np.int32, np.float32):
        Image.fromarray(np.full((2, 2), 200, dtype)).save(tmp_path / "p.tif")
        assert "no known scale" in errors_of(seen, tmp_path / "p.tif")[0].message


def test_no_data_is_skipped_in_silence(tmp_path):
    for name in ("top", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "top/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "top")
    page = Image.fromarray(PHOTO)
    page.save(tmp_path / "elsewhere/p.png")
    assert seen(tmp_path / "top").shape == (3, 6, 10)
    page.save(tmp_path / "p.tif", save_all=True, append_images=[page])
    assert "2 pages" in errors_of(seen, tmp_path / "p.tif")[0].message


def test_arrays_by_name(convspec_cli):
    Path("s.yaml").write_text(
        "inputs: {a: [2], b: [2]}\nlayers: [sub: {name: less, of: [a, b]}, abs: {name: "
        "gap}]\noutputs: [less, gap]\n"
    )
    a, b = np.arange(40.0).reshape(20, 2), np.full((20, 2), 9.0)
    np.savez("x.npz", b=b, a=a)
    assert convspec_cli("run", "s.yaml", "x.npz", "-o", "y.npz", "--batch", 3).status == 0
    with np.load("y.npz") as outputs:
        np.testing.assert_array_equal([outputs["less"], outputs["gap"]], [a - b, abs(a - b)])
    assert "write a .npz" in convspec_cli("run", "s.yaml", "x.npz", "-o", "y.npy").err


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (np.ones((3, 4, 5), np.uint8), "divide by 255"),
        (np.ones((4, 5, 3)), "np.moveaxis(x, -1, 0)"),
        (np.ones((2, 4, 5, 3)), "np.moveaxis(x, -1, 1)"),
        (np.ones((3, 4, 6)), "takes 3×4×5"),
        (np.ones((0, 3, 4, 5)), "empty"),
        (np.ones((3, 4, 5), complex), "complex"),
    ],
)
def test_an_array_is_never_misread(array, named):
    assert named in str(errors_of(network([3, 4, 5], "relu").session(), array)[0])


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
@pytest.mark.parametrize("token", [-1, 5])
def test_a_token_out_of_range(backend, token):
    net = network({"shape": [2], "dtype": "int64"}, {"embedding": {"tokens": 5, "channels": 2}})
    assert (
        "outside 0 to 4"
        in errors_of(net.session(random_weights=True, backend=backend), [0, token])[0].message
    )


def test_the_model_refuses_a_bad_size_with_the_nearest_good_ones(tmp_path):
    network([1, "H=16", "W=16"], {"pixel_unshuffle": 16}).compile(tmp_path / "m.onnx")
    (error,) = errors_of(convspec.open_model(tmp_path / "m.onnx"), np.ones((1, 200, 32)))
    assert (error.code, error.help) == ("bad-input-size", "use 192 or 208 for H")


@pytest.mark.parametrize(
    "command",
    [("run", "m.onnx", "x.npy"), ("bench", "m.onnx"), ("verify", "s.yaml", "--onnx", "m.onnx")],
)
def test_a_truncated_model(command, convspec_cli):
    Path("s.yaml").write_text("input: [2]\nlayers: [relu]\n")
    convspec_cli("compile", "s.yaml", "-o", "m.onnx")
    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:40])
    assert convspec_cli(*command).err.startswith("error[bad-model]")


def test_a_session_runs_a_lone_name_as_one_file(convspec_cli):
    np.save("x.npy", [-1.0, 2])
    (result,) = network([2], "relu").session().run("x.npy")
    assert result.outputs["output"].tolist() == [0, 2]
