"""Specs that include others."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import convspec
from convspec import Checkpoint
from convspec.support import limits
from tests.support import ZOO, errors_of, example, relative_error

BASE = """\
vars: {width: 2, wide: $width * 2, depth: 2}
input: [1, 8]
expect: {output: [3]}
blocks:
  unit:
    args: {kernel: 1}
    layers:
      - conv: {name: conv, channels: $wide, kernel: $kernel, expect: [4, 8]}
      - tanh
layers:
  - conv: {name: stem, channels: $width, kernel: 1, activation: tanh}
  - unit: {name: body, repeat: $depth}
  - flatten
  - linear: {name: fc, features: 3}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The specs are in `specs`, which is not the working folder."""
    monkeypatch.chdir(tmp_path)
    write("base.yaml", BASE)


def write(name, text):
    path = Path("specs", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def using(*layers, include="{base: base.yaml}", top="input: [1, 6]", **options):
    text = f"include: {include}\n{top}\nlayers:\n" + "".join(f"  - {each}\n" for each in layers)
    return convspec.load(write("main.yaml", text), **options)


def shapes(net):
    return {each.name: each.shape for each in net.graph.owners if each.role == "kernel"}


def test_args_are_vars_and_reach_the_other_vars_and_the_blocks():
    assert shapes(
        using("base: {name: b, width: $n, depth: 1}", top="input: [1, 6]\nvars: {n: 5}")
    ) == {
        "b.stem.weight": (5, 1, 1),
        "b.body.0.conv.weight": (10, 5, 1),
        "b.fc.weight": (3, 60),
    }


def test_a_block_sees_the_vars_of_its_own_file():
    net = using(
        "base: {name: b, width: 5, until: stem}",
        "Base.Unit: {name: u, kernel: 3}",
        top="input: [1, 6]\nvars: {wide: 9}\nblocks: {unit: {layers: [relu]}}",
    )
    assert shapes(net) == {"b.stem.weight": (5, 1, 1), "u.conv.weight": (4, 5, 3)}


@pytest.mark.parametrize(
    ("until", "last"),
    [
        ("stem", "b.stem"),
        ("body", "b.body.1.1"),
        ("body.0", "b.body.0.1"),
        ("body.1.conv", "b.body.1.conv"),
        ("2", "b.2"),
        ("fc", "b.fc"),
        ("\"'body.' + str($n)\"", "b.body.0.1"),
    ],
)
def test_until(until, last):
    top = "input: [1, 6]\nvars: {n: 0}"
    net = using(f"base: {{name: b, until: {until}}}", "relu", "sigmoid", top=top)
    assert [node.scope.path for node in net.graph.nodes[-3:]] == [last, "1", "2"]
    assert not net.diagnostics


def test_includes_nest_each_from_its_own_folder():
    write("parts/base.yaml", BASE.replace("width: 2", "width: 3"))
    write("parts/mid.yaml", "include: {b: base.yaml}\nlayers: [b: {name: in, until: body}, relu]")
    for until, count in [("1", 3), ("in.body.0", 2), ("in.body", 3)]:
        net = using(f"mid: {{name: m, until: {until}}}", "tanh", include="{mid: parts/mid.yaml}")
        assert len(shapes(net)) == count
        assert shapes(net)["m.in.stem.weight"] == (3, 1, 1)


def test_outputs_and_several_inputs():
    two = "inputs: {a: [1, 4], b: [1, 4]}\nlayers:\n  - sub: {name: gap, of: [a, b]}\n  - relu\n"
    write("one.yaml", two + "outputs: {difference: gap}")
    layers = [
        "affine: {name: x, scale: 3}",
        "one: {name: o, from: [input, x], allow: unused-layer}",
    ]
    net = using(*layers, "add: o.difference", include="{one: one.yaml}")
    assert net.session()(np.ones((1, 6))).tolist() == [[-4] * 6]


def test_only_the_outermost_spec_normalises():
    write("own.yaml", "input: {shape: [1, 6], mean: 5}\nlayers: [identity]")
    raw = using("own", include="{own: own.yaml}")
    assert [each.code for each in raw.diagnostics] == ["unnormalised-input"]
    stated = using("own", include="{own: own.yaml}", top="input: {shape: [1, 6], mean: 5}")
    assert not stated.diagnostics
    assert [net.session()(np.ones((1, 6))).max() for net in (raw, stated)] == [1, -4]


def test_a_file_of_blocks():
    write("lib.yaml", "blocks: {twice: {layers: [affine: {scale: 2}]}}")
    assert using("lib.twice", include="{lib: lib.yaml}").session()(np.ones((1, 6))).max() == 2
    (error,) = errors_of(using, "lib", include="{lib: lib.yaml}")
    assert error.help == "use one of its blocks: `lib.twice`"


def test_values_against_pytorch_on_every_back_end():
    torch.manual_seed(0)
    stem, first, own = nn.Conv1d(1, 2, 1), nn.Conv1d(2, 4, 1), nn.Conv1d(6, 4, 3)
    layers = {"b.stem": stem, "b.body.0.conv": first, "u.conv": own}
    weights = {f"{p}.{k}": v for p, each in layers.items() for k, v in each.state_dict().items()}
    net = using(
        "base: {name: b, until: body.0}", "concat: b.stem", "base.unit: {name: u, kernel: 3}"
    )
    x = torch.randn(2, 1, 6)
    skip = stem(x).tanh()
    expected = own(torch.cat([first(skip).tanh(), skip], 1)).tanh().detach()
    assert list(net.to_torch().state_dict()) == list(weights)
    assert relative_error(net.to_torch(weights)(x).detach(), expected) < 1e-5
    for backend in ("onnxruntime", "numpy"):
        assert relative_error(net.session(weights, backend=backend)(x.numpy()), expected) < 1e-5
    assert "b.stem" in net.summary().table()
    assert "u.conv" in net.draw()
    assert "b.stem" in net.report()


def test_its_checkpoint_loads_under_the_name_of_the_use():
    saved = convspec.load("specs/base.yaml").to_torch().state_dict()
    net = using("base: {name: b, until: body.0}", "conv: {name: head, channels: 1, kernel: 1}")
    module = net.to_torch(Checkpoint(saved, prefix="b"))
    assert torch.equal(module.state_dict()["b.stem.weight"], saved["stem.weight"])
    assert "--weights-prefix b" in errors_of(net.to_torch, saved)[0].help


def test_only_layers_past_the_end_are_spare():
    deeper = convspec.load("specs/base.yaml", vars={"width": 2, "depth": 3}).to_torch().state_dict()
    (error,) = errors_of(
        using("base: {name: b, until: body}").to_torch, Checkpoint(deeper, prefix="b")
    )
    assert error.notes == ("unexpected: `b.body.2.conv.weight` and `b.body.2.conv.bias`",)


@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_can_be_included_and_copied(name):
    graph = example(name).graph
    inputs = {
        key: {"shape": list(node.shape), "dtype": node.dtype} for key, node in graph.inputs.items()
    }
    spec = {"input": inputs["input"]} if "input" in inputs else {"inputs": inputs}
    spec |= {"include": {"net": f"zoo:{name}"}, "layers": [{"net": {"from": list(inputs)}}]}
    assert convspec.load(spec).graph.params == graph.params
    assert convspec.load(convspec.new("copy", like=name)).graph.params == graph.params


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        ("kernel: 1, act", "kernal: 1, act", "unknown-key", 11),
        ("$kernel", "$kernel + 9", "kernel-too-large", 8),
        ("- tanh", "- tahn", "unknown-kind", 9),
        ("  - flatten", "\t- flatten", "yaml-syntax", 13),
        ("- flatten", "-\xa0flatten", "yaml-syntax", 13),
        ("$width * 2", "$wdth * 2", "unknown-name", 1),
    ],
)
def test_an_error_points_into_the_included_file(old, new, code, line):
    write("base.yaml", BASE.replace(old, new))
    (error,) = errors_of(using, "base: {name: b}")
    assert (error.code, Path(error.file), error.line) == (code, Path("specs/base.yaml"), line)


def test_an_error_shows_the_way_in_and_offers_a_size():
    write("base.yaml", BASE.replace("$kernel", "7").replace("depth: 2", "depth: 1"))
    (error,) = errors_of(using, "base: {name: b}")
    assert f"in block `base`, used at {Path('specs/main.yaml')}:4:5" in str(error)
    assert error.help == "use an input of 1×7 (valid sizes: 7 or more)"


@pytest.mark.parametrize(
    ("layer", "include", "said"),
    [
        ("base: {until: bdy}", "{base: base.yaml}", "did you mean `body`?"),
        ("base: {wdth: 3}", "{base: base.yaml}", "did you mean `width`?"),
        ("base.unt", "{base: base.yaml}", "did you mean `base.unit`?"),
        ("base.unit: {until: conv}", "{base: base.yaml}", "has no key `until`"),
        ("base.unit", "{base: bse.yaml}", "did you mean `base.yaml`?"),
        ("base: {until: fc}", "{base: resnet18.yaml}", "write `zoo:resnet18`"),
        ("base", "{base: zoo:resnet19}", "the zoo has no network"),
        ("base", "{base: [base.yaml]}", "the name of a file"),
        ("base", "{base: main.yaml}", "main.yaml → main.yaml"),
        ("relu", "base.yaml", "must be a mapping"),
    ],
)
def test_a_mistake_is_one_error(layer, include, said):
    (error,) = errors_of(using, layer, include=include)
    assert said in str(error)
    assert error.file.endswith("main.yaml")


def test_a_longer_cycle():
    write("a.yaml", "include: {b: b.yaml}\nlayers: [b]")
    write("b.yaml", "include: {m: ./main.yaml}\nlayers: [m]")
    (error,) = errors_of(using, "a", include="{a: a.yaml}")
    assert "main.yaml → a.yaml → b.yaml → main.yaml" in error.message


@pytest.mark.parametrize(
    "name",
    [
        "../private.yaml",
        "../absent.yaml",
        "ABSOLUTE",
        "link.yaml",
        "up/private.yaml",
        "up/specs/../private.yaml",
        "notes.txt",
        "renamed.yaml",
        ".hidden/keys.yaml",
        "pipe.yaml",
        "loop.yaml",
        "zoo:../private",
        "below/reach.yaml",
    ],
)
def test_nothing_else_is_read(name):
    for each in ("../private.yaml", "notes.txt", ".hidden/keys.yaml"):
        write(each, "password: hunter2")
    write("below/reach.yaml", "include: {up: ../../private.yaml}\nlayers: [up]")
    links = {"link.yaml": "../private.yaml", "up": "..", "renamed.yaml": "notes.txt"}
    for link, target in (links | {"loop.yaml": "loop.yaml"}).items():
        Path("specs", link).symlink_to(target)
    os.mkfifo("specs/pipe.yaml")
    name = Path("private.yaml").absolute() if name == "ABSOLUTE" else name
    net = using("x", include=f"{{x: '{name}'}}", check=False)
    assert [each.code for each in net.diagnostics] in (["bad-include"], ["unknown-name"])
    assert "password" not in net.report()


def test_a_link_that_stays_inside_is_followed():
    Path("specs/alias.yaml").symlink_to("base.yaml")
    Path("shortcut").symlink_to("specs")
    using("base", include="{base: alias.yaml}")
    assert convspec.load("shortcut/main.yaml").ok


def test_includes_that_multiply_are_refused():
    for level in range(30):
        write(
            f"{level}.yaml",
            f"include: {{a: {level + 1}.yaml, b: {level + 1}.yaml}}\nlayers: [a, b]",
        )
    write("30.yaml", "layers: [relu]")
    assert "the number of includes" in errors_of(using, "a", include="{a: 0.yaml}")[0].message


@pytest.mark.parametrize(
    ("limit", "value"),
    [("FILE_BYTES", 600), ("YAML_VALUES", 130), ("LAYERS", 15), ("EXPRESSION_STEPS", 100)],
)
def test_the_limits_count_the_whole(limit, value, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    using("a: {until: body}", include="{a: base.yaml}")
    both = ["a: {until: body}", "b: {until: body}"]
    errors = errors_of(using, *both, include="{a: base.yaml, b: base.yaml}")
    assert {each.code for each in errors} == {"limit-exceeded"}
