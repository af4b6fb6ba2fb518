"""int8 against onnxruntime's quantiser, NNCF on OpenVINO, and OpenVINO's default."""
