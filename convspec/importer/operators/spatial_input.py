"""The input of an operator that slides over spatial axes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from convspec.importer import arranging
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.draft_layer import DraftLayer
from convspec.importer.model import Operator

_Value = TypeVar("_Value")


class SpatialInput(NamedTuple):
    """`axes` are the operator's spatial axes that `source` has, and `shapes` the result's."""

    source: DraftLayer
    axes: list[int]
    shapes: list[ArrayShape]

    def kept(self, values: Sequence[_Value]) -> list[_Value]:
        return [values[axis] for axis in self.axes]


def spatial_input(draft: Draft, operator: Operator, is_idle: Callable[[int], bool]) -> SpatialInput:
    """Exporters run a 1-D layer as a 2-D one that is idle on an added axis, which is dropped."""
    view, shapes = draft.view(operator), draft.shapes(operator.output)
    rank = len(shapes[0]) - 2
    if not 1 <= rank <= 3:
        raise operator.refuse(f"it has {rank} spatial axes, and a spec 1 to 3")
    for axis in range(rank) if view.layer.rank == rank - 1 > 0 else ():
        unit = all(each.shape[axis + 2] == 1 for each in view.places)
        if unit and all(shape[axis + 2] == 1 for shape in shapes) and is_idle(axis):
            squeezed = [each.squeeze(axis + 2) for each in view.places]
            if arranging.same(squeezed, draft.places(view.layer.shapes)):
                axes = [each for each in range(rank) if each != axis]
                return SpatialInput(
                    view.layer, axes, [(*s[: axis + 2], *s[axis + 3 :]) for s in shapes]
                )
    return SpatialInput(arranging.channels_first(draft, view), [*range(rank)], shapes)
