"""What every op must say about itself."""

from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Literal, Self, TypeAlias, dataclass_transform

from convspec.graph.parameter import Parameter
from convspec.graph.rules import Dims, Rules
from convspec.graph.space import POINTWISE, Along, Space

DType: TypeAlias = Literal["float32", "int64"]
#: What an op takes from its inputs: it has none; only the size of its one input; the values of
#: its one input; those, and the size of a second if there is one; or the values of all.
InputUse: TypeAlias = Literal["nothing", "size", "one", "one_and_size", "all"]
Family: TypeAlias = Literal[
    "input", "convolution", "upsampling", "pooling", "dense", "join", "activation",
    "normalization", "shaping",
]  # fmt: skip


class _Abstract(ABCMeta):
    """Every stage matches on ops, and `ABCMeta`'s own `isinstance` is several times slower."""

    __instancecheck__ = type.__instancecheck__


_as_dataclass = dataclass(frozen=True, eq=False, repr=False)
_BUILDING = Lock()


@dataclass_transform(frozen_default=True, eq_default=False)
class BaseOp(metaclass=_Abstract):
    """A trait that could be wrong by default has no default. A class attribute may state it.

    Every op is a frozen dataclass. `dataclass` compiles each method that it writes, which for all
    ops would add a twentieth to `check`. So it is applied when an op is first made, and the methods
    that are the same for all are inherited.
    """

    def __new__(cls, *_: object, **__: object) -> Self:
        with _BUILDING:
            if "__dataclass_fields__" not in vars(cls):
                _as_dataclass(cls)
        return super().__new__(cls)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({values})"

    @property
    @abstractmethod
    def reads(self) -> InputUse: ...

    @property
    @abstractmethod
    def dtype(self) -> DType:
        """The type of the result."""

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @property
    @abstractmethod
    def keeps_zero(self) -> bool:
        """Whether operands of zeros give zeros, whatever the weights."""

    @abstractmethod
    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        """The output's sizes. Raises for a fault that no input size could mend."""

    @abstractmethod
    def space(self, along: Along) -> Space:
        """How the op reads one spatial axis of one operand."""

    @property
    def per_value(self) -> bool:
        """Whether each value comes from the same channel and position alone."""
        return False

    @property
    def passes_through(self) -> bool:
        """Whether the op does nothing at inference."""
        return False

    @property
    def parameters(self) -> list[Parameter]:
        return [value for value in vars(self).values() if isinstance(value, Parameter)]

    @property
    def needs_fixed_channels(self) -> bool:
        """Whether the input's channels must stay as declared when the input's size changes."""
        return bool(self.parameters)

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        """Multiply-accumulates for one sample, without the bias. `source` is the first input."""
        return 0


class UnaryOp(BaseOp):
    """Reads one tensor, and gives floats."""

    reads = "one"
    dtype = "float32"


class PointwiseOp(UnaryOp):
    """Keeps the shape, and reads each position alone."""

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        return inputs[0]

    def space(self, along: Along) -> Space:
        return POINTWISE
