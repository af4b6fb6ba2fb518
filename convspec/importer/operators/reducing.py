"""Reductions: pooling over the spatial axes, and steps of a normalisation over the channels."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from convspec.arithmetic.window import adaptive_window, one_or_each
from convspec.importer import layouts
from convspec.importer.draft import Draft
from convspec.importer.layer import FIX_THE_SIZE, Layer
from convspec.importer.operators import elementwise
from convspec.importer.operators.planes import plane
from convspec.importer.probing import Shape
from convspec.importer.source import Operator
from convspec.support.arrays import Array

REDUCTIONS: dict[str, Callable[[Array], Any]] = {
    "ReduceMean": lambda x: x.mean(1, keepdims=True),
    "ReduceMax": lambda x: x.max(1, keepdims=True),
    "ReduceSum": lambda x: x.sum(1, keepdims=True),
    "ReduceSumSquare": lambda x: (x * x).sum(1, keepdims=True),
    "ReduceL2": lambda x: np.linalg.norm(x, axis=1, keepdims=True),
}
_POOLS = {"ReduceMean": "avg", "ReduceSum": "avg", "ReduceMax": "max"}


def global_pool(draft: Draft, operator: Operator) -> None:
    site = plane(draft, operator, lambda axis: True)
    kind = "global_max_pool" if "Max" in operator.type else "global_avg_pool"
    draft.bind(operator, draft.add(kind, operator, [site.source], site.shapes))


def reduction(draft: Draft, operator: Operator) -> None:
    rank, written = draft.view(operator).places[0].ndim, draft.constant(operator, 1, "axes")
    axes = set() if written is None else {int(axis) % rank for axis in written.ravel()}
    if not axes or 0 in axes:
        raise operator.refuse("it reduces over the batch")
    source, last = layouts.natural(draft, operator.inputs[0])
    axes = {axis % (rank - 1) + 1 for axis in axes} if last else axes
    shapes = [
        tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        for shape in source.shapes
    ]
    if 1 in axes or operator.type not in _POOLS:
        layer = draft.add("reduction", operator, [source], shapes)
        layer.formula = REDUCTIONS[operator.type] if axes == {1} else None
        layer.refusal = operator.problem("it is not a pooling, a `layer_norm` or an `l2_norm`")
    else:
        layer = _pool(draft, operator, _POOLS[operator.type], source, shapes)
    if operator.type == "ReduceSum" and not layer.refusal:
        cells = {
            prod(whole) // prod(part) for whole, part in zip(source.shapes, shapes, strict=True)
        }
        if len(cells) > 1:
            raise operator.refuse("it sums over a dynamic axis", FIX_THE_SIZE)
        layer = elementwise.affine(draft, operator, layer, cells.pop(), 0)
    draft.bind(operator, layer, last)


def adaptive_pool(draft: Draft, gather: Operator) -> bool:
    """Translates one axis of an adaptive pool, if this Gather of windows starts one."""
    cells, axis = draft.values(gather, 1), gather.attributes.get("axis", 0)
    chain = [gather]
    while len(chain) < 3 and len(readers := draft.source.readers.get(chain[-1].output, [])) == 1:
        chain += readers
    types = [operator.type for operator in chain[1:]]
    largest = types[:1] == ["ReduceMax"]
    if cells[0].ndim != 2 or axis < 2 or not (largest or types == ["Mul", "ReduceSum"]):
        return False
    chain = chain[:2] if largest else chain[:3]
    if np.ravel(draft.constant(chain[-1], 1, "axes")).tolist() != [axis + 1]:
        return False
    source = layouts.settle(draft, gather.inputs[0], False)
    shares = [np.ones(each.shape) for each in cells] if largest else draft.values(chain[1], 1)
    for shape, windows, weights in zip(source.shapes, cells, shares, strict=True):
        if weights.size != windows.size:
            return False
        for position, row in enumerate(weights.reshape(windows.shape)):
            taken = np.bincount(windows[position] % shape[axis], row, shape[axis])
            wanted = np.isin(
                range(shape[axis]), adaptive_window(position, shape[axis], len(windows))
            )
            if not np.allclose(taken > 0 if largest else taken * wanted.sum(), wanted):
                return False
    shapes = [(*shape[:axis], len(cells[0]), *shape[axis + 1 :]) for shape in source.shapes]
    reduce = "max" if largest else "avg"
    if source.operator.attributes.get("axis") == axis - 1 and source.kind.endswith(
        f"{reduce}_pool"
    ):
        source = source.sources[0]
    draft.bind(chain[-1], _pool(draft, gather, reduce, source, shapes))
    draft.taken.update(chain)
    return True


def _pool(draft: Draft, operator: Operator, how: str, source: Layer, shapes: list[Shape]) -> Layer:
    sizes = {shape[2:] for shape in shapes}
    if sizes == {(1,) * source.rank}:
        return draft.add(f"global_{how}_pool", operator, [source], shapes)
    options = {"size": one_or_each(shapes[0][2:])}
    layer = draft.add(f"adaptive_{how}_pool", operator, [source], shapes, options=options)
    if len(sizes) > 1:
        layer.refusal = operator.problem(
            "it pools some axes and leaves a dynamic one", FIX_THE_SIZE
        )
    return layer
