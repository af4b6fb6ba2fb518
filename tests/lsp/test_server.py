"""Which files the server looks at, what it publishes, and what it survives."""

import random
import subprocess
import sys

import psutil
import pytest

import convspec
from convspec.support import limits
from tests.lsp.editor import CURSOR, Editor
from tests.support import EXAMPLES, ROOT

CONV = "input: [3, 8, 8]\nlayers:\n  - conv: {channels: 4, kernel: 3}\n"
MISTAKES = sorted((ROOT / "tests/fixtures/diagnostics").glob("*.yaml"))


def test_diagnostics_are_those_of_the_command_line(editor):
    codes = set()
    for path in MISTAKES:
        expected = convspec.load(path, check=False).diagnostics
        file = editor.open(path.read_text("utf-8"), f"{path.stem}.convspec.yaml")
        shown = file.diagnostics()
        file.close()
        assert [each.code for each in shown] == [each.code for each in expected], path
        for ours, theirs in zip(shown, expected, strict=True):
            start = ours.range.start
            assert (start.line + 1, start.character + 1) == (theirs.line, theirs.column)
            assert ours.severity.name.lower() == theirs.severity
            assert ours.message.startswith(theirs.message)
            assert all(line in ours.message for line in (theirs.help or "").split("\n"))
            codes.add(ours.code)
    assert len(codes) > 30


def test_a_mismatch_points_at_both_branches_and_at_the_blocks_use(editor):
    file = editor.open((EXAMPLES / "unet.yaml").read_text("utf-8").replace("=256", "=200"))
    (shown,) = file.diagnostics()
    related = [(file.at(each.location.range), each.message) for each in shown.related_information]
    assert [word for word, _ in related] == ["skip", "previous", "up"]
    assert related[0][1].startswith("512×25×25")


def test_diagnostics_follow_edits_and_go_when_the_file_is_closed(editor):
    file = editor.open(CONV)
    assert file.diagnostics() == []
    (shown,) = file.change(CONV.replace("kernel", "kernal")).diagnostics()
    assert file.at(shown.range) == "kernal"
    assert [each.code for each in file.change("").diagnostics()] == ["bad-structure"]
    file.close()
    assert list(file.publications()[-1].diagnostics) == []


def test_a_burst_of_edits_is_not_checked_one_by_one(editor):
    text = (EXAMPLES / "densenet121.yaml").read_text("utf-8")
    file = editor.open(text)
    file.diagnostics()
    # The server is stopped meanwhile, so that it finds them all waiting, however slow this is.
    server = psutil.Process(editor.client._server.pid)
    server.suspend()
    for classes in range(1, 21):
        file.change(text.replace("classes: 1000", f"classes: {classes}"))
    server.resume()
    assert file.hints()[-1][1] == "20 · 20,500 params"
    assert [each.version for each in file.publications()] == [1, 21]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "on: push\njobs:\n  test:\n    steps: [{run: make}]\n",
        "name: action\ndescription: Greets\ninputs:\n  who: {required: true}\n",
        "service: api\nlayers:\n  common: {path: lib}\n",
        "input: data/train.csv\nlayers: [64, 128]\n",
        "input: [3, 224, 224]\nlayers: 50\noptimiser: adam\n",
        "arch: small\ndataset: digits\nlayers:\n  - {pad: 1, activate: relu}\n",
        "kind: Pod\n---\nkind: Service\ninput: !Ref layers\n",
        "broken: [input, \n\t{layers",
    ],
)
def test_other_yaml_is_left_alone(editor, text):
    file = editor.open(text)
    assert file.publications() == []
    assert (file.hints(), file.completions(), file.hover()) == ([], {}, None)


@pytest.mark.parametrize(
    "text",
    [
        "input: [3, 8, 8]\n",
        "convspec: 1\n",
        "# yaml-language-server: $schema=convspec.schema.json\n",
        "inpt: [3, 8, 8]\nlayers: [relu]\n",
        '{"input": [3, 8, 8], "layers": ["relu"], "epochs": 3}',
        "input: [3, 8, 8]\nlayers:\n  - conv: {channels: 4,\n",
        "input: [3, 8, 8]\nlayers:\n" + "\t- relu\n" * 9,
    ],
)
def test_a_spec_is_known_even_with_mistakes(editor, text):
    assert editor.open(text).diagnostics()


def test_columns_are_counted_as_the_client_counts_them(editor, tmp_path):
    text = (
        "\ufeffinput: {shape: [3, 8, 8], maen: 0}\r\n# a line separator \u2028# is no new line\r\n"
        "layers:\r\n  - conv: {name: é😀, channels: 4, kernel: 3, strid: 1}\r\n"
        f"  - sequence: [{{relu: {{name: 😀😀}}}}, {{add: é{CURSOR}😀}}]\r\n"
    )
    bytewise = Editor(tmp_path, "utf-8")
    try:
        for client in (editor, bytewise):
            file = client.open(text)
            assert [file.at(each.range) for each in file.diagnostics()] == ["maen", "strid"]
            assert file.at(file.definition().range) == "conv"
            assert "kernel: 3, stride: 1}\r\n" in file.fixes()["Change to `stride`"]
            file.change(text.replace("maen", "mean").replace("strid", "stride"))
            assert ("- sequence: [{relu: {name: 😀😀}}", "4×6×6") in file.hints()
    finally:
        bytewise.quit()


def test_the_server_ends_when_it_is_told_to():
    command = [sys.executable, "-m", "convspec", "lsp", "--stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        request = b'{"jsonrpc": "2.0", "id": 1, "method": "shutdown"}'
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(request), request))
        server.stdin.flush()
        assert server.stdout.readline().startswith(b"Content-Length")
        server.terminate()
        assert server.wait(timeout=300) != 0


def test_a_file_past_the_limit_is_refused(editor):
    file = editor.open(CONV)
    file.diagnostics()
    file.change(CONV + "#" * limits.FILE_BYTES)
    assert [each.code for each in file.diagnostics()] == ["limit-exceeded"]
    file.close()


def test_any_text_is_survived(editor):
    """A request that fails raises here, and a failed check would publish nothing."""
    rng = random.Random(0)
    texts = [(EXAMPLES / f"{name}.yaml").read_text("utf-8") for name in ("lenet5", "siamese")]
    texts.append((EXAMPLES / "wavenet.yaml").read_text("utf-8").replace("cycle: 10", "cycle: 1"))
    scraps = [*"{}[]:,-$.*&'\"#\n\t\r\0\x0c\x85😀\ud800 ", "", "&a ", "*a", "<<: ", "---\n", "? "]
    file = editor.open(texts[0])
    file.diagnostics()
    for _ in range(60):
        text = rng.choice(texts)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(scraps) + text[at + rng.choice([0, 1, 30]) :]
        file.change(text[:at] + CURSOR + text[at:])
        file.hover(), file.completions(), file.definition(), file.diagnostics()
        if "\ud800" not in text:
            file.hints(), file.fixes()


def test_without_the_extra_the_command_says_how_to_get_it():
    code = "import sys; sys.modules['pygls'] = None; from convspec.cli import main; exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "lsp"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "error[missing-extra]" in done.stderr and ".[lsp]" in done.stderr
