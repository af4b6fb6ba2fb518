"""Everything reaches into included files."""

import pytest

PARTS = """\
# Parts.
vars: {width: 4}
input: [3, 8, 8]
blocks:
  down:
    args: {step: 2}
    layers:
      - conv: {name: inner, channels: $width, kernel: 3, stride: $step}
layers:
  - down: {name: first}
  - relu: {name: last}
"""
MAIN = "include: {parts: parts.yaml}\ninput: [3, 9, 9]\nlayers:\n  - parts: {name: body}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "parts.yaml").write_text(PARTS)
    return tmp_path


@pytest.mark.parametrize(
    ("text", "line", "word"),
    [
        (MAIN.replace("parts.yaml", "pa‸rts.yaml"), 1, ""),
        (MAIN + "  - par‸ts", 1, ""),
        (MAIN + "  - parts: {wid‸th: 2}", 1, "width"),
        (MAIN + "  - parts: {until: fi‸rst}", 9, "down"),
        (MAIN + "  - parts.do‸wn", 4, "down"),
        (MAIN + "  - parts.down: {st‸ep: 1}", 5, "step"),
        (MAIN + "  - add: body.first.in‸ner", 7, "conv"),
    ],
)
def test_definitions(editor, folder, text, line, word):
    found = editor.open(text, folder / "main.yaml").definition()
    assert found.uri == (folder / "parts.yaml").as_uri()
    start, end = found.range.start, found.range.end
    assert (start.line, PARTS.split("\n")[line][start.character : end.character]) == (line, word)


def test_a_definition_in_the_zoo(editor):
    found = editor.open("include: {r: zoo:lenet5}\ninput: [1, 32, 32]\nlayers: [‸r]").definition()
    assert found.uri.endswith("/examples/lenet5.yaml")


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("- parts.‸", "parts parts.down relu"),
        ("- parts: {‸", "width until name"),
        ("- parts: {until: ‸", "first last"),
        ("- add: body.‸", "first last"),
    ],
)
def test_completions(editor, folder, typed, labels):
    offered = editor.open(f"{MAIN}  {typed}", folder / "main.yaml").completions()
    assert set(labels.split()) <= set(offered) and "body" not in offered


def test_only_this_files_layers_have_hints(editor, folder):
    hints = editor.open(MAIN, folder / "main.yaml").hints()
    assert hints == [("- parts: {name: body}", "4×4×4 · 112 params")]


@pytest.mark.parametrize(
    ("right", "wrong", "shown_at", "line"),
    [
        ("kernel: 3", "kernel: 30", "parts", 7),
        ("relu", "rleu", "parts.yaml", 10),
        ("{name: last}", "{name: last", "parts.yaml", 10),
    ],
)
def test_a_mistake_in_there_is_shown_here_once_it_is_saved(
    editor, folder, right, wrong, shown_at, line
):
    main = editor.open(MAIN, folder / "main.yaml")
    assert main.diagnostics() == []
    parts = editor.open(PARTS, folder / "parts.yaml")
    parts.change(PARTS.replace(right, wrong)).save()
    (shown,) = main.diagnostics()
    assert main.at(shown.range) == shown_at
    assert f"(parts.yaml, line {line + 1})" in shown.message
    there = shown.related_information[0].location
    assert (there.uri, there.range.start.line) == (parts.uri, line)
    assert all("parts" in fixed for fixed in main.fixes().values())


def test_a_file_of_blocks_is_checked_without_being_asked_for_a_network(editor):
    file = editor.open("blocks:\n  down:\n    layers:\n      - max_pool: 2\n")
    assert file.diagnostics() == []
    (shown,) = file.change(file.text + "      - rleu\n").diagnostics()
    assert shown.code == "unknown-kind"
