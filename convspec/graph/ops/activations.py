"""Every activation, each defined once for all the back ends."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from convspec.graph.ops.base import UnaryOp
from convspec.graph.rules import Dims, Rules, need_axis
from convspec.graph.space import GLOBAL, POINTWISE, Along, Space


class Function(NamedTuple):
    """`numpy` is handed the NumPy module, which checking a spec must not import, and `onnx` the
    emitter. Both then take the tensor and the op's arguments, or its axis if it `has_axis`.

    `module` and `function` are PyTorch's, which may have no module. `arguments` has their
    keywords with the defaults, and `fixed` any that always have one value.
    """

    keeps_zero: bool
    numpy: Callable[..., Any]
    onnx: str | Callable[..., Any]
    module: str
    function: str
    arguments: tuple[tuple[str, float], ...] = ()
    fixed: tuple[tuple[str, str], ...] = ()
    has_axis: bool = False


def _erf(np: Any, x: Any) -> Any:
    """NumPy has none. Slices bound the memory that Python's floats take."""
    parts = np.array_split(x.ravel(), x.size // 2**16 + 1)
    values = [np.fromiter(map(math.erf, part.tolist()), x.dtype, part.size) for part in parts]
    return np.concatenate(values).reshape(x.shape)


def _log_softmax(np: Any, x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _gelu_nodes(emit: Any, x: str) -> Any:
    gate = emit("Add", emit("Erf", emit("Div", x, math.sqrt(2))), 1.0)
    # With the half last, onnxruntime does not fuse it where another Mul follows, as in int8.
    return emit("Mul", emit("Mul", x, 0.5), gate)


def _gelu_tanh_nodes(emit: Any, x: str) -> Any:
    cubic = emit("Add", x, emit("Mul", emit("Pow", x, 3.0), 0.044715))
    gate = emit("Add", emit("Tanh", emit("Mul", cubic, math.sqrt(2 / math.pi))), 1.0)
    return emit("Mul", emit("Mul", x, 0.5), gate)


# Composite functions are spelt in ONNX as runtimes expect to find them, so that they fuse.
FUNCTIONS: dict[str, Function] = {
    "relu": Function(True, lambda np, x: np.clip(x, 0, np.inf), "Relu", "nn.ReLU", "F.relu"),
    "relu6": Function(
        True,
        lambda np, x: np.clip(x, 0, 6),
        lambda emit, x: emit("Clip", x, 0.0, 6.0),
        "nn.ReLU6",
        "F.relu6",
    ),
    "leaky_relu": Function(
        True,
        lambda np, x, slope: np.where(x >= 0, x, x * slope),
        lambda emit, x, slope: emit("LeakyRelu", x, alpha=slope),
        "nn.LeakyReLU",
        "F.leaky_relu",
        (("negative_slope", 0.01),),
    ),
    "elu": Function(
        True,
        lambda np, x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        lambda emit, x, alpha: emit("Elu", x, alpha=alpha),
        "nn.ELU",
        "F.elu",
        (("alpha", 1.0),),
    ),
    "selu": Function(
        True,
        lambda np, x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
        "Selu",
        "nn.SELU",
        "F.selu",
    ),
    "softplus": Function(
        False,
        lambda np, x: np.where(x > 20, x, np.logaddexp(x, 0)),
        "Softplus",
        "nn.Softplus",
        "F.softplus",
    ),
    "gelu": Function(
        True,
        lambda np, x: x * (1 + _erf(np, x / math.sqrt(2))) / 2,
        _gelu_nodes,
        "nn.GELU",
        "F.gelu",
    ),
    "gelu_tanh": Function(
        True,
        lambda np, x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2,
        _gelu_tanh_nodes,
        "nn.GELU",
        "F.gelu",
        fixed=(("approximate", "tanh"),),
    ),
    "silu": Function(
        True,
        lambda np, x: x / (1 + np.exp(-x)),
        lambda emit, x: emit("Mul", x, emit("Sigmoid", x)),
        "nn.SiLU",
        "F.silu",
    ),
    "mish": Function(
        True,
        lambda np, x: x * np.tanh(np.logaddexp(x, 0)),
        lambda emit, x: emit("Mul", x, emit("Tanh", emit("Softplus", x))),
        "nn.Mish",
        "F.mish",
    ),
    "hard_swish": Function(
        True,
        lambda np, x: x * np.clip(x + 3, 0, 6) / 6,
        lambda emit, x: emit("Mul", x, emit("HardSigmoid", x, alpha=1 / 6, beta=0.5)),
        "nn.Hardswish",
        "F.hardswish",
    ),
    "hard_sigmoid": Function(
        False,
        lambda np, x: np.clip(x + 3, 0, 6) / 6,
        lambda emit, x: emit("HardSigmoid", x, alpha=1 / 6, beta=0.5),
        "nn.Hardsigmoid",
        "F.hardsigmoid",
    ),
    "sigmoid": Function(
        False, lambda np, x: 1 / (1 + np.exp(-x)), "Sigmoid", "nn.Sigmoid", "torch.sigmoid"
    ),
    "tanh": Function(True, lambda np, x: np.tanh(x), "Tanh", "nn.Tanh", "torch.tanh"),
    "abs": Function(True, lambda np, x: np.abs(x), "Abs", "", "torch.abs"),
    "exp": Function(False, lambda np, x: np.exp(x), "Exp", "", "torch.exp"),
    "log": Function(False, lambda np, x: np.log(x), "Log", "", "torch.log"),
    "sqrt": Function(True, lambda np, x: np.sqrt(x), "Sqrt", "", "torch.sqrt"),
    "clamp": Function(
        False,
        lambda np, x, low, high: np.clip(x, low, high),
        lambda emit, x, *ends: emit("Clip", x, *(None if math.isinf(end) else end for end in ends)),
        "Clamp",
        "torch.clamp",
        (("min", -math.inf), ("max", math.inf)),
    ),
    "identity": Function(True, lambda np, x: x, "Identity", "nn.Identity", ""),
    "softmax": Function(
        False,
        lambda np, x, axis: np.exp(_log_softmax(np, x, axis)),
        lambda emit, x, axis: emit("Softmax", x, axis=axis),
        "nn.Softmax",
        "F.softmax",
        has_axis=True,
    ),
    "log_softmax": Function(
        False,
        _log_softmax,
        lambda emit, x, axis: emit("LogSoftmax", x, axis=axis),
        "nn.LogSoftmax",
        "F.log_softmax",
        has_axis=True,
    ),
    "l2_norm": Function(
        True,
        lambda np, x, axis: x / np.maximum(np.linalg.norm(x, axis=axis, keepdims=True), 1e-12),
        lambda emit, x, axis: emit(
            "Div", x, emit("Max", emit.reduce("ReduceL2", x, [axis]), 1e-12)
        ),
        "L2Normalize",
        "F.normalize",
        has_axis=True,
    ),
}


class Activation(UnaryOp):
    """One of `FUNCTIONS`. With no `arguments`, it gets that function's defaults."""

    function: str
    arguments: tuple[float, ...] = ()
    axis: int = 0

    family = "activation"

    def __post_init__(self) -> None:
        if (declared := self.definition.arguments) and not self.arguments:
            object.__setattr__(self, "arguments", tuple(default for _, default in declared))

    @property
    def definition(self) -> Function:
        return FUNCTIONS[self.function]

    @property
    def call_arguments(self) -> tuple[float, ...]:
        """What the definition takes after a tensor that has a batch axis."""
        return (self.axis + 1,) if self.definition.has_axis else self.arguments

    @property
    def keeps_zero(self) -> bool:
        if self.function == "clamp":
            return self.arguments[0] <= 0 <= self.arguments[1]
        return self.definition.keeps_zero

    @property
    def per_value(self) -> bool:
        return not self.definition.has_axis

    @property
    def passes_through(self) -> bool:
        return self.function == "identity"

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        need_axis(self.axis, inputs[0])
        return inputs[0]

    def space(self, along: Along) -> Space:
        return GLOBAL if along.axis + 1 == self.axis else POINTWISE
