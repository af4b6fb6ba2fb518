"""Runs job.json on OpenCV's DNN module, and writes results.json."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

job = json.loads(Path("job.json").read_text())
names = sys.argv[1:]
cv2.setNumThreads(1)
network, results = cv2.dnn.readNetFromONNX(job["model"]), []
for feeds in job["feeds"]:
    for name, each in feeds.items():
        array = np.fromfile(each["file"], each["type"]).reshape(each["dims"])
        # A bare array of three axes would be taken for a picture with channels.
        network.setInput(cv2.Mat(array, wrap_channels=False), name)
    results.append({})
    for index, output in enumerate(network.forward(names)):
        file = f"output{len(results)}.{index}"
        output.tofile(file)
        results[-1][names[index]] = {"file": file, "type": output.dtype.name, "dims": output.shape}
Path("results.json").write_text(json.dumps(results))
