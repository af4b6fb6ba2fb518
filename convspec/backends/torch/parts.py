"""The tree of submodules, and the statements of a `forward` that call them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from convspec.backends.torch.calls import CallCode
from convspec.backends.torch.text import identifier, is_identifier, literal
from convspec.graph import Node, Scope
from convspec.support.unique_names import UniqueNames

#: What PyTorch's containers and exported graphs already have, besides names with a leading `_`.
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module append apply bfloat16 buffers call_super_init children clear compile
    cpu cuda double dump_patches eval extend extra_repr float forward get_buffer get_extra_state
    get_parameter get_submodule half insert ipu items keys load_state_dict modules mtia
    named_buffers named_children named_modules named_parameters parameters pop
    register_backward_hook register_buffer register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter
    register_state_dict_post_hook register_state_dict_pre_hook requires_grad_ saved_as
    set_extra_state set_submodule share_memory state_dict to to_empty train training type update
    values xpu zero_grad code graph meta""".split()  # noqa: SIM905
)
Container = Literal["nn.Module", "nn.Sequential", "nn.ModuleList", "nn.ModuleDict"]


@dataclass(eq=False, slots=True)
class Part:
    """A submodule: one `call`, or a `container` of other parts, which a block's class builds.

    `name` is the spec's, and `hint` stands in where that is missing or need not be kept.
    """

    name: str
    hint: str
    call: CallCode | None = None
    has_weights: bool = False
    frozen: bool = False
    shape: tuple[int, ...] | None = None
    container: Container | None = None
    children: "list[Part]" = field(default_factory=list)
    #: Whether the children are known by their positions.
    numbered: bool = False
    body: "Body | None" = None
    parent: "Part | None" = None
    attribute: str = ""
    #: The code that gets from the parent to this part.
    access: str = ""

    @property
    def is_named(self) -> bool:
        return bool(self.name) and not (self.name.isascii() and self.name.isdigit())

    def members(self) -> "Iterator[Part]":
        """The parts that this one's constructor builds: not those inside other blocks."""
        for child in self.children:
            yield child
            if not child.body:
                yield from child.members()

    def route_from(self, holder: "Part") -> "list[Part] | None":
        """The parts that lead from `holder` down to this one, if it is inside."""
        route: list[Part] = []
        part: Part | None = self
        while part and part is not holder:
            route.append(part)
            part = part.parent
        return route[::-1] if part else None

    def adopt(self, children: "list[Part]", chain: bool, is_class: bool) -> None:
        """Choose the container, and attributes that give each weight its name in the spec."""
        self.children, self.has_weights = children, any(each.has_weights for each in children)
        self.numbered = (chain or not is_class) and all(
            each.name == str(index) or not (each.has_weights or each.is_named)
            for index, each in enumerate(children)
        )
        if chain and (self.numbered or not is_class):
            self.container = "nn.Sequential"
        else:
            self.container = "nn.ModuleList" if self.numbered else "nn.ModuleDict"
        kept = {each for each in children if _keeps_name(each, self.container, is_class)}
        names = UniqueNames([*MODULE_ATTRIBUTES, *(each.name for each in kept)])
        for index, child in enumerate(children):
            child.parent = self
            if self.numbered or child in kept:
                child.attribute = str(index) if self.numbered else child.name
            else:
                wanted = identifier(child.name, "layer") if child.is_named else child.hint
                child.attribute = names.new(f"{wanted}_" if wanted in MODULE_ATTRIBUTES else wanted)
            if self.container != "nn.ModuleDict":
                child.access = f"[{index}]"
            elif is_class and is_identifier(child.attribute):
                child.access = f".{child.attribute}"
            else:
                child.access = f"[{literal(child.attribute)}]"
        if is_class and all(each.access.startswith(".") for each in children):
            self.container = "nn.Module"


def _keeps_name(part: Part, container: Container, is_class: bool) -> bool:
    if not part.name or part.name in MODULE_ATTRIBUTES or part.name.startswith("_"):
        return False
    return part.has_weights or part.is_named or (container == "nn.Sequential" and not is_class)


class Action(NamedTuple):
    """A template as in `Step`, with the part that `{layer}` stands for.

    `lent` are parts that a block is handed after its tensors, to use their weights.
    """

    template: str
    part: Part | None = None
    lent: tuple[Part, ...] = ()


class Statement(NamedTuple):
    """Actions, one inside the next, that take `reads` to `writes`."""

    scope: Scope
    actions: tuple[Action, ...]
    reads: tuple[Node, ...]
    writes: tuple[Node, ...]


class Body(NamedTuple):
    """What makes a part a class: one copy of a block, or the network."""

    scope: Scope
    statements: list[Statement]
    reads: tuple[Node, ...]
    writes: tuple[Node, ...]
    #: Parts from outside, whose weights it uses.
    borrows: tuple[Part, ...]
