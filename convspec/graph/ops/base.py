"""What every op has."""

from collections.abc import Sequence
from typing import Any, dataclass_transform

from convspec.graph.parameter import Parameter
from convspec.graph.rules import Dims, Rules


@dataclass_transform(frozen_default=True)
class BaseOp:
    """A frozen record of its annotated fields. An op keeps its input's shape unless it says so.

    Dataclasses would compile several methods for each op, a tenth of the time that `check` takes.
    """

    def __init__(self, *values: Any, **named: Any) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"ops are frozen: cannot set {name}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    def dims(self, inputs: Sequence[Dims], rules: Rules) -> Dims:
        """The output's sizes. Raises for a fault that no input size could mend."""
        return inputs[0]

    def macs(self, source: tuple[int, ...], result: tuple[int, ...]) -> int:
        """Multiply-accumulates for one sample, without the bias."""
        return 0

    @property
    def passes_through(self) -> bool:
        """Whether the op does nothing at inference."""
        return False

    @property
    def parameters(self) -> list[Parameter]:
        return [value for value in vars(self).values() if isinstance(value, Parameter)]
