"""Adding one built-in layer to the graph."""

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import count, quoted, shape_text
from convspec.graph import Node, Scope
from convspec.language.expansion import references
from convspec.language.expansion.context import Context, known
from convspec.language.expansion.items import Item
from convspec.language.expansion.names import Frame
from convspec.language.expressions import UnknownError
from convspec.language.kinds.base import Layer, Site
from convspec.language.kinds.joining import Join


def apply(
    context: Context, layer: Layer, item: Item, frame: Frame, scope: Scope, source: Node | None
) -> Node:
    def like(path: str) -> Node:
        node = known(references.find(frame, item, "like", path)[0].tensor)
        _check_dtype(node, "like")
        return node

    scope.options = vars(layer)
    if path := scope.options.get("like"):
        like(path)
    joins = isinstance(layer, Join)
    scope.inputs = (
        references.operands(context, scope.options["of"], item, frame, scope)
        if joins
        else (known(source),)
    )
    for node in scope.inputs:
        _check_dtype(node, item.kind)
    _check_rank(item, scope.inputs[0])
    try:
        return layer.expand(Site(context.builder, scope, scope.inputs, like))
    except SpecError as problem:
        # The channels of a flattened tensor mean nothing once a size before it has failed.
        if any(node.broken and node.dims[0].formulas for node in scope.inputs):
            raise UnknownError from None
        (fault, *_), first = problem.diagnostics, scope.inputs[0]
        if fault.code == "wrong-rank" and _is_network_input(first) and _lacks_an_axis(layer, first):
            raise SpecError([fault._replace(help=_with_channel_axis(first))]) from None
        raise


def _check_rank(item: Item, source: Node) -> None:
    """A flat tensor passes for `1d`, as it does for PyTorch's `BatchNorm1d`."""
    if item.rank not in (None, len(source.spatial) or 1):
        axes = count(item.rank or 0, "spatial axis", "spatial axes")
        message = (
            f"{quoted(item.key.text)} needs {axes}, but its input is {shape_text(source.shape)}"
        )
        help = "shapes are channels first, with no batch axis"
        if _is_network_input(source) and len(source.shape) == item.rank:
            help = _with_channel_axis(source)
        raise error("wrong-rank", message, help)


def _is_network_input(node: Node) -> bool:
    return node.scope.kind == "input" and node.dtype != "int64"


def _lacks_an_axis(layer: Layer, source: Node) -> bool:
    kernel = getattr(layer, "kernel", None) or ()
    return not isinstance(layer, Join) and (
        not source.spatial or 1 < len(kernel) == len(source.shape)
    )


def _with_channel_axis(node: Node) -> str:
    sizes = [str(node.shape[0])]
    sizes += [
        f"{size.formulas[0].axis.name}={size.value}" if size.dynamic else str(size.value)
        for size in node.spatial
    ]
    return (
        f"a shape starts with its channels: for one, write the input as `[1, {', '.join(sizes)}]`"
    )


def _check_dtype(node: Node, reader: str) -> None:
    if node.dtype == "int64" and reader != "embedding":
        raise error(
            "wrong-dtype",
            f"`{reader}` cannot read int64 tokens",
            "put an `embedding` first",
            option=reader,
        )
    if reader == "embedding" and node.dtype != "int64":
        help = "declare the input as `{shape: […], dtype: int64}`, and put the embedding first"
        raise error("wrong-dtype", "`embedding` needs int64 tokens", help)
