"""With an empty home folder, no command leaves anything but its outputs and the tuner's cache."""

import json
import os
import shutil
import subprocess
import sys

from convspec.cli import COMMANDS
from tests.support import EXAMPLES, ROOT

#: Each command, with the files that it writes.
SESSION = {
    "new mine --like lenet5": ["mine.yaml", "convspec.schema.json"],
    "check digits.yaml": [],
    "summary digits.yaml": [],
    "sizes digits.yaml": [],
    "calc --input 5x5 --kernel 3 -o calc.gif": ["calc.gif"],
    "explain verify-failed": [],
    "torch digits.yaml -o net.py": ["net.py"],
    "compile digits.yaml -o m.onnx": ["m.onnx"],
    "compile digits.yaml --target cpu -o tuned.onnx": ["tuned.onnx"],
    "compile digits.yaml --pipeline -o whole.onnx": ["whole.onnx"],
    "verify digits.yaml --data digit.png": [],
    "run m.onnx digit.png -o out.npz": ["out.npz"],
    "eval digits.yaml digit.png --against m.onnx": [],
    "bench digits.yaml --seconds 0": [],
    "import m.onnx -o back.yaml": ["back.yaml", "back.safetensors", "back.txt"],
    "draw digits.yaml -o net.svg": ["net.svg"],
    "report digits.yaml --image digit.png -o net.html": ["net.html"],
    "schema": [],
    "lsp": [],
}
#: Python's own network calls are stopped before they are made.
PROGRAM = """
import json, os, sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("reached for the network:", event, file=sys.stderr)
        os._exit(3)

sys.addaudithook(refuse_network)
from convspec import cli

for command in json.loads(sys.argv[1]):
    assert cli.execute(command.split()) == 0 or command == "lsp", command
"""


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_only_outputs_and_the_cache_are_left(tmp_path):
    assert {command.split()[0] for command in SESSION} == set(COMMANDS)
    home, temporary, work = (tmp_path / name for name in ("home", "tmp", "work"))
    for folder in (home, temporary, work):
        folder.mkdir()
    for path in EXAMPLES.glob("digit*"):
        shutil.copy(path, work)
    before = files_in(work)
    environment = {key: value for key, value in os.environ.items() if key.startswith("PYTHON")}
    environment["PYTHONPATH"] = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(ROOT)])
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(list(SESSION))],
        cwd=work,
        env=environment | {"HOME": str(home), "TMPDIR": str(temporary)},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert files_in(work) - before == {name for names in SESSION.values() for name in names}
    assert {os.path.dirname(name) for name in files_in(home)} == {".cache/convspec"}
    assert not list(temporary.iterdir())
