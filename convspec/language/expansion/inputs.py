"""The nodes at which a network starts."""

from convspec.arithmetic.formula import AXIS_NAMES, Axis, Formula
from convspec.arithmetic.size import Size
from convspec.diagnostics import error
from convspec.graph import Node, Scope, ops
from convspec.graph.builder import Builder
from convspec.language.kinds.base import need_per_channel
from convspec.language.models import InputAxis, InputOptions


class InputBuilder:
    """Inputs share an axis when they give it the same name, or the same place and fixed size."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.axes: dict[str, Axis] = {}

    def add(self, scope: Scope, options: InputOptions) -> Node:
        """Adds the input, and returns the tensor that layers read, which is normalised."""
        tokens = options.dtype == "int64"
        spatial = options.shape if tokens else options.shape[1:]
        if not tokens and options.shape[0].name:
            help = "the first entry is the channels; for tokens, add `dtype: int64`"
            raise error("bad-value", "only a spatial axis can be dynamic", help)
        if len(spatial) > 3:
            raise error("bad-value", "tokens have at most 3 axes, and no batch axis")
        names = AXIS_NAMES.get(len(spatial), "")
        sizes = [self._size(scope, axis, name) for axis, name in zip(spatial, names, strict=True)]
        dims = tuple(sizes) if tokens else (Size(options.shape[0].size), *sizes)
        node = self.builder.add(scope, ops.Input(scope.name, dims, options.dtype))
        if not options.model_fields_set & {"mean", "std"}:
            return node
        need_per_channel(options.mean, node.shape[0], "mean")
        need_per_channel(options.std, node.shape[0], "std")
        return self.builder.add(scope, ops.Normalize(options.mean, options.std), node)

    def _size(self, scope: Scope, written: InputAxis, usual_name: str) -> Size:
        axis = Axis(written.name or usual_name, written.size, written.name is not None)
        if (known := self.axes.setdefault(axis.name, axis)) != axis:
            if axis.dynamic and known.dynamic:
                message = f"the axis {axis.name} is both {known.size} and {axis.size}"
                raise error("conflicting-options", message, "axes with one name have one size")
            axis = axis._replace(name=f"{scope.name}_{axis.name}")
        return Size(axis.size, (Formula(axis),))
