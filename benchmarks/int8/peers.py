"""The other ways to a faster model, each from PyTorch's export."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import nncf
import onnxruntime
import openvino
from onnxruntime import quantization

from benchmarks.timing import THREADS

#: Without VNNI, weights of the full 8 bits saturate, so the quantiser is at its best with 7.
HAS_VNNI = "vnni" in Path("/proc/cpuinfo").read_text()


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._feeds = iter(samples)

    def get_next(self):
        return next(self._feeds, None)


def quantiser(subject):
    """onnxruntime's `quantize_static` at its best: by channel, with uint8 activations."""
    return subject.made(
        "quantiser.onnx",
        lambda path: quantization.quantize_static(
            subject.export(),
            path,
            _Reader(subject.samples),
            per_channel=True,
            reduce_range=not HAS_VNNI,
            activation_type=quantization.QuantType.QUInt8,
        ),
    )


def by_nncf(subject):
    def make(path):
        model = openvino.Core().read_model(subject.export())
        with redirect_stdout(sys.stderr):  # Its progress bar would land in the table.
            quantised = nncf.quantize(
                model, nncf.Dataset(subject.samples), subset_size=len(subject.samples)
            )
        openvino.save_model(quantised, path, compress_to_fp16=False)

    return subject.made("nncf.xml", make)


def on_onnxruntime(path, threads=THREADS):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)[0]


def on_openvino(path, example, threads=THREADS):
    """With its default precision, which is bfloat16 where the processor has that."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: [*x.shape] for name, x in example.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]
