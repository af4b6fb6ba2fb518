"""No command replaces a file of another kind, or leaves anything but its outputs."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support import EXAMPLES, ROOT

DIGITS, DIGIT = EXAMPLES / "digits.yaml", EXAMPLES / "digit.png"
WRITERS = {
    "out.html": ["report", DIGITS],
    "out.svg": ["draw", DIGITS],
    "out.gif": ["calc", "--input", "5x5", "--kernel", 3],
    "out.onnx": ["compile", DIGITS],
    "out.py": ["torch", DIGITS, "--force"],
    "schema.json": ["schema"],
    "out.json": ["run", DIGITS, DIGIT],
    "out.csv": ["run", DIGITS, DIGIT],
    "out.npz": ["run", DIGITS, DIGIT],
}


@pytest.fixture
def users_files(tmp_path):
    (tmp_path / "trained.safetensors").write_bytes((EXAMPLES / "digits.safetensors").read_bytes())
    (tmp_path / "checkpoint").write_bytes(b"PK\x03\x04 a checkpoint with no suffix")
    (tmp_path / "mine.yaml").write_text("input: [4]\nlayers: [relu]\n")
    (tmp_path / "mine.json").write_text('{"input": [4], "layers": ["relu"]}')
    (tmp_path / "labels.json").write_text('["cat", "dog"]')
    (tmp_path / "truth.csv").write_text("file,class\na.png,3\n")
    np.savez(tmp_path / "trained.npz", **{"fc.weight": np.ones((2, 2))})
    return {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("output", WRITERS)
def test_a_file_of_another_kind_is_kept(output, users_files, convspec_cli):
    Path(output).symlink_to("trained.safetensors")
    for path in [*users_files, output]:
        status, _, err = convspec_cli(*WRITERS[output], "-o", path)
        assert (status, "cannot-write" in err) == (1, True), path
    assert {path: path.read_bytes() for path in users_files} == users_files


@pytest.mark.parametrize("output", WRITERS)
def test_a_command_replaces_its_own_output_and_an_empty_file(output, convspec_cli):
    Path(output).touch()
    for _ in range(2):
        assert convspec_cli(*WRITERS[output], "-o", output).status == 0


@pytest.mark.parametrize("output", ["out.html", "out.svg", "out.onnx", "schema.json"])
def test_an_output_is_known_under_any_name(output, convspec_cli):
    for _ in range(2):
        assert convspec_cli(*WRITERS[output], "-o", "latest").status == 0


def test_force_replaces_only_the_same_kind(users_files, convspec_cli):
    convspec_cli("compile", DIGITS, "-o", "m.onnx")
    for name in ("trained.npz", "checkpoint"):
        assert "not a spec" in convspec_cli("import", "m.onnx", "-o", name, "--force").err
    Path("convspec.schema.json").symlink_to("mine.json")
    assert "cannot-write" in convspec_cli("new", "fresh").err
    assert {path: path.read_bytes() for path in users_files} == users_files


def writing(folder, **options):
    """A `run` that has begun its output, and has many files to go."""
    (folder / "in").mkdir()
    for index in range(1500):
        (folder / "in" / f"{index}.png").symlink_to(DIGIT)
    command = [sys.executable, "-m", "convspec", "run", DIGITS, "in", "-o", "out.csv"]
    process = subprocess.Popen(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": python_path()}, **options
    )
    while not list(folder.glob(".*.partial")):
        assert process.poll() is None
        time.sleep(0.002)
    return process


def python_path():
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_leaves_no_partial_file(number, tmp_path):
    process = writing(tmp_path, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert os.listdir(tmp_path) == ["in"]


def test_nohup_is_respected(tmp_path):
    process = writing(tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 0


@pytest.mark.parametrize(("setting", "found"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_unless_the_user_chose(setting, found):
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    if setting:
        environment["ORT_DISABLE_TELEMETRY"] = setting
    code = "import os, convspec; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert printed.decode().strip() == found
