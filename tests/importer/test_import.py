"""Graphs that are built by hand: layouts, refusals, verification, files and the command."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import convspec
from convspec.importer import merging
from tests.importer.support import assert_same, kinds_in, layer_lines, save
from tests.support import errors_of


@pytest.fixture
def model(tmp_path):
    text = "(float[N,3,h,w] x) => (float[N,4,a,b] y) { c = Conv(x, w, b)  y = Relu(c) }"
    return save(tmp_path / "net.onnx", text, w=(4, 3, 3, 3), b=(4,))


KERAS = """(float[N,6,8,3] x) => (float[N,5] y) <float r = {0.5}, float one = {1},
    float q = {-0.70710678}, int64[2] flat = {-1, 72}> {
  scaled = Mul(x, r)
  first = Transpose<perm = [0, 3, 1, 2]>(scaled)
  c = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(first, w)
  last = Transpose<perm = [0, 2, 3, 1]>(c)
  gained = Mul(last, gain)
  normed = Add(gained, shift)
  inner = Mul(normed, q)
  erf = Erf(inner)
  tail = Sub(one, erf)
  half = Mul(normed, r)
  active = Mul(half, tail)
  row = Reshape(active, flat)
  product = MatMul(row, dense)
  y = Add(product, bias)
}"""
KERAS_WEIGHTS = {"w": (6, 3, 3, 3), "gain": (6,), "shift": (6,), "dense": (72, 5), "bias": (5,)}


def test_a_channels_last_model_becomes_channels_first_and_says_so(tmp_path, spec):
    layers = [
        "rescaling",
        "stem",
        "stem",
        "stem",
        "bn",
        "bn",
        *["act"] * 5,
        "flatten",
        "top",
        "top",
    ]
    names = [f"model/{layer}/op{index}" for index, layer in enumerate(layers)]
    model = save(tmp_path / "net.onnx", KERAS, 15, "tf2onnx", names, **KERAS_WEIGHTS)
    result = convspec.import_onnx(model, spec)
    assert spec.read_text().startswith("input: {shape: [3, 6, 8], std: 2, image: unknown}\n")
    assert layer_lines(spec) == [
        "conv: {name: stem, channels: 6, kernel: 3, stride: 2, padding: same_upper, "
        "activation: gelu}",
        "flatten",
        "linear: {name: top, features: 5}",
    ]
    note = result.notes[0]
    assert "channels last" in note and "3×6×8" in note
    assert_same(model, spec, (6, 8, 3), last=True)


def test_the_flaws_of_a_keras_export_are_read_through(tmp_path, spec):
    valid = save(tmp_path / "valid.onnx", KERAS, **KERAS_WEIGHTS)
    text = KERAS.replace("erf = Erf(inner)", "").replace("Sub(one, erf)", "Erfc(inner)")
    text = text.replace("x) =>", "x, float[1,1,1,3] mean) =>")
    result = convspec.import_onnx(save(tmp_path / "net.onnx", text, **KERAS_WEIGHTS), spec)
    assert "inputs that nothing reads are left out: `mean`" in result.notes
    assert_same(valid, spec, (6, 8, 3), last=True)


CHANNELS_LAST = {
    "a dense layer reshaped to an image": (
        """(float[N,7] x) => (float[N,3,4,2] y) <int64[4] s = {-1, 3, 4, 5}> {
          d = MatMul(x, m)  r = Reshape(d, s)  t = Transpose<perm = [0, 3, 1, 2]>(r)
          c = Conv(t, w)  y = Transpose<perm = [0, 2, 3, 1]>(c) }""",
        {"m": (7, 60), "w": (2, 5, 1, 1)},
        (7,),
        ["linear", "reshape", "permute", "conv"],
    ),
    "one channel, reshaped in place of a transpose": (
        """(float[N,5,6,1] x) => (float[N,2] y) <int64[4] s = {-1, 1, 5, 6}, int64[2] a = {1, 2}> {
          r = Reshape(x, s)  c = Conv(r, w)  t = Transpose<perm = [0, 2, 3, 1]>(c)
          y = ReduceMax<keepdims = 0>(t, a) }""",
        {"w": (2, 1, 3, 3)},
        (5, 6, 1),
        ["conv", "global_max_pool", "flatten"],
    ),
    "a 1-D convolution run as a 2-D one": (
        """(float[N,9,3] x) => (float[N,7,2] y) <int64[1] one = {1}, int64[1] two = {2}> {
          u = Unsqueeze(x, one)  t = Transpose<perm = [0, 3, 1, 2]>(u)  c = Conv(t, w)
          s = Squeeze(c, two)  y = Transpose<perm = [0, 2, 1]>(s) }""",
        {"w": (2, 3, 1, 3)},
        (9, 3),
        ["conv"],
    ),
    "upsampling by repeats, on a cube": (
        """(float[N,3,3,3] x) => (float[N,6,3,3] y)
          <int64[1] a = {2}, int64[5] n = {1, 1, 2, 1, 1}, int64[4] s = {-1, 6, 3, 3}> {
          t = Transpose<perm = [0, 3, 1, 2]>(x)  c = Conv(t, w)
          l = Transpose<perm = [0, 2, 3, 1]>(c)  u = Unsqueeze(l, a)  r = Tile(u, n)
          y = Reshape(r, s) }""",
        {"w": (3, 3, 1, 1)},
        (3, 3, 3),
        ["conv", "upsample"],
    ),
    "a PReLU spelt with two ReLUs": (
        """(float[N,4,5,2] x) => (float[N,4,5,2] y) {
          p = Relu(x)  m = Neg(x)  n = Relu(m)  s = Mul(slopes, n)  y = Add(p, s) }""",
        {"slopes": (1, 1, 2)},
        (4, 5, 2),
        ["prelu"],
    ),
    "a transposed convolution, cut at the end": (
        """(float[N,4,5,3] x) => (float[N,8,10,2] y)
          <int64[2] s = {0, 0}, int64[2] e = {-1, -1}, int64[2] a = {1, 2}> {
          t = Transpose<perm = [0, 3, 1, 2]>(x)  c = ConvTranspose<strides = [2, 2]>(t, w)
          l = Transpose<perm = [0, 2, 3, 1]>(c)  cut = Slice(l, s, e, a)  y = Add(cut, b) }""",
        {"w": (3, 2, 3, 3), "b": (2,)},
        (4, 5, 3),
        ["conv_transpose"],
    ),
    "a norm after an activation": (
        """(float[N,4,5,2] x) => (float[N,4,5,6] y) {
          d = MatMul(x, m)  t = Transpose<perm = [0, 3, 1, 2]>(d)  r = Relu(t)
          l = Transpose<perm = [0, 2, 3, 1]>(r)  s = Sub(l, mean)  y = Mul(s, gain) }""",
        {"m": (2, 6), "mean": (6,), "gain": (6,)},
        (4, 5, 2),
        ["conv", "batch_norm"],
    ),
}


@pytest.mark.parametrize("case", CHANNELS_LAST)
def test_channels_last_patterns(case, tmp_path, spec):
    text, weights, shape, kinds = CHANNELS_LAST[case]
    model = save(tmp_path / "net.onnx", text, **weights)
    convspec.import_onnx(model, spec)
    assert kinds_in(spec) == kinds
    assert_same(model, spec, shape, last=True)


@pytest.mark.parametrize(
    ("node", "lines"),
    [
        (
            'Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)',
            ["conv: {channels: 8, kernel: 3, stride: 2, padding: same_upper, bias: false}"],
        ),
        (
            'Conv<auto_pad = "VALID">(x, w)',
            ["conv: {channels: 8, kernel: 3, bias: false}"],
        ),
        (
            'MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [2, 2]>(x)',
            ["max_pool: {kernel: 2, stride: 1, padding: causal}"],
        ),
        (
            'AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [3, 3], strides = [2, 2]>(x)',
            ["avg_pool: {kernel: 3, stride: 2, padding: same_upper}"],
        ),
        (
            'ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)',
            [
                (
                    "conv_transpose: {channels: 8, kernel: 3, stride: 2, padding: same_upper, "
                    "bias: false}"
                )
            ],
        ),
        ("DepthToSpace<blocksize = 2>(x)", ["channel_shuffle: 4", "pixel_shuffle: 2"]),
        ("SpaceToDepth<blocksize = 2>(x)", ["pixel_unshuffle: 2", "channel_shuffle: 8"]),
        ("HardSigmoid(x)", ["hard_sigmoid"]),
        ("LRN<size = 3, alpha = 0.5>(x)", ["local_response_norm: {size: 3, alpha: 0.5}"]),
        ("Sum(x, x, x)", ["add: [previous, previous, previous]"]),
        ("Identity(x)", ["identity: {name: output, from: x}"]),
    ],
)
def test_one_node_with_dynamic_axes(node, lines, tmp_path, spec):
    text = f"(float[N,8,h,w] x) => (float[N,c,a,b] y) {{ y = {node} }}"
    model = save(tmp_path / "net.onnx", text, w=(8, 8, 3, 3))
    convspec.import_onnx(model, spec, input="8xH=6xW=8")
    assert layer_lines(spec) == lines
    assert_same(model, spec, (8, 10, 14) if "Space" in node else (8, 9, 14))


def test_a_gemm_keeps_its_factors(tmp_path, spec):
    text = "(float[N,4] x) => (float[N,3] y) { y = Gemm<alpha = 0.5, beta = 3.0>(x, w, b) }"
    model = save(tmp_path / "net.onnx", text, w=(4, 3), b=(1, 3))
    convspec.import_onnx(model, spec)
    assert_same(model, spec, (4,))


@pytest.mark.parametrize("limit", [0, 3])
def test_tokens_may_be_wrapped_as_keras_does_but_not_changed(limit, tmp_path, spec):
    text = f"""(int32[N,4] x) => (float[N,4,2] y) <int32 low = {{{limit}}}, int32 step = {{1}}> {{
      below = Less(x, low)  moved = Add(x, step)  t = Where(below, moved, x)  y = Gather(w, t) }}"""
    model = save(tmp_path / "net.onnx", text, w=(6, 2))
    if limit:
        assert "not the input's own" in errors_of(convspec.import_onnx, model, spec)[0].message
        return
    convspec.import_onnx(model, spec)
    table = numpy_helper.to_array(onnx.load(model).graph.initializer[-1])
    result = convspec.load(spec).session()(np.array([[5, 0, 2, 2]]))
    assert np.array_equal(result[0], table[[5, 0, 2, 2]].T)


def test_several_outputs_keep_their_names(tmp_path, spec):
    text = """(float[N,2] image) => (float[N,2] boxes, float[N,2] scores, float[N,2] again) {
      boxes = Tanh(image)  scores = Softmax(boxes)  again = Identity(boxes) }"""
    convspec.import_onnx(save(tmp_path / "net.onnx", text), spec)
    results = convspec.load(spec).session()(np.array([[0.0, 20.0]]))
    assert list(results) == ["boxes", "scores", "again"]
    assert np.allclose(results["again"], [0, 1]) and np.allclose(results["boxes"], [0, 1])
    assert np.allclose(results["scores"], [0.26894142, 0.73105858])


def test_a_function_that_is_nearly_an_activation_is_not_taken_for_it(tmp_path, spec):
    text = """(float[N,9] x) => (float[N,9] y) <float k = {1.0001}> {
      t = Mul(x, k)  s = Sigmoid(t)  y = Mul(x, s) }"""
    convspec.import_onnx(save(tmp_path / "net.onnx", text), spec)
    assert layer_lines(spec) == ["affine: {scale: 1.0001}", "sigmoid", "mul: input"]


def test_every_unknown_operator_is_named_with_its_node(tmp_path, spec):
    text = (
        "(float[N,4] x) => (float[N,4] y) { a = Sin(x)  b = Sin(a)  y = Round(b)  dead = Cos(x) }"
    )
    model = save(tmp_path / "net.onnx", text, names=["wave", "second", "whole"])
    first, second = errors_of(convspec.import_onnx, model, spec)
    assert first.code == second.code == "unsupported-operator"
    assert "`Sin` at node `wave`" in first.message and "1 more node" in first.notes[0]
    assert "`Round` at node `whole`" in second.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(bool[N,4] x) => (float[N,4] y) { y = Cast<to = 1>(x) }", "is bool"),
        ("(float[N,4] x) => (int64[N,4] y) { y = Cast<to = 7>(x) }", "computes in float32"),
        ("(float[N,4] x) => (int64[2] y) { y = Shape(x) }", "does not depend on"),
        ("(float[N,4] x) => (float[4,N] y) { y = Transpose(x) }", "`Transpose`"),
        (
            """(float[N,4] x) => (float[N,N] y) { y = Einsum<equation = "ac,bc->ab">(x, x) }""",
            "across the batch",
        ),
        (
            "(float[N,4] x) => (float[N,4] y) { r = RandomNormal<shape = [4]>() y = Add(x, r) }",
            "`RandomNormal`",
        ),
        (
            """(float[N,2,4] x) => (float[N,2,2] y, int64[N,2,2] i) {
              y, i = MaxPool<kernel_shape = [2], strides = [2]>(x) }""",
            "`i` is a second",
        ),
        (
            """(float[N,2,4,4] x) => (float[N,2,8,8] y) <float[4] s = {1, 1, 2, 2}> {
              y = Resize<nearest_mode = "floor">(x, , s) }""",
            "picks other cells",
        ),
    ],
)
def test_refusals(text, words, tmp_path, spec):
    (problem,) = errors_of(convspec.import_onnx, save(tmp_path / "net.onnx", text), spec)
    assert problem.code == "unsupported-operator" and words in problem.message
    assert not spec.exists()


def plant(monkeypatch, fault):
    """Makes the importer get the first convolution wrong."""

    def faulty(*arguments):
        layers, notes = merging.merge(*arguments)
        fault(next(layer for layer in layers if layer.kind == "conv"))
        return layers, notes

    monkeypatch.setattr("convspec.importer.pipeline.merge", faulty)


def test_a_fault_is_caught_even_if_the_output_hides_it(monkeypatch, tmp_path, spec):
    text = """(float[N,3,6,6] x) => (float[N,4,4,4] y) <float far = {1000}> {
      c = Conv(x, w)  s = Add(c, far)  y = Tanh(s) }"""
    model = save(tmp_path / "net.onnx", text, names=["stem"], w=(4, 3, 3, 3))
    plant(monkeypatch, lambda layer: layer.weights.update(weight=layer.weights["weight"] * 1.01))
    (problem,) = errors_of(convspec.import_onnx, model, spec)
    assert problem.code == "verify-failed" and "at `stem`" in problem.message
    assert [each.name for each in tmp_path.iterdir()] == ["net.onnx"]


def test_a_fault_that_shows_only_at_another_size_is_caught(monkeypatch, tmp_path, spec):
    text = """(float[N,3,h,w] x) => (float[N,4,a,b] y) {
      y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w) }"""
    model = save(tmp_path / "net.onnx", text, w=(4, 3, 3, 3))
    plant(monkeypatch, lambda layer: layer.options.update(padding=[[0, 1], [0, 1]]))
    (problem,) = errors_of(convspec.import_onnx, model, spec, input="3xH=8xW=8")
    assert problem.code == "verify-failed" and problem.message.startswith("at H=")
    convspec.import_onnx(model, spec, input="3x8x8")


@pytest.mark.parametrize(
    ("given", "written"),
    [(None, "[3, H=224, W=224]"), ("3x8x9", "[3, 8, 9]"), ({"x": [3, 8, "T=9"]}, "[3, 8, T=9]")],
)
def test_the_input_chooses_the_open_sizes(given, written, model, spec):
    result = convspec.import_onnx(model, spec, input=given)
    assert spec.read_text().startswith(f"input: {{shape: {written}, image: unknown}}\n")
    assert bool(result.verification.sizes) == ("=" in written)
    assert any("`--input`" in note for note in result.notes) == (given is None)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ("4x8x8", "bad-input-size"),
        ("3x8", "bad-input-size"),
        ("3xwide", "bad-value"),
        ({"image": "3x8x8"}, "unknown-name"),
        ("3x2x2", "bad-model"),
        ("3x2000000x2000000", "out-of-memory"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(given, code, model, spec):
    assert errors_of(convspec.import_onnx, model, spec, input=given)[0].code == code


def test_a_damaged_or_foreign_file_is_a_bad_model(model, spec, tmp_path):
    whole, broken = model.read_bytes(), tmp_path / "broken.onnx"
    cuts = [whole[:length] for length in range(0, len(whole) - 4, 37)]
    cuts.append(whole.replace(b"Relu", b"R\xfflu"))
    for content in (*cuts, b"input: [3, 8, 8]\n", b"PK\x03\x04" + bytes(60), b"\x89PNG\r\n"):
        broken.write_bytes(content)
        assert errors_of(convspec.import_onnx, broken, spec)[0].code == "bad-model"
    for path in (tmp_path / "absent.onnx", tmp_path):
        assert errors_of(convspec.import_onnx, path, spec)[0].code == "bad-model"


def test_external_data_is_read_and_never_replaced(model, spec, tmp_path):
    options = {"location": "net.safetensors", "size_threshold": 0}
    onnx.save(onnx.load(model), model, save_as_external_data=True, **options)
    (problem,) = errors_of(convspec.import_onnx, model, spec, input="3x8x8", force=True)
    assert "is an input of this command" in problem.message
    convspec.import_onnx(model, tmp_path / "other.yaml", input="3x8x8")
    assert_same(model, tmp_path / "other.yaml", (3, 8, 8))
    (tmp_path / "net.safetensors").unlink()
    assert errors_of(convspec.import_onnx, model, spec)[0].code == "bad-model"


@pytest.mark.parametrize("existing", ["net.yaml", "net.safetensors", "net.txt"])
def test_no_file_is_replaced_without_force(existing, model, spec, tmp_path):
    proto = onnx.load(model)
    helper.set_model_props(proto, {"convspec.labels": '["a", "b", "c", "d"]'})
    onnx.save(proto, model)
    (tmp_path / existing).write_text("mine")
    (problem,) = errors_of(convspec.import_onnx, model, spec, input="3x8x8")
    assert f"{existing} already exists" in problem.message
    assert {each.name for each in tmp_path.iterdir()} == {"net.onnx", existing}
    assert (tmp_path / existing).read_text() == "mine"
    convspec.import_onnx(model, spec, input="3x8x8", force=True)
    assert (tmp_path / "net.txt").read_text() == "a\nb\nc\nd\n"


def test_the_model_is_never_written_over(model, tmp_path):
    before = model.read_bytes()
    for output in (model, tmp_path / "net.safetensors", tmp_path / "absent" / "net.yaml"):
        assert errors_of(convspec.import_onnx, model, output, force=True)[0].code == "cannot-write"
    assert model.read_bytes() == before


def test_no_spec_is_left_if_its_weights_cannot_be_written(model, spec, tmp_path):
    (tmp_path / "net.safetensors").symlink_to(tmp_path / "absent" / "weights")
    assert errors_of(convspec.import_onnx, model, spec, input="3x8x8")[0].code == "cannot-write"
    assert {each.name for each in tmp_path.iterdir()} == {"net.onnx", "net.safetensors"}


@pytest.mark.parametrize("name", ["a: {b}, #c\n$d", "input", "null", "007", "слой", "x" * 999])
def test_any_node_name_gives_a_sound_spec(name, tmp_path):
    text = "(float[N,4] x) => (float[N,4] y) { a = MatMul(x, w)  b = Abs(a)  y = Add(a, b) }"
    model = save(tmp_path / "net.onnx", text, names=[name, f"{name}!"], w=(4, 4))
    spec = convspec.import_onnx(model, tmp_path / "my net: #1.yaml").files[0]
    assert len(layer_lines(spec)) == 3
    assert_same(model, spec, (4,))


def test_a_long_chain_needs_no_recursion(tmp_path, spec):
    nodes = " ".join(f"t{index + 1} = Elu(t{index})" for index in range(1500))
    text = f"(float[N,2] t0) => (float[N,2] y) {{ {nodes}  y = Identity(t1500) }}"
    convspec.import_onnx(save(tmp_path / "net.onnx", text), spec)
    assert layer_lines(spec) == ["elu: {repeat: 1500}"]


def test_the_command(convspec_cli, tmp_path):
    save(tmp_path / "model.onnx", KERAS, **KERAS_WEIGHTS)
    status, out, err = convspec_cli("import", "model.onnx", "-o", "net.yaml", "--input", "3x6x8")
    assert status == 0
    assert out.startswith("ok: `output` is within") and "wrote net.safetensors" in out
    assert err.startswith("note: the model takes channels last")
    assert convspec_cli("verify", "net.yaml", "--onnx", "model.onnx").status == 0
    status, out, err = convspec_cli("import", "model.onnx", "-o", "net.yaml")
    assert (status, out) == (1, "") and "--force" in err
    assert convspec_cli("import", "model.onnx", "-o", "net.yaml", "--force").status == 0
    assert convspec_cli("import", "model.onnx").status == 2
