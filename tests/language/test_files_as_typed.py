"""A file as people really save or type it gives the clean file's result, or names the cause."""

import codecs
import json

import pytest
import yaml

import convspec
from tests.support import errors_of

CLEAN = """\
input: [3, 32, 32]
layers:
  - conv: {name: a, channels: 32, kernel: 3, padding: same}
  - batch_norm: {eps: 0.00001}
  - relu
  - conv: {channels: 32, kernel: 3, padding: same}
  - add: a
"""


def edited(*pairs):
    text = CLEAN
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text.encode()


def meaning(path, data):
    path.write_bytes(data)
    nodes = convspec.load(path).graph.nodes
    return [
        (
            node.shape,
            [nodes.index(each) for each in node.inputs],
            [getattr(value, "shape", value) for value in vars(node.op).values()]
            if node.inputs
            else None,
        )
        for node in nodes
    ]


SAME = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big end first": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "CRLF": edited("\n", "\r\n"),
    "CR": edited("\n", "\r"),
    "no last newline": CLEAN.rstrip().encode(),
    "leading ---": b"---\n" + CLEAN.encode(),
    "closing marks": b"%YAML 1.1\n---\n" + CLEAN.encode() + b"...\n",
    "trailing ---": CLEAN.encode() + b"---\n",
    "other scripts": edited("name: a", "name: 畳み込み", "add: a", "add: 畳み込み  # свёртка 🙂"),
    "anchors": edited(
        "conv: {name: a, channels",
        "conv: &c {name: a, channels",
        "conv: {channels: 32, kernel: 3, padding: same}",
        "conv: {<<: *c, name: b}",
    ),
    "JSON": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")).encode(),
    "JSON with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
    "1e-5": edited("0.00001", "1e-5"),
    "quoted number": edited("channels: 32", 'channels: "32"'),
    "whole float": edited("channels: 32", "channels: 32.0"),
    "ReLU": edited("relu", "ReLU", "batch_norm", "BatchNorm2d"),
    "Conv2d": edited("conv:", "Conv2d:"),
    "SAME": edited("same", "SAME"),
    "capital keys": edited("input", "Input", "kernel", "Kernel"),
    "relu:": edited("- relu", "- relu:"),
    "relu: {}": edited("- relu", "- relu: {}"),
    **{
        f"named {name}": edited("name: a", f"name: {name}", "add: a", f"add: {name}")
        for name in ("on", "no", "type", "1e3")
    },
    "3x32x32": edited("[3, 32, 32]", "3x32x32"),
    "3x3": edited("kernel: 3", "kernel: 3x3"),
    "3 × 3": edited("kernel: 3", "kernel: 3 × 3"),
    "yes": edited("padding: same}", "padding: same, bias: yes}"),
    "a count with commas": CLEAN.encode() + b"expect: {params: 10,208}\n",
    "empty sections": b"vars:\nblocks:\n" + CLEAN.encode(),
    "list level with its key": edited("  - ", "- "),
}
BLOCK_STYLE = "input: [3, 32, 32]\nlayers:\n  - conv:\n      channels: 8\n      {}\n"
REFUSED = {
    "duplicate key": (edited("name: a,", "kernel: 5,"), 3, "duplicate key"),
    "duplicate in another case": (edited("name: a,", "Kernel: 5,"), 3, "duplicate key"),
    "tab": (edited("  - relu", "\t- relu"), 5, "tab"),
    "level options": (b"input: [3, 8, 8]\nlayers:\n  - conv:\n    channels: 8\n", 4, "level with"),
    "tuple": (
        edited("a, channels: 32, kernel: 3", "a, channels: 32, kernel: (3, 3)"),
        3,
        "square brackets",
    ),
    "tuple on its own line": (BLOCK_STYLE.format("kernel: (3, 3)").encode(), 5, "square brackets"),
    "flag": (BLOCK_STYLE.format("kernel: true").encode(), 5, "whole number"),
    "no space": (
        edited("a, channels: 32, kernel: 3", "a, channels: 32, kernel:3"),
        3,
        "space after the colon",
    ),
    "no space on its own line": (
        BLOCK_STYLE.format("kernel:3").encode(),
        5,
        "space after the colon",
    ),
    "no space after the kind": (edited("- relu", "- max_pool:2"), 5, "space after the colon"),
    "base 60": (BLOCK_STYLE.format("kernel: 3:3").encode(), 5, "colon"),
    "unquoted call": (edited("a, channels: 32", "a, channels: max($a, 8)"), 3, "quotes"),
    "unquoted index": (edited("a, channels: 32", "a, channels: $a[0]"), 3, "quotes"),
    "arithmetic": (edited("a, channels: 32", "a, channels: 64 * 4"), 3, "`$`"),
    "octal": (edited("a, channels: 32", "a, channels: 010"), 3, "leading zero"),
    "batch axis": (edited("[3, 32, 32]", "[1, 3, 32, 32]"), 1, "batch axis"),
    "open batch axis": (edited("[3, 32, 32]", "[None, 3, 32, 32]"), 1, "batch axis"),
    "five axes": (edited("[3, 32, 32]", "[8, 3, 16, 32, 32]"), 1, "batch axis"),
    "channels last": (edited("[3, 32, 32]", "[224, 224, 3]"), 1, "channels-last"),
    "second document": (CLEAN.encode() + b"---\n" + CLEAN.encode(), 8, "second YAML document"),
    "empty": (b"", 1, "empty"),
    "only comments": (b"# nothing\n", 1, "empty"),
    "legacy encoding": (CLEAN.encode() + "# café\n".encode("cp1252"), 8, "legacy encoding"),
    "unclosed": (edited("{eps: 0.00001}", "{eps: 0.00001"), 4, "close what opens here"),
    "Python tag": (edited("relu", "!!python/object/apply:os.getcwd []"), 5, "tag"),
    "control character": (edited("relu", "re\x01lu"), 5, "control character"),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(form, tmp_path):
    path = tmp_path / "réseau 网络.yaml"
    assert meaning(path, SAME[form]) == meaning(path, CLEAN.encode())


@pytest.mark.parametrize("form", REFUSED)
def test_names_the_cause_at_its_line(form, tmp_path):
    data, line, cause = REFUSED[form]
    (tmp_path / "s.yaml").write_bytes(data)
    try:
        first = convspec.load(tmp_path / "s.yaml", check=False).diagnostics[0]
    except convspec.SpecError as problem:
        first = problem.diagnostics[0]
    assert cause in f"{first.message} {first.help}"
    assert first.line == line


def test_a_path_is_not_read_as_a_number(tmp_path):
    stack = "sequence: [{affine: {shift: 1, repeat: 11}}]"
    (tmp_path / "s.yaml").write_text(
        f"input: [1]\nlayers:\n- relu\n- relu\n- {stack}\n- relu: {{from: 2.10}}\n"
    )
    assert convspec.load(tmp_path / "s.yaml").session()([0.0]) == 11


def test_a_folder_or_a_missing_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yaml"):
        assert errors_of(convspec.load, path)[0].code == "unreadable-file"
