"""Tiles give the whole run's result, or say that they do not."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

import convspec
from convspec.analysis.tiling import Tiling
from convspec.data.fitting import next_size
from convspec.data.tiles import smallest_tile
from convspec.runtime import tile_plan
from tests.support import errors_of, example, network, relative_error

pytestmark = pytest.mark.filterwarnings("ignore:convspec")
RANDOM = np.random.default_rng(0)
BLUR = {"conv": {"channels": 2, "kernel": 5, "padding": "same"}}


def in_tiles(session, x, tile):
    with warnings.catch_warnings(record=True, action="always") as told:
        (result,) = session.replaced(tile=tile).run([x])
    return result.outputs["output"], " ".join(str(each.message) for each in told)


@pytest.mark.parametrize(
    ("name", "vars", "shape", "tile"),
    [
        ("unet", {"width": 2}, (3, 400, 336), 288),
        ("unet_valid", {"width": 2}, (1, 421, 350), 320),
        ("super_resolution", {}, (1, 45, 61), 24),
        ("wavenet", {"width": 4, "skip": 4, "levels": 3}, (1, 9001), 3000),
        ("unet3d", {"width": 2}, (1, 144, 8, 152), 128),
        ("autoencoder", {"width": 2}, (3, 200, 136), 96),
    ],
)
def test_the_zoo_from_the_compiled_model_alone(name, vars, shape, tile, tmp_path):
    example(name, vars=vars).compile(tmp_path / "m.onnx", random_weights=True)
    session, x = convspec.open_model(tmp_path / "m.onnx"), RANDOM.random(shape, np.float32)
    tiled, told = in_tiles(session, x, tile)
    assert "exactly" in told
    assert relative_error(tiled, session(x)) < 1e-4


def test_too_little_overlap_would_show():
    session = network([1, "H=8", "W=8"], BLUR, BLUR).session(random_weights=True)
    x = RANDOM.random((1, 30, 30), np.float32)
    (overlap, _), whole = session.signature.tiling.axes, session(x)
    assert overlap[:3] == (1, 4, 4)
    short = session.signature._replace(tiling=Tiling((overlap._replace(before=3),) * 2))
    assert relative_error(in_tiles(session.replaced(signature=short), x, 16)[0], whole) > 1e-3


@st.composite
def local_layers(draw, depth=0):
    """Layers that read only nearby cells, with skips around parts of them."""
    number, pick = (
        (lambda low, high: draw(st.integers(low, high))),
        (lambda *of: draw(st.sampled_from(of))),
    )
    layers = []
    for index in range(number(1, 3)):
        kernel, stride = number(1, 5), number(1, 3)
        kind = pick("conv", "conv", "pool", "transposed", "resize", "pad", "shuffle", "skip")
        if kind == "conv":
            padding = pick(
                "valid", "same_upper", "half", "causal", "full", [[number(0, 3), number(0, 3)]]
            )
            options = {"stride": stride, "dilation": number(1, 3), "padding": padding}
            mode = pick("zeros", "zeros", "reflect", "replicate")
            layers.append(
                {"conv": {"channels": 2, "kernel": kernel, "padding_mode": mode, **options}}
            )
        elif kind == "pool":
            options = {
                "stride": stride,
                "padding": number(0, kernel // 2),
                "ceil_mode": pick(True, False),
            }
            layers.append({pick("max_pool", "avg_pool"): {"kernel": kernel, **options}})
        elif kind == "transposed":
            options = {"padding": number(0, kernel - 1), "output_padding": number(0, stride - 1)}
            layers.append(
                {"conv_transpose": {"channels": 2, "kernel": kernel, "stride": stride, **options}}
            )
        elif kind == "resize":
            layers.append(
                {
                    "upsample": {
                        "scale": pick(2, 3, 0.5, 1.5),
                        "mode": pick("nearest", "linear", "cubic"),
                    }
                }
            )
        elif kind == "pad":
            amount = [[number(0, 4), number(0, 4)]]
            layers.append(
                {"pad": {"amount": amount, "mode": pick("zeros", "reflect", "replicate")}}
            )
        elif kind == "shuffle":
            layers += [
                {"pixel_unshuffle": 2},
                "relu",
                {"conv": {"channels": 8, "kernel": 2}},
                {"pixel_shuffle": 2},
            ]
        else:
            name = f"skip{index}"
            down = {"conv": {"channels": 2, "kernel": 3, "stride": 2, "padding": 1}}
            layers += [
                {"tanh": {"name": name}},
                *pick(
                    [down, {"upsample": {"like": name, "mode": pick("nearest", "linear")}}],
                    [
                        down,
                        {
                            "conv_transpose": {
                                "channels": 2,
                                "kernel": 3,
                                "stride": 2,
                                "padding": 1,
                                "like": name,
                            }
                        },
                    ],
                    [{"max_pool": 2}, BLUR, {"upsample": 2}],
                    [
                        {"conv": {"channels": 2, "kernel": 4, "padding": "full"}},
                        {"upsample": 1},
                        {"crop": {"like": name}},
                    ],
                ),
                {"concat": [name, "previous"]},
            ]
    return layers


@settings(max_examples=settings().max_examples * 2 // 5)
@given(local_layers(), st.sampled_from([1, 1, 1, 2, 2, 3]), st.randoms(use_true_random=True))
def test_random_networks_and_sizes(layers, rank, random):
    net = convspec.load(
        {"input": [2, *(f"{axis}=48" for axis in "DHW"[-rank:])], "layers": layers}, check=False
    )
    assume(net.ok and (tiling := net._signature(None, None).tiling).axes)
    session = net.session(random_weights=True, backend="numpy" if rank == 1 else "onnxruntime")
    sizes, tile = [], 0
    for overlap, valid in zip(tiling.axes, session.signature.sizes.values(), strict=True):
        least = sum(overlap[:3])
        size = next_size(random.randint(least + 1, 3 * least + 8), valid)
        assume(not overlap.remainders or size % overlap.align in overlap.remainders)
        sizes.append(size)
        tile = max(tile, smallest_tile(size, overlap, valid))
    assume(np.prod(sizes) < 30_000)
    x = np.random.default_rng(0).standard_normal((2, *sizes), np.float32)
    tiled, told = in_tiles(session, x, tile + random.choice([0, 0, 1, 5]))
    assert "blended" not in told
    np.testing.assert_allclose(tiled, whole := session(x), atol=1e-4 * np.abs(whole).max())


def test_a_fixed_input_is_tiled_as_if_it_had_been_dynamic():
    layers, x = (
        (BLUR, {"max_pool": 2}, BLUR, {"upsample": 2}),
        RANDOM.random((1, 70, 50), np.float32),
    )
    dynamic, fixed = network([1, "H=8", "W=8"], *layers), network([1, 32, 32], *layers)
    weights = dynamic.to_torch().state_dict()
    tiled, told = in_tiles(fixed.session(weights), x, 32)
    assert ("exactly" in told, relative_error(tiled, dynamic.session(weights)(x)) < 1e-4) == (
        True,
        True,
    )
    assert (
        "receptive field needs"
        in in_tiles(network([1, 12, 12], *layers).session(weights), x, 12)[1]
    )
    assert "fixed size of 32" in errors_of(in_tiles, fixed.session(weights), x, 16)[0].message
    assert "--tile 16" in errors_of(in_tiles, dynamic.session(weights), x, 10)[0].help


@pytest.mark.parametrize(
    "layers",
    [
        [{"global_max_pool": {"name": "gate"}}, {"mul": ["input", "gate"]}],
        [
            {
                "conv": {
                    "name": "gate",
                    "channels": 1,
                    "kernel": 3,
                    "padding": 1,
                    "padding_mode": "circular",
                    "weight": [[0, 0, 0], [0, 1, 0], [0, 0, 0]],
                }
            }
        ],
    ],
)
def test_what_cannot_be_exact_is_blended_and_says_so(layers):
    x = RANDOM.random((1, 50, 41), np.float32)
    x[:, ::4, ::4] = 1
    tiled, told = in_tiles(network([1, "H=8", "W=8"], *layers).session(), x, 16)
    assert "not exact: `gate`" in told
    np.testing.assert_allclose(tiled, x, atol=1e-6)


def test_a_large_run_is_tiled_unasked_only_if_that_is_exact(convspec_cli, monkeypatch):
    monkeypatch.setattr(tile_plan, "_LARGE_RUN_BYTES", 2**18)
    monkeypatch.setattr(tile_plan, "_TILE_BYTES", 2**19)
    Image.fromarray(RANDOM.integers(0, 256, (203, 151), np.uint8)).save("p.png")
    layers = "{conv: {channels: 3, kernel: 3, padding: same}}, pixel_unshuffle: 4, pixel_shuffle: 4"
    for extra, is_tiled in ((", instance_norm", False), ("", True)):
        Path("s.yaml").write_text(f"input: [1, H=8, W=8]\ntask: mask\nlayers: [{layers}{extra}]")
        outcome = convspec_cli("run", "s.yaml", "p.png", "--random-weights", "-o", "y.png")
        assert (outcome.status, "tiles" in outcome.err) == (0, is_tiled)
    convspec_cli("run", "s.yaml", "p.png", "--random-weights", "-o", "y.npy")
    net = convspec.load("s.yaml")
    whole = net.session(random_weights=True)(net.prepare("p.png"))[:, :203, :151]
    assert relative_error(np.load("y.npy")[0], whole) < 1e-4
    np.testing.assert_array_equal(Image.open("y.png"), np.load("y.npy")[0].argmax(0))


@pytest.mark.parametrize(
    ("layers", "is_exact"),
    [
        ([{"reduce": {"op": "max", "over": "channels"}}], True),
        ([{"constant": {"shape": [2, 1, 1]}}, {"mul": ["input", "previous"]}], True),
        ([{"slice": {"channels": [2, -3], "axis": 1}}], None),
        ([{"slice": {"channels": [-8, None], "axis": 1}}], False),
        ([{"concat": {"of": ["input", "previous"], "axis": 2}}], False),
        ([{"reduce": {"op": "max", "over": [1]}}, {"mul": ["input", "previous"]}], False),
        ([{"softmax": {"axis": 2}}], False),
        (["coordinates", {"add": ["input", "previous"]}], False),
    ],
)
def test_layers_along_space(layers, is_exact):
    session = network([2, "H=16", "W=16"], BLUR, *layers).session(
        random_weights=True, backend="numpy"
    )
    x = RANDOM.random((2, 41, 37), np.float32)
    tiled, told = in_tiles(session, x, 24)
    assert is_exact in (None, "exactly" in told)
    assert "exactly" not in told or relative_error(tiled, session(x)) < 1e-4


@pytest.mark.parametrize(("scale", "is_exact"), [(1.2, True), (25, True), (41, False)])
def test_a_scale_at_which_float32_moves_the_nearest_cell(scale, is_exact):
    session = network([1, "L=10"], {"upsample": scale}).session(backend="numpy")
    x = RANDOM.random((1, 200), np.float32)
    tiled, told = in_tiles(session, x, 40)
    assert ("exactly" in told) == np.array_equal(tiled, session(x)) == is_exact


def test_tokens_of_one_byte_are_not_pixels():
    embedding = {"embedding": {"tokens": 9, "channels": 2}}
    net = network({"shape": ["L=8"], "dtype": "int64"}, embedding, BLUR)
    session, x = net.session(random_weights=True), RANDOM.integers(0, 9, (2, 40), np.uint8)
    assert relative_error(session.replaced(tile=16)(x), session(x)) < 1e-4


def test_a_pipeline_is_not_tiled(tmp_path):
    network([1, "H=4", "W=4"], "relu", task="mask").compile(tmp_path / "m.onnx", pipeline=True)
    session = convspec.open_model(tmp_path / "m.onnx", tile=4)
    assert "does not tile" in errors_of(session.predict, Image.new("L", (9, 9)))[0].message
