"""What must come from the graph's structure, since a few sizes and inputs cannot show it."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import convspec
from tests.importer.support import assert_same, export, kinds_in, noise, randomised, save
from tests.support import errors_of


def assert_same_outputs(model, spec, **feeds):
    actual = convspec.load(spec).session()(feeds if len(feeds) > 1 else next(iter(feeds.values())))
    original = onnxruntime.InferenceSession(model)
    for port, expected in zip(original.get_outputs(), original.run(None, feeds), strict=True):
        assert actual[port.name].shape == expected.shape
        assert np.allclose(actual[port.name], expected, atol=1e-5)


def test_transposed_heads_do_not_make_a_model_channels_last(tmp_path, spec):
    heads = " ".join(
        f"c{n} = Conv(r, w{n})  t{n} = Transpose<perm = [0, 2, 3, 1]>(c{n})  "
        f"head{n} = Reshape(t{n}, s{n})"
        for n in (1, 4, 10)
    )
    text = f"""(float[1,3,8,8] x)
      => (float[1,64,1] head1, float[1,64,4] head4, float[1,64,10] head10)
      <int64[3] s1 = {{1, -1, 1}}, int64[3] s4 = {{1, -1, 4}}, int64[3] s10 = {{1, -1, 10}}> {{
      c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)  {heads} }}"""
    shapes = {f"w{n}": (n, 4, 1, 1) for n in (1, 4, 10)}
    model = save(tmp_path / "net.onnx", text, w=(4, 3, 3, 3), **shapes)
    assert not any("channels last" in note for note in convspec.import_onnx(model, spec).notes)
    assert convspec.load(spec).graph.inputs["input"].shape == (3, 8, 8)
    assert_same_outputs(model, spec, x=noise(1, 3, 8, 8).numpy())


def test_a_cache_that_is_joined_in_time_stays_channels_first(tmp_path, spec):
    text = """(float[1,2,4] chunk, float[1,2,2] cache) => (float[1,2,4] out, float[1,2,2] kept)
      <int64[1] from = {-2}, int64[1] to = {9223372036854775807}, int64[1] time = {2}> {
      all = Concat<axis = 2>(cache, chunk)  out = Conv(all, w)
      kept = Slice(all, from, to, time) }"""
    model = save(tmp_path / "net.onnx", text, w=(2, 2, 3))
    convspec.import_onnx(model, spec)
    assert spec.read_text().startswith("inputs: {chunk: [2, 4], cache: [2, 2]}\n")
    assert_same_outputs(model, spec, chunk=noise(1, 2, 4).numpy(), cache=noise(1, 2, 2).numpy())


def test_each_input_has_its_own_layout(tmp_path, spec):
    text = """(float[N,4,4,4] a, float[N,4,4,4] b) => (float[N,2,4,4] y) {
      t = Transpose<perm = [0, 3, 1, 2]>(a)  s = Add(t, b)  y = Conv(s, w) }"""
    model = save(tmp_path / "net.onnx", text, w=(2, 4, 1, 1))
    convspec.import_onnx(model, spec)
    assert kinds_in(spec) == ["add", "conv"]


SIZE = "s = Shape<start = 2>(x)"
#: Each does nothing at 224 or near it.
LIMITS = {
    "a slice to 512": "y = Slice(x, zeros, large, axes)",
    "a slice from -512": "m = Neg(large)  y = Slice(x, m, end, axes)",
    "a slice to a computed limit": f"{SIZE}  m = Min(s, large)  y = Slice(x, zeros, m, axes)",
    "a resize to at most 512": f"""{SIZE}  m = Min(s, large)  k = Shape<end = 2>(x)
      z = Concat<axis = 0>(k, m)  y = Resize(x, , , z)""",
    "a pad up to 64": f"""{SIZE}  d = Sub(small, s)  m = Max(d, zeros)
      p = Concat<axis = 0>(zeros, m)  y = Pad(x, p, , axes)""",
    "a pad chosen by a comparison": f"""{SIZE}  l = Less(s, small)  m = Where(l, axes, zeros)
      p = Concat<axis = 0>(zeros, m)  y = Pad(x, p, , axes)""",
}


@pytest.mark.parametrize("case", LIMITS)
def test_an_operator_that_acts_only_at_other_sizes_is_not_dropped(case, tmp_path, spec):
    text = f"""(float[N,1,h,w] x) => (float[N,1,a,b] y) <int64[2] zeros = {{0, 0}},
      int64[2] large = {{512, 512}}, int64[2] small = {{64, 64}}, int64[2] axes = {{2, 3}},
      int64[2] end = {{2147483647, 2147483647}}> {{ {LIMITS[case]} }}"""
    model = save(tmp_path / "net.onnx", text)
    (problem,) = errors_of(convspec.import_onnx, model, spec)
    assert problem.code == "unsupported-operator" and "--input" in problem.help
    shape = (1, 20, 30) if "pad" in case else (1, 520, 9)
    if "resize" not in case:
        convspec.import_onnx(model, spec, input=shape)
        assert_same(model, spec, shape)


def test_a_scale_near_one_is_kept(tmp_path, spec):
    text = """(float[N,1,2,n] x) => (float[N,1,2,m] y) <float[4] s = {1, 1, 1, 1.001953125}> {
      y = Resize<mode = "linear">(x, , s) }"""
    convspec.import_onnx(save(tmp_path / "net.onnx", text), spec)
    assert convspec.load(spec).session()(np.ones((1, 1, 2, 1024), np.float32)).shape[-1] == 1026


@pytest.mark.parametrize("nodes", ["d = Max(x, eps)", "r = Relu(x)  d = Add(r, eps)"])
def test_a_tiny_number_that_guards_a_division_is_kept(nodes, tmp_path, spec):
    text = f"(float[N,4] x) => (float[N,4] y) <float eps = {{1e-9}}> {{ {nodes}  y = Div(x, d) }}"
    convspec.import_onnx(save(tmp_path / "net.onnx", text), spec)
    assert not convspec.load(spec).session()(np.zeros((1, 4), np.float32)).any()


def test_axes_that_are_called_by_a_question_mark_are_unrelated(tmp_path, spec):
    model = save(tmp_path / "net.onnx", "(float[N,3,h,w] x) => (float[N,3,h,w] y) { y = Relu(x) }")
    proto = onnx.load(model)
    for port in (*proto.graph.input, *proto.graph.output):
        for axis in port.type.tensor_type.shape.dim[2:]:
            axis.dim_param = "?"
    onnx.save(proto, model)
    convspec.import_onnx(model, spec)
    assert_same(model, spec, (3, 4, 9))


def test_an_output_that_is_nearly_zero_imports(tmp_path, spec):
    text = """(float[1,3,16,16] x) => (float[1,1,16,16] y) <float[1] b = {-14}> {
      c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  y = Sigmoid(c) }"""
    convspec.import_onnx(save(tmp_path / "net.onnx", text, w=(1, 3, 3, 3)), spec)
    assert kinds_in(spec) == ["conv"]


@pytest.mark.parametrize("name", ["logits", "a: b", "fc"])
def test_the_only_output_keeps_its_name(name, tmp_path, spec):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU())
    model = export(module, (noise(1, 3, 8, 8),), tmp_path / "net.onnx", output_names=[name])
    convspec.import_onnx(model, spec)
    compiled = convspec.load(spec).compile(tmp_path / "again.onnx").files[0]
    assert [each.name for each in onnx.load(compiled).graph.output] == [name]


@pytest.mark.parametrize("folding", [True, False])
def test_a_folded_batch_norm_is_reported(folding, tmp_path, spec):
    x = noise(2, 3, 8, 8)
    module = randomised(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), x)
    model = export(module, (x,), tmp_path / "net.onnx", do_constant_folding=folding)
    notes = [note for note in convspec.import_onnx(model, spec).notes if "folded" in note]
    assert len(notes) == folding == ("batch_norm" not in kinds_in(spec))
    assert all("1 convolution" in note and "import_torch" in note for note in notes)


def test_a_file_that_is_no_model_gets_its_true_cause(tmp_path, spec):
    model = save(tmp_path / "net.onnx", "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
    proto = onnx.load(model)
    del proto.opset_import[:]
    onnx.save(proto, model)
    assert "states no opset" in errors_of(convspec.import_onnx, model, spec)[0].message
    model.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{0:064}\nsize 9\n")
    (problem,) = errors_of(convspec.import_onnx, model, spec)
    assert "is a Git LFS pointer" in problem.message and "git lfs pull" in problem.help
    torch.save({}, model)
    assert "is a PyTorch file" in errors_of(convspec.import_onnx, model, spec)[0].message
