"""What a layer kind is, and what it may use to expand into ops."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field

from convspec.diagnostics import error
from convspec.diagnostics.wording import count
from convspec.graph import Node, Parameter, Scope, ops
from convspec.graph.builder import Builder
from convspec.graph.parameter import Role, Start
from convspec.graph.rules import need_spatial
from convspec.language import fields
from convspec.language.options import OptionsModel

_Value = TypeVar("_Value")
FUNCTIONS = tuple(name for name in ops.FUNCTIONS if name not in ("l2_norm", "clamp"))


def read_function(value: Any) -> str:
    foreign = {"swish": "silu", "linear": "identity", "none": "identity"}
    return fields.word(value, FUNCTIONS, foreign)


FUNCTION = fields.Reads(read_function, {"enum": [*FUNCTIONS]})
FollowingActivation = Annotated[
    str | None,
    fields.Reads(lambda value: None if value is None else read_function(value), FUNCTION.schema),
    Field(description="An activation to apply to the result."),
]
Bias = Annotated[fields.Flag, Field(description="Whether to add a learned bias.")]
Like = Annotated[
    str | None, fields.PATH, Field(description="Take the spatial size from that tensor.")
]
AxisNumber = Annotated[int, fields.INDEX, Field(description="Which axis; 0 is the channels.")]
#: A shape for the examples of layers that keep theirs.
KEPT = "[8, 4, 4]"
_SCHEMES = ("kaiming", "xavier", "normal")


def _read_init(value: Any) -> float | str | None:
    if isinstance(value, str) and value[:1].isalpha():
        foreign = {"he": "kaiming", "glorot": "xavier", "zeros": "0", "zero": "0", "ones": "1"}
        return fields.word(value, _SCHEMES, foreign)
    return None if value is None else float(fields.number(value))


Init = Annotated[
    Start | None,
    fields.Reads(_read_init, {"anyOf": [fields.NUMBER, {"enum": [*_SCHEMES]}]}),
    Field(description="The starting weight: a number, `kaiming`, `xavier` or `normal`."),
]


class Site(NamedTuple):
    """Where a layer is placed: its operands, and the means to add to the graph."""

    builder: Builder
    scope: Scope
    operands: tuple[Node, ...]
    find: Callable[[str], Node]

    @property
    def source(self) -> Node:
        return self.operands[0]

    @property
    def channels(self) -> int:
        return self.source.shape[0]

    @property
    def rank(self) -> int:
        """The number of spatial axes, of which there must be some."""
        need_spatial(self.source.dims)
        return len(self.source.dims) - 1

    def per_axis(self, values: tuple[_Value, ...], option: str) -> tuple[_Value, ...]:
        rank = self.rank
        if len(values) not in (1, rank):
            axes = count(rank, "spatial axis", "spatial axes")
            help = "give one value, or one for each spatial axis"
            if option in ("padding", "amount"):
                help += "; a `[before, after]` pair goes in a list of its own, as in `[[0, 1]]`"
            message = f"`{option}` has {len(values)} values, but the input has {axes}"
            raise error("wrong-rank", message, help, option=option)
        return values * (rank // len(values))

    def apply(self, op: ops.Op, like: str | None = None, then: str | None = None) -> Node:
        """Add an op on the operands, and the activation that follows it."""
        sized_by = (self.find(like),) if like else ()
        node = self.builder.add(self.scope, op, *self.operands, *sized_by)
        return self.builder.add(self.scope, ops.Activation(then), node) if then else node

    def parameter(self, suffix: str, shape: tuple[int, ...], role: Role) -> Parameter:
        return self.builder.parameter(self.scope, suffix, shape, role)

    def weight(self, shape: tuple[int, ...], role: Role, init: Start | None) -> Parameter:
        if init in ("kaiming", "xavier") and len(shape) < 2:
            message = f"`{init}` is for a weight with inputs and outputs, and this one is a vector"
            raise error("bad-value", message, "give a number, or `normal`", option="init")
        return self.builder.parameter(self.scope, "weight", shape, role, init)

    def bias(self, channels: int, wanted: bool) -> Parameter | None:
        return self.parameter("bias", (channels,), "bias") if wanted else None


class Layer(OptionsModel):
    """A layer kind: its options, and how it expands into ops. The docstring is its manual entry."""

    #: The option that `kind: VALUE` sets.
    main: ClassVar[str | None] = None
    #: For each kind that the class serves: an input, a layer, and the shape that comes out.
    examples: ClassVar[dict[str, tuple[str, str, str]]] = {}

    def expand(self, site: Site) -> Node:
        raise NotImplementedError


def need_per_channel(values: tuple[float, ...], channels: int, option: str) -> None:
    if len(values) not in (1, channels):
        message = f"`{option}` has {len(values)} values, but there are {count(channels, 'channel')}"
        raise error(
            "channel-mismatch", message, "give one value, or one for each channel", option=option
        )
