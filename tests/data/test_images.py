"""From an image file to the array that a network is fed."""

import io
import threading
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from convspec.data import images
from tests.support import errors_of, network

PHOTO = np.random.default_rng(0).integers(0, 256, (37, 58, 3), np.uint8)
LEVELS = np.arange(4096, dtype=np.uint16).reshape(64, 64)
DEEP = np.dstack([LEVELS, LEVELS.T, LEVELS[::-1]])


def fed(source, shape=(3, "H=4", "W=4"), **image):
    return network({"shape": list(shape), "image": image}, "identity").prepare(source)


def first(pixels):
    return np.moveaxis(np.atleast_3d(np.asarray(pixels)), -1, 0)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos", "nearest"])
@pytest.mark.parametrize("strip", [2**22, 300])
def test_crop_is_a_resize_and_then_the_centre(method, strip, monkeypatch):
    monkeypatch.setattr(images, "_STRIP", strip)
    # 16 / 0.875 is 18, and 58 * 18 / 37 is 28.
    resized = Image.fromarray(PHOTO).resize((28, 18), Image.Resampling[method.upper()])
    actual = fed(
        PHOTO, (3, 16, 16), fit="crop", crop_fraction=0.875, interpolation=method, range=255
    )
    np.testing.assert_array_equal(actual, first(resized)[:, 1:17, 6:22])


@pytest.mark.parametrize(("width", "left"), [(5, 0), (7, 2), (9, 2), (11, 4)])
def test_an_odd_margin_is_halved_as_torchvision_halves_it(width, left):
    actual = fed(PHOTO[:4, :width], (3, 4, 4), fit="crop", range=255)
    np.testing.assert_array_equal(actual, first(PHOTO[:4, left : left + 4]))


def test_stretch_letterbox_and_pad():
    photo = Image.fromarray(PHOTO)
    stretched = first(photo.resize((8, 12), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(fed(photo, (3, 12, 8), fit="stretch", range=255), stretched)
    boxed = np.full((3, 20, 20), 114)
    boxed[:, 3:16] = first(photo.resize((20, 13), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(fed(photo, (3, 20, 20), fit="letterbox", range=255), boxed)
    assert fed(photo, (3, 20, 20), fit="letterbox", fill=51)[0, 0, 0] == np.float32(0.2)
    padded = network([3, "H=16", "W=16"], {"pixel_unshuffle": 16}).prepare(photo, range=255)
    np.testing.assert_array_equal(padded, np.pad(first(PHOTO), [(0, 0), (0, 11), (0, 6)], "edge"))
    assert "larger than" in errors_of(fed, photo, (3, 20, 20), fit="pad")[0].message


def test_a_very_long_image_is_not_enlarged_whole():
    line = np.tile(np.arange(100, dtype=np.uint8).repeat(20_000), (1, 1))
    assert set(np.unique(fed(line, (1, 224, 224), fit="crop", range=255))) == {49, 50}


def test_order_and_range():
    red = Image.new("RGB", (8, 8), "red")
    assert fed(red, order="bgr")[:, 0, 0].tolist() == [0, 0, 1]
    assert fed(red, range=255)[:, 0, 0].tolist() == [255, 0, 0]
    spec = {"shape": [3, 8, 8], "mean": [123.68, 116.78, 103.94], "std": [58.4, 57.1, 57.4]}
    assert network(spec, "identity").session().predict(red).values[0, 0, 0] == pytest.approx(
        2.2486, 1e-4
    )


def test_a_list_is_stacked_and_every_kind_of_source_agrees(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "p.png")
    batch = fed([tmp_path / "p.png", str(tmp_path / "p.png"), Image.fromarray(PHOTO), PHOTO])
    assert (batch.shape, batch.dtype) == ((4, 3, 37, 58), np.float32)
    np.testing.assert_allclose(batch, np.broadcast_to(first(PHOTO) / 255, batch.shape), atol=1e-7)
    assert fed(np.stack([PHOTO] * 2)).shape == (2, 3, 37, 58)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (io.BytesIO(b"GIF89a"), "BytesIO is not an input"),
        (None, "not an input"),
        (first(PHOTO), "channels last"),
    ],
)
def test_what_is_no_image_is_named(source, cause):
    assert cause in errors_of(fed, source)[0].message


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("palette", [False, True])
def test_a_tiff_is_turned_upright(orientation, palette, tmp_path):
    image = Image.fromarray(PHOTO[..., 0])
    image.getexif()[0x0112] = orientation
    stored = image.convert("P") if palette else image
    stored.save(tmp_path / "p.tif", tiffinfo={0x0112: orientation})
    expected = first(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(fed(tmp_path / "p.tif", (1, "H=4", "W=4"), range=255), expected)


def test_deep_colour_keeps_every_level(tmp_path):
    (tmp_path / "p.png").write_bytes(imagecodecs.png_encode(DEEP * 16))
    tifffile.imwrite(
        tmp_path / "p.tif", first(DEEP) * 16, photometric="rgb", planarconfig="separate"
    )
    tifffile.imwrite(tmp_path / "lzw.tif", DEEP * 16, compression="lzw", byteorder=">")
    for name in ("p.png", "p.tif", "lzw.tif"):
        np.testing.assert_allclose(fed(tmp_path / name), first(DEEP) * 16.0 / 65535, atol=1e-7)
    grey = fed(tmp_path / "p.png", (1, 64, 64))
    np.testing.assert_allclose(grey[0], DEEP @ [0.299, 0.587, 0.114] * 16 / 65535, atol=1e-6)


def test_every_band_is_kept_as_it_is(tmp_path):
    pixels = np.full((8, 8, 4), (200, 100, 50, 10), np.uint8)
    tifffile.imwrite(tmp_path / "rgbn.tif", pixels, photometric="rgb", extrasamples=["unspecified"])
    assert fed(tmp_path / "rgbn.tif", (4, 4, 4), range=255)[:, 0, 0].tolist() == [200, 100, 50, 10]
    assert fed(tmp_path / "rgbn.tif", (3, 4, 4), range=255)[:, 0, 0].tolist() == [200, 100, 50]
    Image.new("RGBA", (8, 8), (200, 100, 50, 0)).save(tmp_path / "p.png")
    assert fed(tmp_path / "p.png", (4, 4, 4), range=255)[:, 0, 0].tolist() == [200, 100, 50, 0]
    bands = np.full((8, 8, 6), np.arange(6), np.uint16)
    tifffile.imwrite(tmp_path / "six.tif", bands, photometric="minisblack", planarconfig="contig")
    assert fed(tmp_path / "six.tif", (6, 4, 4), range="stored")[:, 0, 0].tolist() == [*range(6)]
    assert "6 bands" in errors_of(fed, tmp_path / "six.tif", range="stored")[0].message


def test_white_is_what_the_tiff_says(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 4), np.uint16), photometric="miniswhite")
    tifffile.imwrite(tmp_path / "b.tif", np.ones((4, 4), bool), photometric="minisblack")
    # tifffile writes no packed data, but twelve-bit ones are six bytes of ones in each row.
    tifffile.imwrite(tmp_path / "c.tif", np.full((4, 3), 65535, np.uint16), metadata=None)
    with tifffile.TiffFile(tmp_path / "c.tif", mode="r+") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(12)
        tiff.pages[0].tags["ImageWidth"].overwrite(4)
    for name in "abc":
        np.testing.assert_array_equal(fed(tmp_path / f"{name}.tif"), np.ones((3, 4, 4)))


@pytest.mark.parametrize(
    "pixels",
    [LEVELS, LEVELS.astype(np.int16) - 1000, DEEP.astype(np.float32)],
    ids=lambda each: each.dtype.name,
)
def test_an_unknown_white_asks_for_the_range(pixels, tmp_path):
    tifffile.imwrite(tmp_path / "p.tif", pixels)
    shape = (len(first(pixels)), 64, 64)
    assert "range: stored" in errors_of(fed, tmp_path / "p.tif", shape)[0].help
    np.testing.assert_array_equal(fed(tmp_path / "p.tif", shape, range="stored"), first(pixels))


def test_a_stated_range_settles_a_dark_file(tmp_path):
    Image.fromarray(LEVELS).save(tmp_path / "p.png")
    assert "white is in doubt" in errors_of(fed, tmp_path / "p.png")[0].message
    assert fed(tmp_path / "p.png", range=1).max() == pytest.approx(4095 / 65535)


def test_unknown_refuses_images_until_the_scale_is_stated():
    net = network({"shape": [3, 37, 58], "image": "unknown"}, "identity")
    assert errors_of(net.prepare, PHOTO)[0].code == "unknown-preprocessing"
    assert errors_of(net.prepare, PHOTO, fit="crop")[0].code == "unknown-preprocessing"
    assert (net.prepare(PHOTO, range=255).max(), net.prepare(PHOTO, mean=0.5).max()) == (255, 1)


def test_python_is_told_of_crops_and_skipped_files_and_keeps_its_filters(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "p.png")
    (tmp_path / "notes.txt").touch()
    net = network([3, 8, 8], "global_avg_pool", "flatten")
    with pytest.warns(UserWarning) as told:
        net.run(tmp_path)
    assert ["passed over" in str(told[0].message), "centre-cropped" in str(told[1].message)] == [
        True
    ] * 2
    before, session = list(warnings.filters), net.session()
    threads = [
        threading.Thread(target=session.predict, args=([tmp_path / "p.png"] * 20,))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert warnings.filters == before


def test_lab_colours_become_grey():
    white = Image.new("LAB", (4, 4), (255, 128, 128))
    np.testing.assert_allclose(fed(white, (1, 4, 4)), 1, atol=0.01)


def test_floats_whose_least_is_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 0.25, "f"), photometric="miniswhite")
    np.testing.assert_array_equal(fed(tmp_path / "a.tif"), 0.75)


def test_past_pillows_limit_a_tiff_is_offered(tmp_path, monkeypatch):
    for name in ("a.png", "a.tif"):
        Image.fromarray(PHOTO).save(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert "TIFF" in errors_of(fed, tmp_path / "a.png")[0].help
    assert fed(tmp_path / "a.tif").shape == (3, 37, 58)
