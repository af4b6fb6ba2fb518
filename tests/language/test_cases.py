"""Cases with known answers. n is the input size, k the kernel, s the stride, p the padding on each
side, and d the dilation. The arithmetic is that of Dumoulin and Visin, arXiv:1603.07285."""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import convspec
from tests.support import errors_of, example, network

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["numpy", "onnxruntime"])
def run(request):
    """Layers applied to one sample, on each back end."""

    def run(x, *layers, weights=None, declared=None):
        x = np.asarray(x, np.float32)
        net = network(declared or list(x.shape), *layers)
        return net.session(weights, backend=request.param)(x)

    return run


def conv(k, s=1, p=0, d=1, kind="conv", **options):
    return {kind: {"channels": 1, "kernel": k, "stride": s, "padding": p, "dilation": d} | options}


def transposed(k, s=1, p=0, d=1, **options):
    return conv(k, s, p, d, "conv_transpose", **options)


def shape(input_shape, *layers):
    return network(input_shape, *layers).summary().outputs["output"]


def size(n, *layers):
    return shape([1, n], *layers)[1]


def params(input_shape, *layers):
    return network(input_shape, *layers).summary().params


def last_pool(net):
    return [row for row in net.summary().layers if row.kind == "max_pool"][-1]


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)
    assert np.shape(actual) == np.shape(expected)


# Convolution arithmetic


def test_the_size_of_a_convolution_or_a_pool():
    for n, k, s, p, d in product((9, 10, 11), (2, 3, 4), (1, 2, 3), (0, 1), (1, 2)):
        o = (n + 2 * p - d * (k - 1) - 1) // s + 1
        pool = {"max_pool": {"kernel": k, "stride": s, "padding": p, "dilation": d}}
        assert size(n, conv(k, s, p, d)) == size(n, pool) == o


@pytest.mark.parametrize("k", [1, 3, 5])
def test_no_half_and_full_padding(k):
    sizes = [size(8, conv(k, p=word)) for word in ("valid", "half", "full")]
    assert sizes == [8 - k + 1, 8, 8 + k - 1]


def test_an_even_kernel_needs_one_more_pad_on_one_side(run):
    assert [size(8, conv(4, p=p)) for p in (1, 2, [[1, 2]], [[2, 1]], "same")] == [7, 9, 8, 8, 8]
    assert errors_of(size, 8, conv(4, p="half"))[0].code == "ambiguous-padding"
    assert_near(run([[1, 2, 3]], conv(2, p="same", weight=[1, 10])), [[21, 32, 3]])


def test_a_stride_subsamples(run):
    x, kernel = RANDOM.normal(size=(1, 11, 9)), RANDOM.normal(size=(3, 3)).tolist()
    dense = run(x, conv(3, p=1, weight=kernel))
    assert_near(run(x, conv(3, [2, 3], 1, weight=kernel)), dense[:, ::2, ::3])


def test_the_transposed_size_and_the_output_padding_that_restores_n():
    for n, k, s, p, d in product((9, 10, 11), (2, 3, 4), (1, 2, 3), (0, 1), (1, 2)):
        a = (n + 2 * p - d * (k - 1) - 1) % s
        back = transposed(k, s, p, d, output_padding=a)
        assert size(5, back) == s * (5 - 1) + a + d * (k - 1) + 1 - 2 * p
        assert size(n, conv(k, s, p, d), back) == n


@pytest.mark.parametrize(("k", "s", "p", "a"), [(3, 1, 0, 0), (3, 2, 1, 1), (4, 3, 1, 2)])
def test_a_transposed_convolution_is_a_direct_one(run, k, s, p, a):
    x, kernel = RANDOM.normal(size=(1, 3, 4)), RANDOM.normal(size=(k, k))
    spread = np.zeros((1, 2 * s + 1 + a, 3 * s + 1 + a))
    spread[:, : 2 * s + 1 : s, : 3 * s + 1 : s] = x
    direct = run(spread, conv(k, p=k - p - 1, weight=kernel[::-1, ::-1].tolist()))
    assert_near(run(x, transposed(k, s, p, output_padding=a, weight=kernel.tolist())), direct)


def test_the_transpose_of_full_padding_shrinks():
    assert size(7, transposed(3, p="full")) == 7 - (3 - 1)


def test_a_convolution_is_a_matrix_and_the_transposed_one_its_transpose(run):
    kernel = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    matrix = np.array(
        [
            [1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 0, 0, 0, 0],
            [0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 0, 0, 0],
            [0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0],
            [0, 0, 0, 0, 0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9],
        ]
    )
    x, y = RANDOM.integers(-5, 6, (1, 4, 4)), RANDOM.integers(-5, 6, (1, 2, 2))
    assert_near(run(x, conv(3, weight=kernel)).ravel(), matrix @ x.ravel())
    assert_near(run(y, transposed(3, weight=kernel)).ravel(), matrix.T @ y.ravel())


def test_dilation():
    assert size(7, conv(3, d=2)) == 3


@pytest.mark.parametrize(("k", "groups", "expected"), [(3, 1, 876), (5, 2, 1212), (3, 4, 228)])
def test_parameters(k, groups, expected):
    counted = params([8, 9, 9], conv(k, channels=12, groups=groups))
    assert counted == (k * k * 8 // groups + 1) * 12 == expected


# Small networks


def test_a_vertical_edge_filter(run):
    x, kernel = [[[4, 9, 2, 5], [5, 6, 2, 4], [2, 4, 5, 4]]], [[1, 0, -1]] * 3
    assert_near(run(x, conv(3, weight=kernel)), [[[2, 6]]])
    assert run(x, conv(3, 2, 1, weight=kernel))[0, 0, 0] == -15


def test_small_shapes():
    assert shape([3, 6, 6], conv(3, channels=2)) == (2, 4, 4)
    assert shape([5, 6, 6], conv(1, channels=2)) == (2, 6, 6)
    assert shape([3, 6, 6], {"max_pool": 2}) == (3, 3, 3)


def test_two_filters_on_three_channels():
    net = network([3, 8, 8], conv(4, channels=2))
    shapes = {parameter.name: parameter.shape for parameter in net.graph.owners}
    assert shapes == {"0.weight": (2, 3, 4, 4), "0.bias": (2,)}
    assert net.summary().params == 98


def test_a_convolution_against_a_linear_layer():
    assert params([3, 32, 32], conv(3, p=1, channels=64)) == 1_792
    assert params([3, 32, 32], "flatten", {"linear": 64 * 32 * 32}) == 201_392_128
    assert params([3, 224, 224], "flatten", {"linear": 1000}) == 150_529_000


def test_400_filters():
    assert shape([1, 96, 96], conv(8, channels=400)) == (400, 89, 89)
    assert shape([1, 96, 96], conv(8, channels=400), "flatten") == (3_168_400,)


def test_cifar10():
    net = example("cifar10")
    summary = net.summary()
    assert (summary.params, summary.macs) == (620_362, 10_848_768)
    first_linear = next(row for row in summary.layers if row.kind == "linear")
    assert round(100 * first_linear.params / summary.params) == 85
    assert last_pool(net).receptive_field == (22, 22)
    assert [axis.valid(500) for axis in net.sizes().axes] == [[*range(32, 40)]] * 2


def test_resnet18():
    summary = example("resnet18").summary()
    assert (summary.params, summary.macs) == (11_689_512, 1_814_073_344)


def test_unet():
    net = example("unet")
    assert (net.summary().params, net.summary().macs) == (31_037_698, 48_171_581_440)
    for axis in net.sizes().axes:
        assert (axis.rule, axis.valid(500)) == ("16, 32, 48, …", [*range(16, 501, 16)])


def test_text_cnn():
    net = example("text_cnn")
    assert net.summary().params == 6_360_902
    assert [axis.valid(500) for axis in net.sizes().axes] == [[*range(5, 501)]]


def test_vgg16():
    net = example("vgg16")
    assert net.summary().params == 138_357_544
    assert last_pool(net).receptive_field == (212, 212)


# Where other tools have gone wrong


@pytest.mark.parametrize(
    ("n", "k", "s", "p", "expected"), [(12, 1, 2, 0, [0, 2, 4, 6, 8, 10]), (2, 3, 3, 1, [1])]
)
def test_no_window_starts_in_the_end_padding(run, n, k, s, p, expected):
    pool = {"max_pool": {"kernel": k, "stride": s, "padding": p, "ceil_mode": True}}
    assert size(n, pool) == len(expected)
    for declared in ([1, n], [1, "L=21"]):
        assert_near(run([range(n)], pool, declared=declared), [expected])


def test_an_average_counts_padding_but_not_the_overhang(run):
    pool = {"avg_pool": {"kernel": 3, "stride": 2, "padding": 1, "ceil_mode": True}}
    assert_near(run(np.arange(1, 17).reshape(1, 4, 4), pool)[0, -1], [4.5, 7.5, 4])


def test_zero_padding_is_not_a_pools_padding(run):
    y = run([[-1, -2]], {"pad": 1}, {"max_pool": {"kernel": 2, "stride": 1}})
    assert_near(y, [[0, -1, 0]])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("n", "k", "pads"), [(224, 7, (2, 3)), (6, 3, (0, 1)), (7, 3, (1, 1))])
def test_same_upper_depends_on_the_size(run, n, k, pads, dynamic):
    x, kernel = RANDOM.normal(size=n), RANDOM.normal(size=k)
    layer = conv(k, 2, "same_upper", weight=kernel.tolist())
    y = run([x], layer, declared=[1, f"L={n + 1}" if dynamic else n])
    assert_near(y[0], np.correlate(np.pad(x, pads), kernel)[::2])


def test_same_with_dilation():
    assert size(22, conv(3, p="same", d=2)) == 22


def test_two_sizes_share_one_transposed_input():
    assert size(23, conv(3, 2, 1)) == size(24, conv(3, 2, 1)) == 12
    assert [size(12, transposed(3, 2, 1, output_padding=a)) for a in (0, 1)] == [23, 24]


def test_output_padding_that_reaches_the_stride(run):
    torch.manual_seed(0)
    module = torch.nn.ConvTranspose2d(2, 3, 2, dilation=2, output_padding=1)
    x, layer = torch.randn(2, 4, 5), transposed(2, d=2, output_padding=1, channels=3)
    assert_near(run(x, layer, weights=module.state_dict(prefix="0.")), module(x).detach())


def test_transposed_macs_are_counted_on_the_input():
    assert network([3, 2, 2], transposed(2, 2)).summary().macs == 48


def test_the_field_of_stacked_dilations():
    net = network([1, 30], *(conv(3, d=d) for d in (1, 2, 3)))
    assert net.summary().layers[-1].receptive_field == (13,)


def test_adaptive_windows(run):
    windows = [(0, 2), (1, 4), (3, 6), (5, 7), (6, 9), (8, 11), (10, 12)]
    shares = [[(a <= cell < b) / (b - a) for a, b in windows] for cell in range(12)]
    assert_near(run(np.eye(12), {"adaptive_avg_pool": 7}), shares)


@pytest.mark.parametrize("declared", [[1, 26], [1, "L=5"]])
@pytest.mark.parametrize("output", [64, 22])
def test_nearest_upsampling_index_for_index(run, output, declared):
    x = torch.arange(26.0)[None]
    y = run(x, {"upsample": {"size": output}}, declared=declared)
    assert y.tolist() == F.interpolate(x[None], output)[0].tolist()


def test_the_sizes_that_fit_a_linear_layer():
    net = network([3, 112, 112], conv(3, 2, 1, repeat=4), "flatten", {"linear": 10})
    for axis in net.sizes().axes:
        assert (axis.rule, axis.valid(500)) == ("97 to 112", [*range(97, 113)])


def test_valid_sizes_are_not_always_multiples():
    layers = [conv(3, 2, 1, repeat=4, name="down"), conv(3, 2, 1), {"upsample": 2}, {"add": "down"}]
    (axis,) = network([1, 1468], *layers).sizes().axes
    assert (1468 in axis, 1968 in axis, axis.rule) == (True, False, "(17 to 32) + 32j")
    failing = convspec.load({"input": [1, 1968], "layers": layers}, check=False)
    assert [each.code for each in failing.diagnostics if each.severity == "error"] == [
        "skip-size-mismatch"
    ]
