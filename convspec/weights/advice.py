"""Saying why a checkpoint does not match a network, and what would make it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable

from convspec.analysis import sizes
from convspec.arithmetic.rule import describe
from convspec.arithmetic.size import Condition, Size
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.wording import choices, count, listing, quoted, shape_text
from convspec.graph import Graph, Node, Parameter, ops
from convspec.weights.naming import WRAPPER, Namer, Tensors
from convspec.weights.tensors import fits

_MOST_GLOBS = 4


def how_to_state(option: str, *values: str) -> str:
    flags = " ".join(f"--weights-{option} {shlex.quote(value)}" for value in values)
    return f"pass `{flags}`, or give `{option}` in the spec's `weights`"


def unmatched(
    namer: Namer, saved: Tensors, missing: list[Parameter], unexpected: list[str]
) -> list[Diagnostic]:
    """One cause that explains both lists, if there is one, and otherwise each list."""
    if not missing and not unexpected:
        return []
    cause = (
        _under_prefixes(namer, saved)
        or _of_one_layer(namer, saved, missing)
        or _folded_norms(namer, missing, unexpected)
    )
    if cause:
        return [cause]
    problems = [_lacking(namer, saved, missing, unexpected)] if missing else []
    if unexpected:
        message = f"{namer.origin} has {count(len(unexpected), 'tensor')} that no layer uses"
        help = None if missing else _help_for_extras(namer, unexpected)
        notes = (f"unexpected: {_names(unexpected)}",)
        problems.append(Diagnostic("weights-mismatch", message, help, notes=notes))
    return problems


def _under_prefixes(namer: Namer, saved: Tensors) -> Diagnostic | None:
    best = namer.best_prefixes(saved)
    if best in ([], [""]) or 2 * namer.prefixes(saved)[best[0]] <= len(namer.shapes):
        return None
    stated = f"{namer.prefix}." if namer.prefix else ""
    others = [name for name in saved if not name.startswith(tuple(best))]
    notes = (f"outside it: {_names(others)}",) if others and len(best) == 1 else ()
    if len(best) == 1:
        message = f"in {namer.origin}, this network's tensors have the prefix {quoted(best[0])}"
        help = f"to take only those, {how_to_state('prefix', stated + best[0])}"
        if others and WRAPPER.fullmatch(best[0]):
            globs = _globs(others, saved.keys() - others)
            help += f"\nor, to leave the others out, {how_to_state('ignore', *globs)}"
        return Diagnostic("weights-mismatch", message, help, notes=notes)
    prefixes = [prefix for prefix in best if prefix]
    places = choices(prefixes, "and") + (", and with no prefix" if "" in best else "")
    message = f"{namer.origin} has {len(best)} sets of this network's tensors: under {places}"
    help = f"to pick one, {how_to_state('prefix', stated + prefixes[-1])}"
    if "" in best:
        globs = [f"{prefix}*" for prefix in prefixes[:_MOST_GLOBS]]
        help += f"\nfor the one with no prefix, {how_to_state('ignore', *globs)}"
    return Diagnostic("weights-mismatch", message, help)


def _of_one_layer(namer: Namer, saved: Tensors, missing: list[Parameter]) -> Diagnostic | None:
    """The file is the checkpoint of a part, such as an included network."""
    inside: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for parameter in missing:
        for scope in namer.graph.owners[parameter].scope.lineage():
            name = parameter.name.removeprefix(f"{scope.path}.")
            inside[scope.path] += 1
            if scope.children and name in saved and fits(saved[name], parameter.shape):
                found[scope.path] += 1
    layers = [path for path, number in found.most_common() if 2 * number > inside[path]]
    if not layers or namer.found_in(saved):
        return None
    message = f"{namer.origin} has the tensors of the layer {quoted(layers[0])}, without its name"
    help = f"to load it there, {how_to_state('prefix', layers[0])}"
    return Diagnostic("weights-mismatch", message, help)


def _folded_norms(
    namer: Namer, missing: list[Parameter], unexpected: list[str]
) -> Diagnostic | None:
    """Every tensor that is missing belongs to a batch norm, and each layer before has a bias."""
    norms = list(dict.fromkeys(namer.graph.owners[each] for each in missing))
    biases = {f"{norm.inputs[0].scope.path}.bias" for norm in norms}
    whole = len(missing) == sum(len(norm.op.parameters) for norm in norms)
    are_norms = all(isinstance(norm.op, ops.BatchNorm) for norm in norms)
    if not (norms and whole and are_norms and biases <= {*unexpected, *namer.shapes}):
        return None
    if len({*unexpected} - biases) >= len(missing):
        return None  # These may be the norms, under other names.
    names = _names(norm.scope.path for norm in norms)
    message = f"in {namer.origin}, batch norm is already folded into the layer before it"
    help = (
        "use the checkpoint from before it was fused, since convspec folds the norms itself\n"
        "or remove those norms from the spec, and give the layers before them `bias: true`"
    )
    notes = (f"it has nothing for {names}, and has {_names(sorted(biases))}",)
    return norms[0].scope.locate(Diagnostic("weights-mismatch", message, help, notes=notes))


def _lacking(
    namer: Namer, saved: Tensors, missing: list[Parameter], unexpected: list[str]
) -> Diagnostic:
    message = (
        f"{namer.origin} lacks {count(len(missing), 'tensor')} of this network's "
        f"{len(namer.shapes):,}"
    )
    if all(each.role == "bias" for each in missing):
        help = "if these layers were trained without a bias, give them `bias: false`"
    elif not unexpected:
        help = "to train these layers afresh, name them in `to_torch(weights=…, skip=[…])`"
        part = f"{namer.prefix}."
        is_part = any(name.startswith(part) for name in namer.shapes)
        if is_part and not any(each.name.startswith(part) for each in missing):
            help = "train the other layers first: `to_torch(weights=…)` starts them afresh"
    else:
        help = (
            "a tensor is named by its layer's path, so give each layer the `name` that it has in "
            "the file"
        )
        ours = missing[0].name.rpartition(".")[0]
        alike = (name for name in unexpected if fits(saved[name], missing[0].shape))
        if theirs := next(alike, "").rpartition(".")[0]:
            rule = "^" + f"{theirs}.".replace(".", r"\.") + f"={ours}."
            help += (
                f"\nor, if its {quoted(theirs)} is {quoted(ours)}, {how_to_state('rename', rule)}"
            )
    notes = (f"missing: {_names(each.name for each in missing)}",)
    return namer.graph.owners[missing[0]].scope.locate(
        Diagnostic("weights-mismatch", message, help, notes=notes)
    )


def _help_for_extras(namer: Namer, unexpected: list[str]) -> str:
    layers = {name.rpartition(".")[0] for name in namer.shapes}
    if all(name.removesuffix(".bias") in layers for name in unexpected):
        return "if these layers were trained with a bias, give them `bias: true`"
    ours = {name.partition(".")[0] for name in namer.shapes}
    larger = {name.partition(".")[0] for name in unexpected if name.endswith(".weight")} & ours
    if larger:
        return f"its network has more layers in {_names(sorted(larger))} than this spec has"
    globs = _globs(unexpected, namer.shapes)
    return f"if they play no part in the result, {how_to_state('ignore', *globs)}"


def _globs(names: list[str], needed: Iterable[str]) -> list[str]:
    """Few globs that match these names, and none of the needed ones."""
    taken = {glob for name in needed for glob in _globs_matching(name)}
    uses = Counter(glob for name in names for glob in _globs_matching(name) if glob not in taken)
    globs = (max(_globs_matching(name), key=uses.__getitem__) for name in names)
    return list(dict.fromkeys(globs))[: 3 * _MOST_GLOBS]


def _globs_matching(name: str) -> list[str]:
    """By its start up to a dot, by the whole name, by its first word, and by its last part."""
    starts = [f"{name[: dot.end()]}*" for dot in re.finditer(r"\.", name[:200])]
    return [*starts, name, f"{name.partition('_')[0]}_*", f"*{name.rpartition('.')[2]}"]


def _names(names: Iterable[str]) -> str:
    return listing(quoted(name, 120) for name in names)


def misshapen(
    graph: Graph, parameter: Parameter, shape: tuple[int, ...], origin: str
) -> Diagnostic:
    node = graph.owners[parameter]
    message = (
        f"{quoted(parameter.name, 200)} is {shape_text(shape)} in {origin}, but this layer needs "
        f"{shape_text(parameter.shape)}"
    )
    help = None
    has_outputs_first = parameter.role == "kernel" and node.op.family in ("convolution", "dense")
    if has_outputs_first and len(shape) == len(parameter.shape):
        if shape[1:] == parameter.shape[1:]:
            help = (
                f"it was trained with {shape[0]} outputs; for a new head, use "
                f"`to_torch(weights=…, skip=[{node.scope.path!r}])`"
            )
        elif shape[::-1] == parameter.shape or (*shape[:-3:-1], *shape[:-2]) == parameter.shape:
            help = "this looks like Keras's layout; weights are [out, in, …], as in PyTorch"
        elif isinstance(node.op, ops.Linear):
            help = _trained_sizes(graph, node, shape[1])
    return node.scope.locate(Diagnostic("weights-mismatch", message, help))


def _trained_sizes(graph: Graph, linear: Node, features: int) -> str | None:
    """The inputs, with all axes alike, that would flatten to this many features."""
    flat = linear.inputs[0]
    while flat.inputs and flat.dims is flat.inputs[0].dims:
        flat = flat.inputs[0]
    if not isinstance(flat.op, ops.Flatten) or not (spatial := flat.inputs[0].spatial):
        return None
    channels = flat.inputs[0].shape[0]
    side = round((features / channels) ** (1 / len(spatial)))
    if channels * side ** len(spatial) != features or not all(size.formulas for size in spatial):
        return None
    conditions = [each for each in sizes.conditions_of(graph.nodes) if not each.keeps_shape]
    conditions += [Condition(size, Size(side), 0, 0) for size in spatial]
    rules = []
    for size in spatial:
        axis = size.formulas[0].axis
        own = [
            each
            for each in conditions
            if any(f.axis == axis for f in each.left.formulas + each.right.formulas)
        ]
        rules.append(describe(sizes.solve(own, axis)))
    inputs = " by ".join(dict.fromkeys(rules))
    return None if "none" in rules else f"this linear layer was trained for inputs of {inputs}"
