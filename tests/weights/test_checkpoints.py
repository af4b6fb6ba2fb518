"""Training checkpoints: which tensors are taken, under what names, and what is refused."""

import json
import re
import shlex
import sys
from collections import defaultdict, deque
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save, save_file
from torch import nn
from torch.nn.utils import parametrizations, prune

import convspec
from convspec import Checkpoint
from tests.support import errors_of, network, relative_error

SPEC = """\
input: [2, 16]
layers:
  - conv: {name: conv, channels: 4, kernel: 3, bias: false}
  - batch_norm: {name: bn}
"""
NET = network(
    [2, 16],
    {"conv": {"name": "conv", "channels": 4, "kernel": 3, "bias": False}},
    {"batch_norm": {"name": "bn"}},
)
X = torch.randn(3, 2, 16, generator=torch.Generator().manual_seed(0))


def trained(seed):
    torch.manual_seed(seed)
    module = nn.Sequential()
    module.add_module("conv", nn.Conv1d(2, 4, 3, bias=False))
    module.add_module("bn", nn.BatchNorm1d(4, momentum=1))
    module(X)
    return module.eval()


MODULE = trained(1)
STATE, OTHER = MODULE.state_dict(), trained(2).state_dict()


def under(prefix, state=STATE):
    return {prefix + name: value for name, value in state.items()}


def gives(module, weights, net=NET):
    actual = net.session(weights, backend="numpy")(X.numpy())
    return relative_error(actual, module(X).detach()) < 1e-5


def complaint(weights, net=NET):
    return "\n".join(map(str, errors_of(net.check, weights=weights)))


@pytest.fixture
def saved(tmp_path):
    def write(contents, name="ck.pth", **options):
        torch.save(contents, tmp_path / name, **options)
        return tmp_path / name

    return write


ADAM = {"state": {0: {"exp_avg": torch.ones(4, 2, 3)}}, "param_groups": [{"params": [0]}]}
ONE_READING = {
    "params": {"params": STATE},
    "ema only": {"epoch": 3, "state_dict_ema": under("module.")},
    "weight": {"weight": STATE, "epoch": 1},
    "optimizer": {"optimizer": ADAM, "network": STATE, "loss": torch.tensor(0.1)},
    "deep": {"models": {"g": {"state": STATE}}},
    "list": [STATE, ADAM, 7],
    "gan": {"G": STATE, "D": {"conv.weight": torch.ones(1, 4, 3), "bn.weight": torch.ones(1)}},
    "equal copies": {"last": STATE, "best": {name: each.clone() for name, each in STATE.items()}},
    "flat with notes": {**STATE, "epoch": 3, "arch": "net"},
    "averaged": {"n_averaged": torch.tensor(3), **under("module.")},
    "by layer": {"conv": MODULE.conv.state_dict(), "bn": MODULE.bn.state_dict()},
    "python objects": {
        "state_dict": STATE,
        "run": (Path("/data"), datetime(2020, 1, 1), range(3), deque([1]), torch.__version__),
        "history": defaultdict(list, loss=[np.float16(1), np.bool_(True), np.ones(2)]),
    },
}


@pytest.mark.parametrize("case", ONE_READING)
def test_a_checkpoint_with_one_reading_loads(case, saved):
    assert gives(MODULE, saved(ONE_READING[case]))


def test_a_scalar_that_numpy_1_pickled(saved):
    path = saved({"model": STATE, "best": np.float64(0.9)}, _use_new_zipfile_serialization=False)
    assert b"numpy._core" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert gives(MODULE, path)


def test_a_checkpoint_that_holds_itself(saved):
    contents = {"model": STATE}
    contents["self"] = [contents] * 9
    assert gives(MODULE, saved(contents))


LEARNED = {name: value for name, value in OTHER.items() if "running" not in name}
NEEDS_FLAGS = {
    "ema": ({"state_dict": OTHER, "state_dict_ema": STATE}, "`state_dict` and `state_dict_ema`"),
    "ema of parameters": ({"ema": LEARNED, "model": STATE}, "`ema` and `model`"),
    "nested ema": ({**OTHER, "ema": {"module": STATE}}, "`.` and `ema.module`"),
    "ema in a list": ({"net": STATE, "ema": list(LEARNED.values())}, "`ema` lack the layers'"),
    "backbone": (under("backbone."), "the prefix `backbone.`"),
    "wrapped backbone": (under("module.a.b."), "the prefix `module.a.b.`"),
    "lightning": ({"state_dict": under("model.") | {"loss.weight": torch.ones(4)}}, "loss.weight"),
    "flat ema": (under("model.", OTHER) | under("model_ema."), "`model.` and `model_ema.`"),
    "mangled ema": (STATE | {f"ema_{n.replace('.', '_')}": x for n, x in OTHER.items()}, "'ema_*'"),
    "counters": (STATE | dict.fromkeys(["conv.ops", "bn.ops"], torch.ones(1)), "'*ops'"),
    "extra head": (STATE | {"aux.fc.weight": torch.ones(2)}, "`aux.fc.weight`"),
    "other name": ({k.replace("conv", "stem.0"): v for k, v in STATE.items()}, "`stem.0.weight`"),
}


@pytest.mark.parametrize("case", NEEDS_FLAGS)
def test_every_flag_that_an_error_offers_loads_the_file(case, saved, convspec_cli):
    contents, named = NEEDS_FLAGS[case]
    Path("ck.yaml").write_text(SPEC)
    status, _, said = convspec_cli("check", "ck.yaml", "--weights", saved(contents))
    offers = re.findall(r"`(--weights-.+?)`", said)
    assert status == 1
    assert named in said
    assert offers
    for flags in offers:
        command = ["compile", "ck.yaml", *shlex.split(flags), "--weights", "ck.pth", "-o", "m.onnx"]
        assert convspec_cli(*command).status == 0
        assert relative_error(convspec.open_model("m.onnx")(X.numpy()), MODULE(X).detach()) < 1e-5


def test_a_second_set_behind_a_copy_of_the_first():
    both = under("online.") | under("averaged.", OTHER)
    assert "`model` and `copies`" in complaint({"model": STATE, "copies": both})


@pytest.mark.parametrize("command", ["check", "compile", "verify", "run", "bench", "report"])
def test_every_command_takes_the_flags(command, convspec_cli):
    said = convspec_cli(command, "--help").out
    assert all(f"--weights-{flag}" in said for flag in ("key", "prefix", "ignore", "rename"))


def test_the_options_in_a_spec(saved, tmp_path):
    def theirs(state):
        renamed = {name.replace("bn.weight", "bn.gamma"): each for name, each in state.items()}
        return under("net.", renamed | {"aux.weight": torch.ones(1)})

    saved({"raw": theirs(OTHER), "ema": theirs(STATE)})
    (tmp_path / "ck.yaml").write_text(
        SPEC + "weights: {file: ck.pth, key: ema, prefix: net, ignore: aux.*, "
        r"rename: {'^(\w+)\.gamma$': '\1.weight'}}"
    )
    net = convspec.load(tmp_path / "ck.yaml")
    assert gives(MODULE, None, net)
    assert gives(MODULE, tmp_path / "ck.pth", net)
    assert gives(trained(2), Checkpoint(key="raw"), net)
    assert gives(MODULE, saved(STATE, "retrained.pth"), net)


@pytest.mark.parametrize("position", [0, 1])
def test_a_prefix_may_be_a_number(position):
    assert gives(MODULE, Checkpoint(under(f"{position}."), prefix=position))


def test_options_with_no_file_apply_to_any(tmp_path):
    (tmp_path / "ck.yaml").write_text(SPEC + "weights: {prefix: net.}")
    assert gives(MODULE, under("net."), convspec.load(tmp_path / "ck.yaml"))


def test_python_takes_the_options_as_a_spec_writes_them(saved):
    assert gives(MODULE, {"file": saved({"a": OTHER, "b": STATE}), "key": "b"})


def test_the_file_of_a_checkpoint_is_never_the_output(saved):
    path = saved({"a": STATE}, "weights")
    errors = errors_of(NET.compile, path, weights=Checkpoint(path, key="a"))
    assert "is an input" in errors[0].message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": "emma"}, "did you mean `ema`?"),
        ({"key": "conv"}, "--weights-prefix conv."),
        ({"prefix": "trunk"}, "starts with `trunk`"),
        ({"rename": {"running_.*": "x"}}, "turns both `bn.running_mean` and `bn.running_var`"),
        ({"ignore": ["fc.*", None]}, "`ignore`"),
        ({"rename": {"(": "x"}}, "has a mistake"),
        ({"rename": {"a": r"\1"}}, "has a mistake"),
        ({"rename": {"a.*": "b.*"}}, "takes no globs"),
        ({"rename": {f"(){'?' * 2}|{n}": "x" * 150 for n in range(9)}}, "length of a name"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    assert cause in complaint(Checkpoint({"ema": STATE}, **options))


def test_a_pattern_that_backtracks_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr("convspec.support.limits.RENAMING_SECONDS", 0.05)
    weights = Checkpoint({"a" * 90: torch.ones(1)}, rename={r"(a|aa)+\1\d": "b"})
    assert errors_of(NET.check, weights=weights)[0].code == "limit-exceeded"


def test_a_prefix_may_be_the_layer_to_load_into():
    conv = {"conv": {"name": "conv", "channels": 4, "kernel": 3, "bias": False}}
    body = {"sequence": {"name": "body", "layers": [conv, {"batch_norm": {"name": "bn"}}]}}
    assert "--weights-prefix body" in complaint(STATE, network([2, 16], body))
    assert gives(MODULE, Checkpoint(STATE, prefix="body"), network([2, 16], body))
    net = network([2, 16], body, {"conv": {"name": "head", "channels": 1, "kernel": 1}})
    assert "`head.weight`" in complaint(Checkpoint(STATE, prefix="body"), net)
    module = net.to_torch(Checkpoint(STATE, prefix="body"))
    assert torch.equal(module.body.conv.weight, MODULE.conv.weight)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("layer", [nn.Conv1d, nn.ConvTranspose1d])
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        lambda layer: nn.utils.weight_norm(layer, dim=None),
        parametrizations.weight_norm,
        lambda layer: parametrizations.weight_norm(layer, dim=2),
        nn.utils.spectral_norm,
        parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_a_weight_in_pieces_is_put_together(layer, wrap, saved):
    torch.manual_seed(0)
    module = nn.Sequential(wrap(layer(2, 2, 3)))
    module(X)
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.rand_like(parameter)
    kind = "conv" if layer is nn.Conv1d else "conv_transpose"
    net = network([2, 16], {kind: {"channels": 2, "kernel": 3}})
    assert gives(module.eval(), saved(module.state_dict()), net)


def test_a_fused_checkpoint_is_named():
    fused = nn.utils.fuse_conv_bn_eval(MODULE.conv, MODULE.bn).state_dict()
    assert "batch norm is already folded" in complaint(under("conv.", fused))


def test_a_norm_under_another_name_is_not_said_to_be_folded():
    conv = {"conv": {"name": "conv", "channels": 4, "kernel": 3}}
    state = {name.replace("bn.", "norm."): each for name, each in STATE.items()}
    state["conv.bias"] = torch.ones(4)
    said = complaint(state, network([2, 16], conv, {"batch_norm": {"name": "bn"}}))
    assert "folded" not in said and "if its `norm` is `bn`" in said


def test_the_dotted_names_of_published_densenets():
    conv = {"conv": {"name": "conv1", "channels": 4, "kernel": 3, "bias": False}}
    layer = {"sequence": {"name": "dense", "layers": [conv, {"batch_norm": {"name": "norm2"}}]}}
    old = under("dense.conv.1.", MODULE.conv.state_dict())
    old |= under("dense.norm.2.", MODULE.bn.state_dict())
    assert gives(MODULE, old, network([2, 16], layer))


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "float8_e4m3fn", "float8_e5m2"])
def test_a_quantised_tensor_is_refused_by_its_type(dtype, suffix, tmp_path):
    path = tmp_path / f"w{suffix}"
    state = STATE | {"conv.weight": STATE["conv.weight"].to(getattr(torch, dtype))}
    (torch.save if suffix == ".pth" else save_file)(state, path)
    assert re.search(f"is {dtype[:9]}.*quantised", complaint(path))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_programs_are_refused_as_such(saved, tmp_path):
    torch.jit.trace(MODULE, X).save(tmp_path / "traced.pt")
    assert "TorchScript" in complaint(tmp_path / "traced.pt")
    assert "could run code" in complaint(saved(MODULE))


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<html>", "a web page"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x08\x09\x12\x07pytorch", "convspec import"),
    ],
)
def test_a_file_that_is_something_else(start, cause, tmp_path):
    (tmp_path / "w.pth").write_bytes(start)
    assert cause in complaint(tmp_path / "w.pth")


def test_the_contents_decide_the_reader(tmp_path, monkeypatch):
    save_file(STATE, tmp_path / "w.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    NET.check(weights=tmp_path / "w.bin")


@pytest.mark.parametrize("on_hub", [False, True])
def test_shards(on_hub, hub_files, tmp_path):
    shard = {name: f"{name.split('.')[0]}.safetensors" for name in STATE}
    files = {
        file: save({name: STATE[name] for name in STATE if shard[name] == file})
        for file in shard.values()
    }
    index = "model.safetensors.index.json"
    for file, content in (files | {index: json.dumps({"weight_map": shard}).encode()}).items():
        hub_files["me/net", "main", file] = content
        (tmp_path / file).write_bytes(content)
    assert gives(MODULE, "hf://me/net" if on_hub else tmp_path / index)


def test_a_shard_lies_beside_its_index(tmp_path):
    (tmp_path / "w.index.json").write_text('{"weight_map": {"a": "../w.safetensors"}}')
    assert "not beside it" in complaint(tmp_path / "w.index.json")


@pytest.mark.parametrize("shape", [(2, 1), (1, 2, 1), (1, 1, 2)])
def test_a_constant_as_a_bare_parameter(shape):
    constant = {"constant": {"name": "gamma", "shape": [2, 1], "learn": True}}
    net = network([2, 16], constant, {"mul": "input"})
    gamma = torch.tensor([[2.0], [3.0]])
    assert gives(lambda x: gamma * x, {"gamma": gamma.reshape(shape)}, net)


def test_a_constant_that_the_spec_states_needs_no_file():
    net = network(
        [2, 16], {"constant": {"name": "c", "shape": [1, 1], "init": 3}}, {"mul": "input"}
    )
    assert gives(lambda x: 3 * x, None, net)
    assert gives(lambda x: 5 * x, {"c": torch.tensor(5.0)}, net)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("timm/resnet18.a1_in1k", "hf://timm/resnet18.a1_in1k"),
        ("https://huggingface.co/me/net/blob/v2/a/w.pth", "hf://me/net@v2/a/w.pth"),
        ("runs/best.pth", None),
    ],
)
def test_a_models_name_or_page_is_turned_into_its_address(typed, meant):
    (error,) = errors_of(NET.check, weights=typed)
    assert error.help == (meant and f"for a model on the Hugging Face Hub, write `{meant}`")


def test_the_layers_of_a_deeper_network_are_not_offered_for_ignoring():
    def stack(depth):
        return network([2], {"linear": {"name": "stack", "features": 2, "repeat": depth}})

    said = complaint(stack(3).to_torch().state_dict(), stack(2))
    assert "more layers in `stack`" in said
    assert "ignore" not in said
