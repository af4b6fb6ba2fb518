"""Commands as a shell sees them."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import convspec
from convspec.cli import COMMANDS
from tests.support import EXAMPLES, ZOO, network

CONVSPEC = [sys.executable, "-m", "convspec"]


def test_summary_as_json(convspec_cli):
    summary = json.loads(
        convspec_cli("summary", EXAMPLES / "cifar10.yaml", "--json", "--batch", 2).out
    )
    assert (summary["params"], summary["macs"], summary["outputs"]) == (
        620_362,
        10_848_768,
        {"output": [10]},
    )
    assert summary["layers"][8] == {
        "name": "8",
        "kind": "max_pool",
        "shape": [128, 4, 4],
        "params": 0,
        "macs": 0,
        "receptive_field": [22, 22],
        "stride": [8, 8],
    }
    assert summary["layers"][9]["receptive_field"] is None
    assert (summary["weight_bytes"], summary["activation_bytes"]) == (
        4 * 620_362,
        2 * 2 * 4 * 32**3,
    )


def test_memory_counts_a_skip_while_it_is_held():
    summary = network([10], {"linear": 100}, "relu", {"linear": 10}, {"add": "input"}).summary(
        batch=3
    )
    assert summary.activation_bytes == 3 * 4 * (10 + 100 + 100)
    assert summary.training_bytes == 4 * (4 * 2110 + 3 * (230 + 210))


@pytest.mark.parametrize("name", ZOO)
def test_the_summary_fits_100_columns_and_adds_up(name):
    summary = convspec.load(EXAMPLES / f"{name}.yaml").summary()
    for depth in (None, 1, 99):
        assert max(map(len, summary.table(depth).splitlines())) <= 100
        assert sum(row.params for row in summary.rows(depth)) == summary.params


def test_markdown_keeps_names_as_text():
    table = network([4], {"relu": {"name": "a|<b>*"}}).summary().table(markdown=True)
    assert "| a\\|\\<b\\>\\* " in table


def test_sizes_with_overrides(convspec_cli):
    status, out, _ = convspec_cli(
        "sizes",
        EXAMPLES / "unet.yaml",
        "--input",
        "3xH=100xW=64",
        "--set",
        "width=2",
        "--up-to",
        50,
        "--json",
    )
    assert (status, [axis["valid"] for axis in json.loads(out)["axes"]]) == (0, [[16, 32, 48]] * 2)
    assert (
        convspec_cli(
            "check",
            EXAMPLES / "siamese.yaml",
            "--input",
            "left=1x99x99",
            "--input",
            "right=1x99x99",
        ).status
        == 0
    )


def test_bench_maps_time_to_layers(convspec_cli):
    convspec_cli("compile", EXAMPLES / "lenet5.yaml", "--random-weights", "-o", "m.onnx")
    for subject in (EXAMPLES / "lenet5.yaml", "m.onnx"):
        result = json.loads(
            convspec_cli(
                "bench", subject, "--batch", 2, "--threads", 1, "--seconds", 0, "--json"
            ).out
        )
        assert (
            {"c1", "c3", "c5", "f6"}
            <= {each["name"] for each in result["layers"]}
            <= {"c1", "s2", "c3", "s4", "c5", "5", "f6", "scores"}
        )
        assert (result["batch"], list(result["latency_ms"])) == (2, ["p50", "p90", "p99"])


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_wrong_usage(command, convspec_cli):
    assert convspec_cli(command, "--help").status == 0
    assert convspec_cli(command, "--no-such-option").status == 2


def test_new_starts_from_the_zoo_and_keeps_an_edited_file(convspec_cli):
    assert convspec_cli("new", "mine", "--like", "resnet18").status == 0
    net = convspec.load("mine.yaml")
    assert (net.name, net.summary().params) == ("mine", 11_689_512)
    assert (
        json.loads(Path(Path("mine.yaml").read_text().split("$schema=")[1].split()[0]).read_text())
        == convspec.schema()
    )
    assert "--force" in convspec_cli("new", "mine").err
    assert "did you mean `resnet18`?" in convspec_cli("new", "other", "--like", "resnet-18").err


def test_the_schema_judges_the_zoo():
    stored = convspec.schema()
    validator = jsonschema.Draft7Validator(stored)
    for name in ZOO:
        validator.validate(yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text("utf-8")))
    assert not validator.is_valid({"input": [3, 8, 8], "layers": [{"conv": {"kernal": 3}}]})


def test_an_ascii_terminal():
    done = subprocess.run(
        [*CONVSPEC, "summary", EXAMPLES / "lenet5.yaml"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.stdout.decode("ascii").startswith("lenet5: 1x32x32 -> 10")


def test_a_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*CONVSPEC, "summary", EXAMPLES / "lenet5.yaml"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_only_on_a_terminal_that_wants_it(no_color, coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [*CONVSPEC, "check", "absent.yaml"],
        stderr=theirs,
        env=os.environ | {"NO_COLOR": no_color, "TERM": "xterm"},
    )
    printed = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[" in printed) == coloured
