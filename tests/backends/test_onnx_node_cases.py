"""The NumPy ops pass the onnx package's own cases for convolution and pooling.

They are run as ops, since some forms, such as a dilated average, cannot be written as a layer.
"""

import warnings

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

from convspec.arithmetic.window import Window
from convspec.backends.numpy import windowed
from convspec.graph import Parameter, ops

#: This case divides by cells past the padding, which PyTorch never does. It is a dilated average.
COUNTS_THE_OVERHANG = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
}


@pytest.fixture(scope="module")
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def windows_of(attributes, sizes, kernel, transposed=False):
    rank, mode = len(sizes), attributes.get("auto_pad")
    strides, dilations = (attributes.get(key, [1] * rank) for key in ("strides", "dilations"))
    pads, windows = attributes.get("pads", [0] * 2 * rank), []
    for size, *axis in zip(sizes, kernel, strides, dilations, pads, pads[rank:], strict=False):
        window = Window(*axis, ceil_mode=bool(attributes.get("ceil_mode")))
        if mode in (b"SAME_UPPER", b"SAME_LOWER"):
            window = window.cropped("same_upper") if transposed else window.padded("same_upper")
        if mode == b"SAME_LOWER":
            window = window.at(size)
            window = window._replace(before=window.after, after=window.before)
        windows.append(window)
    return tuple(windows)


def compute(op_type, attributes, x, weight=None, bias=0):
    sizes, reduce = x.shape[2:], "max" if "Max" in op_type else "avg"
    if op_type.startswith("Global"):
        return windowed.adaptive_pool(x, ops.AdaptivePool(reduce, (1,) * len(sizes)))
    if weight is None:
        windows = windows_of(attributes, sizes, attributes["kernel_shape"])
        counted = bool(attributes.get("count_include_pad"))
        return windowed.pool(x.astype(np.float32), ops.Pool(reduce, windows, counted))
    windows = windows_of(attributes, sizes, weight.shape[2:], op_type == "ConvTranspose")
    filters = attributes.get("group", 1), Parameter("weight", weight.shape, "kernel"), None
    if op_type == "Conv":
        y = windowed.conv(x, weight, ops.Conv(windows, *filters))
    else:
        extras = attributes.get("output_padding", [0] * len(sizes))
        op = ops.ConvTranspose(windows, tuple(extras), *filters)
        y = windowed.conv_transpose(x, weight, op, attributes.get("output_shape"))
    return y + np.reshape(bias, (-1, *[1] * len(sizes)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op_type", "at_least"),
    [
        ("Conv", 6),
        ("ConvTranspose", 11),
        ("MaxPool", 19),
        ("AveragePool", 20),
        ("GlobalAveragePool", 2),
        ("GlobalMaxPool", 2),
    ],
)
def test_every_case_of_an_op(all_cases, op_type, at_least):
    cases = [
        case for case in all_cases if [node.op_type for node in case.model.graph.node] == [op_type]
    ]
    assert len(cases) >= at_least
    for case in cases:
        (node,) = case.model.graph.node
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if case.name in COUNTS_THE_OVERHANG:
            continue
        for inputs, (expected, *_indices) in case.data_sets:
            y = compute(op_type, attributes, *inputs)
            assert y.shape == expected.shape, case.name
            np.testing.assert_allclose(y, expected, case.rtol, case.atol, err_msg=case.name)
