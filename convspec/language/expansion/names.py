"""What a name means at one point in a list of layers."""

from typing import Any, NamedTuple

from convspec.diagnostics import Call, SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.graph import Node, Scope
from convspec.language.expressions import UNKNOWN, TensorInfo, UnknownError


class Binding(NamedTuple):
    """A named tensor. It is None after a mistake, and `inner` is None if its layers are unknown."""

    tensor: Node | None
    scope: Scope | None
    inner: "dict[str, Binding] | None"
    left_out: bool = False
    #: What a join does with a layer that is left out, if the spec says.
    otherwise: str | None = None


class Frame:
    """A list of layers that is being expanded."""

    def __init__(
        self,
        scope: Scope,
        source: Node | None,
        variables: dict[str, Any],
        outer: "Frame | None",
        depth: int,
    ) -> None:
        self.scope = scope
        self.source = source
        self.previous = source
        self.variables = variables
        self.outer = outer
        self.depth = depth
        self.names: dict[str, Binding] = {}
        #: False once a layer's name or number of copies is unknown.
        self.certain = True
        #: The list in which the layers take their places: this one, unless it is inline.
        self.home = self
        self.inlined_from: tuple[Call, ...] = ()
        self.allow: tuple[str, ...] = ()
        self._host: Frame | None = None

    @property
    def position(self) -> int:
        return len(self.scope.children)

    def splice_into(self, host: "Frame", calls: tuple[Call, ...], allow: tuple[str, ...]) -> None:
        self._host, self.home, self.scope = host, host.home, host.scope
        self.inlined_from, self.allow = calls + host.inlined_from, allow

    def append(self, scope: Scope) -> None:
        self.scope.children.append(scope)

    def bind(self, name: str, binding: Binding) -> None:
        self.names[name] = binding
        if self._host:
            self._host.bind(name, binding)

    def variables_here(self) -> dict[str, Any]:
        return {"input": _info(self.source), "previous": _info(self.previous)}

    def describe_inputs(self) -> None:
        """Make `$NAME.channels` work for a block's inputs. A var or an arg of that name wins."""
        for name, binding in self.names.items():
            self.variables.setdefault(name, _info(binding.tensor))

    def find(self, path: str) -> Binding:
        found, *others = self.find_all(path)
        if others or "*" in path.split("."):
            raise error(
                "unknown-name", f"{quoted(path)} names several layers, and one is needed here"
            )
        return found

    def find_all(self, path: str) -> list[Binding]:
        """The layers at a path, in which `*` stands for every copy."""
        if path in ("previous", "input"):
            return [Binding(self.previous if path == "previous" else self.source, None, {})]
        first, *rest = path.split(".")
        found, reached = [self._find_first(first)], first
        for part in rest:
            found = [inner for binding in found for inner in _inside(binding, part, reached)]
            reached += f".{part}"
        if not found:
            raise error("unknown-name", f"{quoted(path)} matches no layer")
        return found

    def _find_first(self, name: str) -> Binding:
        frames: list[Frame] = []
        frame: Frame | None = self
        while frame:
            if name in frame.names:
                return frame.names[name]
            frames.append(frame)
            frame = frame.outer
        if not all(each.certain for each in frames):
            raise UnknownError
        visible = [known for each in frames for known in each.names if not known.isdigit()]
        help = did_you_mean(name, [*reversed(visible), "previous", "input"])
        if not help and frames[-1].scope.is_block:
            help = "a block sees only its own layers and `inputs`; pass the tensor in with `from`"
        help = help or (
            f"the names so far are {choices(dict.fromkeys(['input', 'previous', *visible]), 'and')}"
        )
        raise error("unknown-name", f"there is no earlier layer named {quoted(name)}", help)


def _inside(binding: Binding, part: str, reached: str) -> list[Binding]:
    if binding.inner is None:
        raise UnknownError
    if binding.left_out:
        return [] if part == "*" and binding.otherwise != "omit" else [binding]
    if part == "*":
        return [
            inner for inner in binding.inner.values() if inner.scope and inner.scope.kind != "input"
        ]
    if part not in binding.inner:
        raise _no_such_part(binding.inner, part, reached)
    return [binding.inner[part]]


def _no_such_part(inner: dict[str, Binding], part: str, reached: str) -> SpecError:
    help = None if part.isdigit() else did_you_mean(part, inner)
    holds = f"it holds {choices(inner, 'and')}" if inner else "it holds no other layers"
    return error(
        "unknown-name", f"there is no layer {quoted(part)} in {quoted(reached)}", help or holds
    )


def _info(tensor: Node | None) -> object:
    if tensor is None or (tensor.broken and tensor.dims[0].formulas):
        return UNKNOWN
    return TensorInfo(1 if tensor.dtype == "int64" else tensor.shape[0])
