"""Installed outside the checkout, with no extras and no PyTorch, the main job runs."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import EXAMPLES, ROOT


def call(*command, folder=None, status=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_the_wheel_carries_its_data(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assets = {
        path.relative_to(ROOT).as_posix() for path in (ROOT / "convspec/pictures/assets").iterdir()
    }
    assert {"convspec/py.typed", "convspec/schemas/convspec.schema.json", *assets} <= names


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job(origin, wheel, programs, tmp_path):
    call(programs / "pip", "uninstall", "--yes", "convspec")
    call(programs / "pip", "install", wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    for path in EXAMPLES.glob("digit*"):
        shutil.copy(path, tmp_path)

    def convspec(line, status=0):
        return call(programs / "convspec", *line.split(), folder=tmp_path, status=status)

    convspec("new mine --like resnet18")
    assert "11,689,512" in convspec("check mine.yaml")
    for line in ("torch mine.yaml -o net.py", "report mine.yaml -o r.html", "explain gridding"):
        convspec(line)
    convspec("compile digits.yaml --target cpu -o digits.onnx")
    convspec("verify digits.yaml --onnx digits.onnx")
    convspec("compile digits.yaml -o portable.onnx")
    convspec("import portable.onnx -o back.yaml")
    assert "seven" in convspec("run digits.onnx digit.png --top 1")
    (tmp_path / "w.pt").touch()
    assert "pip install torch" in convspec("check digits.yaml --weights w.pt", status=1)
    assert "pip install huggingface_hub" in convspec(
        "check digits.yaml --weights hf://a/b", status=1
    )
