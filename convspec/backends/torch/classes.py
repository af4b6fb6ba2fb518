"""One class for all the copies of a block that have the same structure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from convspec.backends.torch.arguments import Constructor
from convspec.backends.torch.calls import Value
from convspec.backends.torch.forward import CodeLine, Forward
from convspec.backends.torch.module_tree import ModuleTree
from convspec.backends.torch.parts import Part
from convspec.backends.torch.text import INDENT, docstring, identifier, literal, wrapped
from convspec.diagnostics.wording import listing
from convspec.graph import Scope
from convspec.support.unique_names import UniqueNames

_METHOD, _STATEMENT = INDENT, INDENT * 2


@dataclass(eq=False)
class Class:
    """`scope` and `forward` are the first copy's."""

    scope: Scope
    forward: list[CodeLine]
    saved_as: dict[str, str]
    copies: list[Part] = field(default_factory=list)
    name: str = "Net"


def classes_of(tree: ModuleTree, reserved: frozenset[str]) -> list[Class]:
    """Each comes after those that it uses, so the network is last."""
    by_structure: dict[object, Class] = {}
    class_of: dict[Part, Class] = {}
    for part in tree.classes:
        assert part.body
        scope, lines = part.body.scope, Forward(tree.graph, part, part.body, reserved)
        forward = [] if part.numbered or not part.body.writes else lines.lines()
        members = tuple(
            (
                (each.attribute, each.name, each.frozen, each.container, len(each.children)),
                class_of.get(each) or (each.call and each.call.skeleton()),
            )
            for each in part.members()
        )
        key = scope.kind, scope.is_block, members, tuple(line.code for line in forward)
        if key not in by_structure:
            by_structure[key] = Class(scope, forward, _saved_as(tree, part))
        class_of[part] = by_structure[key]
        class_of[part].copies.append(part)
    classes = list(by_structure.values())
    _name(classes[:-1], UniqueNames([*reserved, "Net"]))
    return classes


def _saved_as(tree: ModuleTree, holder: Part) -> dict[str, str]:
    """The paths of attributes whose weights have another path in the spec."""
    names = {}
    if holder is tree.network:
        # A cut can remove the layer that a shared weight is named after.
        for node, part in tree.holders.items():
            if (path := node.op.parameters[0].name.rpartition(".")[0]) != node.scope.path:
                route = part.route_from(holder) or []
                # A block's own class has by then given the parts inside it their names.
                ours = next((at + 1 for at, each in enumerate(route) if each.body), len(route))
                found = [each.attribute for each in route[:ours]] + [x.name for x in route[ours:]]
                names[".".join(found)] = path
    for part in holder.members():
        if part.has_weights and (part.body or not part.container):
            route = part.route_from(holder) or []
            found, wanted = [each.attribute for each in route], [each.name for each in route]
            if found != wanted:
                names.setdefault(".".join(found), ".".join(wanted))
    return names


def _name(classes: list[Class], names: UniqueNames) -> None:
    """Where a block has several structures, each is named for how it differs from the commonest."""
    by_kind = defaultdict(list)
    for each in classes:
        by_kind[each.scope.kind].append(each)
    for kind, variants in by_kind.items():
        variants.sort(key=lambda each: -len(each.copies))
        usual = _layers(variants[0].scope)
        for each in variants:
            layers = _layers(each.scope)
            changes = [f"with_{x}" for x in layers - usual] + [f"no_{x}" for x in usual - layers]
            telling = min(changes, key=lambda change: change.endswith("_dropout"), default="")
            each.name = names.new(_camel_case(f"{kind}_{telling}"))


def _layers(scope: Scope) -> Counter[str]:
    """The layers of a block by name or kind, with those of the lists that it always has."""
    found: Counter[str] = Counter()
    for child in scope.children:
        is_list = child.children and not child.is_block
        if is_list and "when" not in child.option_spans:
            found += _layers(child)
        else:
            found[child.kind if child.is_numbered else child.name] += 1
    return found


def _camel_case(text: str) -> str:
    words = identifier(text, "block").split("_")
    name = identifier("".join(word[:1].upper() + word[1:] for word in words), "Block")
    # In a writing system with no capitals, a class's name could equal an argument's.
    return name if name[0].isupper() else f"Block{name}"


def class_lines(written: Class, reserved: Iterable[str], about: list[str]) -> list[str]:
    """The class's source. Its copies become calls of it, for the classes that hold them."""
    part, constructor = written.copies[0], Constructor(written.copies, reserved)
    for index, copy in enumerate(written.copies):
        copy.call = constructor.call(written.name, index)
    bases = f"RenamedKeys, {part.container}" if written.saved_as else part.container
    declared = ", ".join(["self", *(each.declaration() for each in constructor.arguments)])
    lines = [f"class {written.name}({bases}):", *docstring(about, _METHOD), ""]
    if written.saved_as:
        pairs = (f"{literal(old)}: {literal(new)}" for old, new in written.saved_as.items())
        lines += [*wrapped(f"saved_as = {{{', '.join(pairs)}}}", _METHOD), ""]
    lines += wrapped(f"def __init__({declared}) -> None:", _METHOD)
    if part.numbered:
        items = _items(part, _STATEMENT + INDENT, constructor.replaced)
        return [*lines, f"{_STATEMENT}super().__init__(", *items, f"{_STATEMENT})"]
    lines.append(f"{_STATEMENT}super().__init__()")
    for child in part.children:
        lines += _built(child, f"self{child.access} = ", "", _STATEMENT, constructor.replaced)
    for signature in written.forward[:1]:
        lines += ["", *wrapped(signature.code, _METHOD)]
    for code, shapes in written.forward[1:]:
        lines += wrapped(code, _STATEMENT, listing(map(shape_comment, shapes), most=3))
    return lines


def shape_comment(shape: Iterable[object]) -> str:
    return "x".join(map(str, shape))


def _built(
    part: Part, head: str, tail: str, indent: str, replaced: Mapping[Value, str], note: str = ""
) -> list[str]:
    """The code that builds a part, between `head` and `tail`."""
    if part.call and part.frozen:
        code = f"{head}{part.call.text(replaced)}.requires_grad_(False){tail}"
        return [f"{indent}# Frozen, because no gradient reaches it.", *wrapped(code, indent, note)]
    if part.call:
        return wrapped(head + part.call.text(replaced) + tail, indent, note)
    opening, closing = {
        ("nn.Sequential", True): ("(", ")"),
        ("nn.Sequential", False): ("(OrderedDict({", "}))"),
        ("nn.ModuleList", True): ("([", "])"),
        ("nn.ModuleDict", False): ("({", "})"),
    }[str(part.container), part.numbered]
    items = _items(part, indent + INDENT, replaced)
    return [f"{indent}{head}{part.container}{opening}", *items, indent + closing + tail]


def _items(holder: Part, indent: str, replaced: Mapping[Value, str]) -> list[str]:
    """In a chain, which has no `forward` to show them, shapes are noted where they change."""
    lines, shape = [], None
    for part in holder.children:
        changed = holder.container == "nn.Sequential" and part.shape != shape
        note = shape_comment(part.shape) if changed and part.shape else ""
        head = "" if holder.numbered else f"{literal(part.attribute)}: "
        lines += _built(part, head, ",", indent, replaced, note)
        shape = part.shape or shape
    return lines
