"""Speed against peers, as ratios from one run. Start with `python -m benchmarks --help`."""

import os

# OpenVINO and NNCF read these as they are imported, and then send no telemetry.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["NNCF_CI"] = "1"
