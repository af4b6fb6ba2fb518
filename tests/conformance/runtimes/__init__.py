"""Running a model on onnxruntime-web and on OpenCV's DNN module, each in a process of its own.

`make conformance` installs them in the virtual environment's `runtimes` folder.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent
INSTALLED = Path(sys.prefix, "runtimes")


def on_web(model, *feeds):
    """For each dict of arrays, the outputs by name, from the WebAssembly build under Node.js."""
    command = ["node", HERE / "web.cjs"]
    return _run(command, {"NODE_PATH": INSTALLED / "node_modules"}, model, feeds)


def on_opencv(version, model, *feeds):
    """The same, from major version 4 or 5."""
    outputs = onnx.load(model, load_external_data=False).graph.output
    command = [sys.executable, HERE / "opencv_dnn.py", *(each.name for each in outputs)]
    return _run(command, {"PYTHONPATH": INSTALLED / f"opencv{version}"}, model, feeds)


def _run(command, paths, model, feeds):
    """Tensors cross as raw files, each described by its `file`, `type` and `dims`."""
    assert all(path.is_dir() for path in paths.values()), "`make conformance` installs it"
    with tempfile.TemporaryDirectory() as folder:
        job = {
            "model": str(Path(model).absolute()),
            "feeds": [
                {name: _stored(array, folder) for name, array in each.items()} for each in feeds
            ],
        }
        Path(folder, "job.json").write_text(json.dumps(job))
        done = subprocess.run(
            command, cwd=folder, env=os.environ | paths, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-1500:])
        return [
            {
                name: np.fromfile(Path(folder, each["file"]), each["type"]).reshape(each["dims"])
                for name, each in outputs.items()
            }
            for outputs in json.loads(Path(folder, "results.json").read_text())
        ]


def _stored(array, folder):
    name = f"input{len(os.listdir(folder))}"
    array.tofile(Path(folder, name))
    return {"file": name, "type": array.dtype.name, "dims": array.shape}
