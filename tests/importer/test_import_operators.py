"""Operators in their rarer forms, and models that import only in part."""

import shlex

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import convspec
from tests.importer.support import assert_same, kinds_in, layer_lines, noise, save
from tests.support import errors_of, relative_error

SHAPE = (4, 6, 8)
CONSTANTS = """float[2] two = {2, 3}, float[4] four = {1, 1, 2, 3}, int64[2] size = {9, 5},
  double half = {0.5}, int64[1] zero = {0}, int64[1] one = {1}, float k = {3}"""
AFTER_THE_VARIANCE = ["affine", "sqrt", "div", "constant", "mul"]
#: Each: the opset, the nodes, and the kinds that they become.
CASES = {
    "Resize with axes": (18, 'y = Resize<axes = [3, 2], mode = "linear">(x, , two)', ["upsample"]),
    "Resize with axes and sizes": (
        18,
        'y = Resize<axes = [2, 3], mode = "cubic">(x, , , size)',
        ["upsample"],
    ),
    "nearest cells that only a size picks": (
        18,
        "s = Constant<value_floats = [1.0, 1.0, 1.0, 0.57]>()  y = Resize(x, , s)",
        ["upsample"],
    ),
    "Upsample 7": (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)", ["upsample"]),
    "Upsample 9": (9, 'y = Upsample<mode = "linear">(x, four)', ["upsample", "pad", "avg_pool"]),
    "CastLike": (18, "h = CastLike(half, x)  m = Pow(h, x)  y = CastLike(m, x)", ["affine", "exp"]),
    "Sum with a constant": (18, "r = Relu(x)  y = Sum(x, r, k)", ["relu", "constant", "add"]),
    "Mean": (18, "r = Tanh(x)  y = Mean(x, r)", ["tanh", "add", "affine"]),
    "Min": (18, "r = Tanh(x)  y = Min(x, r)", ["tanh", "minimum"]),
    "Celu": (18, "a = Tanh(x)  y = Celu<alpha = 2.0>(a)", ["tanh", "affine", "elu", "affine"]),
    "Softsign": (18, "y = Softsign(x)", ["abs", "affine", "div"]),
    "Reciprocal": (18, "e = Exp(x)  y = Div(k, e)", ["exp", "constant", "div", "affine"]),
    "a layer norm with a gain for each position": (
        18,
        "y = LayerNormalization(x, gains)",
        ["reduce", "sub", "mul", "reduce", *AFTER_THE_VARIANCE],
    ),
    "a layer norm over space, which does not make the input channels-last": (
        18,
        "y = LayerNormalization<axis = 2>(x, gains)",
        ["global_avg_pool", "sub", "mul", "global_avg_pool", *AFTER_THE_VARIANCE],
    ),
    "ReduceL1": (18, "y = ReduceL1(x, one)", ["abs", "reduce"]),
    "an old Softmax": (11, "y = Softmax<axis = 2>(x)", ["reshape", "softmax", "reshape"]),
    "Dropout": (10, "d = Dropout<ratio = 0.25>(x)  y = Abs(d)", ["dropout", "abs"]),
    "Softplus with its threshold": (
        18,
        "t = Constant<value_float = 20.0>() g = Greater(x, t)  s = Softplus(x)  y = Where(g, x, s)",
        ["softplus"],
    ),
    "a spatial gate": (
        18,
        """a = ReduceMean(x, one)  m = ReduceMax(x, one)  c = Concat<axis = 1>(a, m)
        g = Conv(c, w)  y = Mul(x, g)""",
        ["reduce", "reduce", "concat", "conv", "mul"],
    ),
    "a stack on the first axis": (
        18,
        """r = Relu(x)  a = Unsqueeze(x, zero)  b = Unsqueeze(r, zero)  c = Concat<axis = 0>(a, b)
        y = ReduceSum<keepdims = 0>(c, zero)""",
        ["relu", "add"],
    ),
    "Einsum": (
        18,
        'r = Relu(x)  y = Einsum<equation = "...ij,...ik->...kj">(x, r)',
        ["relu", "permute", "matmul", "permute"],
    ),
    "operands that were both expanded": (
        18,
        """s = Constant<value_ints = [1, 4, 6, 8]>()  last = Constant<value_ints = [3]>()
        r = ReduceMax(x, one)  c = ReduceMin(x, last)  a = Expand(r, s)  b = Expand(c, s)
        y = Add(a, b)""",
        ["reduce", "reduce", "add"],
    ),
    "a pad after a Transpose": (
        18,
        """c = Conv(x, v)  r = Transpose<perm = [0, 3, 1, 2]>(c)
        p = Constant<value_ints = [0, 2, 0, 0, 0, 1, 0, 1]>()  y = Pad<mode = "reflect">(r, p)""",
        ["conv", "pad", "permute"],
    ),
    "weights that are stored as integers": (
        18,
        """q = Constant<value = int8[1, 4, 1, 1] {1, -2, 3, 4}>()  d = DequantizeLinear(q, k)
        y = Conv(x, d)""",
        ["conv"],
    ),
    "heads in the batch": (
        18,
        """s = Constant<value_ints = [-1, 6, 8]>()  h = Reshape(x, s)
        t = Transpose<perm = [0, 2, 1]>(h)  p = MatMul(h, t)
        z = Constant<value_ints = [-1, 4, 6, 6]>()  y = Reshape(p, z)""",
        ["permute", "matmul"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operator_becomes_its_layers(case, tmp_path, spec):
    opset, nodes, kinds = CASES[case]
    text = f"(float[N,4,6,8] x) => (float[N,c,a,b] y) <{CONSTANTS}> {{ {nodes} }}"
    model = save(tmp_path / "net.onnx", text, opset, w=(1, 2, 1, 1), v=(4, 4, 1, 1), gains=(6, 8))
    convspec.import_onnx(model, spec)
    assert kinds_in(spec) == kinds
    assert_same(model, spec, SHAPE)


def test_a_local_function_is_expanded(tmp_path, spec):
    text = """<ir_version: 8, opset_import: ["" : 18, "mine" : 1]>
      g (float[N,4] x) => (float[N,4] output) { a = mine.Gate(x)  output = mine.Gate(a) }
      <domain: "mine", opset_import: ["" : 18]> Gate (p) => (q) { s = Sigmoid(p)  q = Mul(p, s) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    convspec.import_onnx(tmp_path / "net.onnx", spec)
    assert layer_lines(spec) == ["silu: {repeat: 2}"]
    assert_same(tmp_path / "net.onnx", spec, (4,))


@pytest.mark.parametrize(
    "text",
    [
        "(float16[N,4,6,8] x) => (float16[N,2,4,6] y) { y = Conv(x, w) }",
        """(float[N,4,6,8] x) => (float[N,2,4,6] y) {
          h = Cast<to = 10>(x)  c = Conv(h, w)  y = Cast<to = 1>(c) }""",
    ],
)
def test_a_float16_model_becomes_float32(text, tmp_path, spec):
    proto = onnx.load(save(tmp_path / "net.onnx", text))
    weight = noise(2, 4, 3, 3).half().numpy()
    proto.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(proto, tmp_path / "net.onnx")
    assert any("16-bit" in note for note in convspec.import_onnx(tmp_path / "net.onnx", spec).notes)
    x = noise(1, *SHAPE).numpy()
    expected = np.einsum("nchwij,ocij->nohw", _windows(x), weight.astype(np.float32))
    assert relative_error(convspec.load(spec).session()(x), expected) < 1e-5


def _windows(x):
    return np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))


@pytest.mark.parametrize(
    ("head", "task"),
    [
        ("c = Conv(x, w)  y = ArgMax<axis = 1, keepdims = 0>(c)", "mask"),
        (
            """c = Conv(x, w)  t = Transpose<perm = [0, 2, 3, 1]>(c)
            a = ArgMax<axis = -1, keepdims = 0>(t)  y = Cast<to = 7>(a)""",
            "mask",
        ),
        ("f = Flatten(x)  y = ArgMax<axis = 1, keepdims = 0>(f)", "classes"),
    ],
)
def test_a_final_argmax_becomes_the_task(head, task, tmp_path, spec):
    shape = "N,6,8" if task == "mask" else "N"
    text = f"(float[N,4,6,8] x) => (int64[{shape}] y) {{ {head} }}"
    model, x = save(tmp_path / "net.onnx", text, w=(5, 4, 1, 1)), noise(2, *SHAPE).numpy()
    assert any("ArgMax" in note for note in convspec.import_onnx(model, spec).notes)
    assert f"\ntask: {task}\n" in spec.read_text()
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    assert np.array_equal(convspec.load(spec).session()(x).argmax(1), expected)


@pytest.mark.parametrize("fault", [0, 1])
def test_adaptive_pooling_is_known_by_what_it_computes(fault, tmp_path, spec):
    """As PyTorch's newer exporter spells it. With other windows it is no pool."""
    rows, columns = (
        np.array([[0, 1], [2, 3], [4, 5]]),
        np.array([[0, 1, 2, 3], [4, 5, 6, 7 - fault]]),
    )
    cells = np.stack(np.broadcast_arrays(rows[:, :, None, None], columns), -1)
    text = """(float[N,4,6,8] x) => (float[N,4,3,2] y) <int64[2] axes = {3, 5}> {
      t = Transpose<perm = [2, 3, 0, 1]>(x)  g = GatherND(t, cells)
      b = Transpose<perm = [4, 5, 0, 1, 2, 3]>(g)  y = ReduceMean<keepdims = 0>(b, axes) }"""
    proto = onnx.load(model := save(tmp_path / "net.onnx", text))
    proto.graph.initializer.append(numpy_helper.from_array(cells, "cells"))
    onnx.save(proto, model)
    if fault:
        assert "`GatherND`" in errors_of(convspec.import_onnx, model, spec)[0].message
        return
    convspec.import_onnx(model, spec)
    assert kinds_in(spec) == ["adaptive_avg_pool"]
    assert_same(model, spec, SHAPE)


@pytest.mark.parametrize(
    ("batch", "nodes", "shape"),
    [
        (1, "y = Squeeze(x)", (1, 4, 6)),
        (1, "f = Flatten(x)  r = ReduceMax<keepdims = 0>(f, one)  y = Squeeze(r)", (1, 1)),
        ("N", "f = Flatten(x)  y = ReduceMax<keepdims = 0>(f, one)", (1, 1)),
    ],
)
def test_an_output_gets_back_the_axes_that_were_squeezed(batch, nodes, shape, tmp_path, spec):
    text = f"(float[{batch},4,6] x) => (float[] y) <int64[1] one = {{1}}> {{ {nodes} }}"
    model, x = save(tmp_path / "net.onnx", text), noise(1, 4, 6).numpy()
    assert any("squeezes" in note for note in convspec.import_onnx(model, spec).notes)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    assert np.array_equal(convspec.load(spec).session()(x), expected.reshape(shape))


def test_a_quantised_model_is_named_as_such(tmp_path, spec):
    text = """(float[N,4] x) => (float[N,4] y) <float k = {0.1}> {
      q = QuantizeLinear(x, k)  y = DequantizeLinear(q, k) }"""
    (problem,) = errors_of(convspec.import_onnx, save(tmp_path / "net.onnx", text), spec)
    assert problem.message.endswith("is quantised")


BLOCKED = """(float[N,4,6,8] x) => (float[N,2,6,8] y) <int64[1] batch = {0}> {
  features = Conv(x, w)  wave = Sin(features)  r = Relu(wave)  e = Erf(r)
  mean = ReduceMean(e, batch)  y = Sub(e, mean) }"""


def test_every_blocker_is_listed_with_a_cut_that_works(convspec_cli, tmp_path, spec):
    model = save(tmp_path / "net.onnx", BLOCKED, w=(2, 4, 1, 1))
    problems = errors_of(convspec.import_onnx, model, spec)
    assert [each.message.split("`")[1] for each in problems] == ["Sin", "Erf", "ReduceMean"]
    flags = shlex.split(problems[-1].notes[-1].split("`")[1])
    assert flags == ["--outputs", "features"]
    assert convspec_cli("import", "net.onnx", "-o", "net.yaml", *flags).status == 0
    weight, x = numpy_helper.to_array(onnx.load(model).graph.initializer[-1]), noise(1, *SHAPE)
    expected = np.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0])
    assert relative_error(convspec.load(spec).session()(x.numpy()), expected) < 1e-5


def test_a_cut_takes_a_node_s_name_and_leaves_out_what_cannot_load(tmp_path, spec):
    model = save(tmp_path / "net.onnx", BLOCKED, names=["stem"], w=(2, 4, 1, 1))
    proto = onnx.load(model)
    proto.graph.node[1].domain = "plugin"
    proto.opset_import.append(helper.make_opsetid("plugin", 1))
    onnx.save(proto, model)
    assert "`plugin.Sin`" in errors_of(convspec.import_onnx, model, spec)[0].message
    (problem,) = errors_of(convspec.import_onnx, model, spec, outputs=["feature"])
    assert problem.code == "unknown-name" and "`features`" in problem.help
    convspec.import_onnx(model, spec, outputs="stem")
    assert kinds_in(spec) == ["conv"]
