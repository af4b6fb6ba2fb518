"""The CUDA provider, which never falls back to the CPU, and the causes of its failures."""

import io
import re
from contextlib import redirect_stdout
from typing import Any

import onnxruntime

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices

_CUDA = "CUDAExecutionProvider"
_INSTALL = (
    "run `pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install "
    '"onnxruntime-gpu[cuda,cudnn]"`; the two wheels share a folder, so only one may be installed'
)
_DRIVER = "check `nvidia-smi`: onnxruntime-gpu for CUDA 13 needs a driver of version 580 or later"
#: onnxruntime keeps arithmetic on shapes on the CPU by design. These are the ops that do real work.
_HEAVY = ("Conv", "Gemm", "MatMul", "Pool", "Normalization", "LRN", "Resize", "Softmax")
#: What onnxruntime says, and the code, message and help for it. cuDNN is loaded by the first
#: layer that needs it, so its absence shows only when the model runs.
_CAUSES = {
    r"driver version is insufficient|unsupported toolchain": (
        "provider-unavailable",
        "the NVIDIA driver is missing, or too old for this build of onnxruntime",
        _DRIVER,
    ),
    r"no CUDA-capable device|invalid device ordinal": (
        "provider-unavailable",
        "CUDA sees no GPU",
        "check `nvidia-smi` and `CUDA_VISIBLE_DEVICES`; a container must be given the GPU",
    ),
    r"no kernel image is available|CUDNN_STATUS_(NOT_SUPPORTED_)?ARCH_MISMATCH": (
        "provider-unavailable",
        "this build of onnxruntime has no code for this model of GPU",
        "use a build that has, or `--provider cpu`",
    ),
    r"cuDNN is (unavailable|not available)|libcudnn|cudnn\w*64_|CUDNN_STATUS_SUBLIBRARY": (
        "provider-unavailable",
        "cuDNN is not installed, or does not load",
        'run `pip install "onnxruntime-gpu[cuda,cudnn]"`',
    ),
    r"Failed to load \S*(libcu|libnv|\.dll)|cannot open shared object": (
        "provider-unavailable",
        "CUDA's libraries are not installed, or do not load",
        'run `pip install "onnxruntime-gpu[cuda,cudnn]"`',
    ),
    r"out of memory|Failed to allocate memory|ALLOC_FAILED": (
        "out-of-memory",
        "the GPU ran out of memory",
        "use a smaller batch or input, and see what else holds it with `nvidia-smi`",
    ),
}


def check_build() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        message = f"this build of onnxruntime ({onnxruntime.__version__}) has no CUDA provider"
        raise error("provider-unavailable", message, _INSTALL)


def open_session(source: str | bytes, options: Any, exact: bool) -> Any:
    """Left to itself, onnxruntime falls back to the CPU in each of the ways refused here."""
    check_build()
    # It prints what it could not load, which would spoil our own output.
    with redirect_stdout(io.StringIO()) as complaints:
        onnxruntime.preload_dlls()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = [(_CUDA, {"use_tf32": str(int(not exact))})]
    session = onnxruntime.InferenceSession(source, options, providers, enable_fallback=0)
    if _CUDA not in session.get_providers():
        message = "the CUDA provider did not start: there is no GPU, or no NVIDIA driver for it"
        raise known_cause(complaints.getvalue()) or error("provider-unavailable", message, _DRIVER)
    _refuse_work_on_the_cpu(session)
    return session


def known_cause(said: str) -> SpecError | None:
    """The cause is often buried in a page of C++ signatures, so only its clause is kept."""
    for pattern, (code, message, help) in _CAUSES.items():
        if found := re.search(rf"[^\];\n]{{0,120}}({pattern})[^;\n]{{0,200}}", said):
            return error(code, message, help, notes=[found[0].strip()])
    return None


def _refuse_work_on_the_cpu(session: Any) -> None:
    left_behind = [
        node.name
        for part in session.get_provider_graph_assignment_info()
        for node in part.get_nodes()
        if part.ep_name != _CUDA and any(heavy in node.op_type for heavy in _HEAVY)
    ]
    if left_behind:
        message = f"the CUDA provider would leave {choices(left_behind, 'and')} to the CPU"
        help = "CUDA covers a portable float model of the default `--opset` best"
        raise error("provider-unavailable", message, help)
