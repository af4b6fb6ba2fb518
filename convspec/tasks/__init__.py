"""What an output means. Each task decodes, writes and scores its answers, and has an ONNX tail."""
