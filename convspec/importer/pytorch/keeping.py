"""Keeping what PyTorch's exporter would lose or refuse: dropout, and adaptive pooling."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnx import helper
from torch.overrides import TorchFunctionMode

from convspec.importer.operators.rearranging import DROPOUT_MODE

_DOMAIN = "convspec"
_DROPOUTS = {
    F.dropout: "element",
    F.dropout1d: "channel",
    F.dropout2d: "channel",
    F.dropout3d: "channel",
}
#: The number of spatial axes of each adaptive pool, and whether it takes the largest value.
_POOLS = {
    getattr(F, f"adaptive_{how}_pool{rank}d"): (rank, how == "max")
    for how in ("avg", "max")
    for rank in (1, 2, 3)
}
#: Stochastic depth is in no release of PyTorch. These are the usual classes, and their rates.
_STOCHASTIC_DEPTH = {"DropPath": "drop_prob", "StochasticDepth": "p"}


@contextmanager
def keeping(module: torch.nn.Module) -> Iterator[None]:
    """While the module is exported. `restore_dropout` must follow."""
    with ExitStack() as stack:
        for each in module.modules():
            if type(each).__name__ in _STOCHASTIC_DEPTH:
                stack.enter_context(each.register_forward_hook(_mark_stochastic_depth))
        stack.enter_context(module.register_forward_hook(_silence_the_exporter))
        stack.enter_context(_Replacements())
        yield


def restore_dropout(proto: onnx.ModelProto) -> None:
    """Turns each mark into a standard Dropout node, which does nothing when it is run."""
    for node in proto.graph.node:
        if node.domain == _DOMAIN:
            given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            ratio = f"{node.output[0]} (ratio)"
            stored = helper.make_tensor(ratio, onnx.TensorProto.FLOAT, [], [given["p"]])
            proto.graph.initializer.append(stored)
            node.CopyFrom(helper.make_node("Dropout", [*node.input, ratio], node.output, node.name))
            node.metadata_props.add(key=DROPOUT_MODE, value=given["mode"])


class _Mark(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, p: float, mode: str) -> torch.Tensor:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, p: float, mode: str) -> Any:
        return graph.op(f"{_DOMAIN}::Dropout", x, p_f=p, mode_s=mode).setType(x.type())


class _Replacements(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUTS:
            return _marked(args[0], args[1] if args[1:] else kwargs["p"], _DROPOUTS[function])
        if function in _POOLS and not kwargs.get("return_indices"):
            size = args[1] if args[1:] else kwargs["output_size"]
            return _adaptive_pool(args[0], size, *_POOLS[function])
        if function is F.interpolate and kwargs.get("mode") == "area" and kwargs.get("size"):
            return _adaptive_pool(args[0], kwargs["size"], args[0].dim() - 2, largest=False)
        return function(*args, **kwargs)


def _silence_the_exporter(*_: Any) -> None:
    """It turns its log on whatever it is asked, and prints its whole graph when it fails."""
    torch._C._jit_set_onnx_log_enabled(False)


def _marked(x: torch.Tensor, p: float, mode: str) -> Any:
    return _Mark.apply(x, float(p), mode) if p else x


def _mark_stochastic_depth(module: torch.nn.Module, _: Any, output: torch.Tensor) -> Any:
    return _marked(output, getattr(module, _STOCHASTIC_DEPTH[type(module).__name__], 0), "sample")


def _adaptive_pool(x: torch.Tensor, size: Any, rank: int, largest: bool) -> torch.Tensor:
    """In operators that export at any size. A size of None leaves its axis alone."""
    sizes = size if isinstance(size, Sequence) else [size] * rank
    pooled = {axis: n for axis, n in enumerate(sizes, x.dim() - rank) if n is not None}
    if all(isinstance(length, int) and length == 1 for length in pooled.values()):
        return x.amax([*pooled], keepdim=True) if largest else x.mean([*pooled], keepdim=True)
    for axis, length in pooled.items():
        whole, index = x.shape[axis], torch.arange(length)[:, None]
        starts, ends = index * whole // length, ((index + 1) * whole + length - 1) // length
        cells = starts + torch.arange(whole // length + 2)
        windows = x[(slice(None),) * axis + (torch.minimum(cells, ends - 1),)]
        if largest:
            x = windows.amax(axis + 1)
        else:
            shares = (cells < ends).float() / (ends - starts).float()
            x = (windows * shares[(..., *[None] * (x.dim() - axis - 1))]).sum(axis + 1)
    return x
