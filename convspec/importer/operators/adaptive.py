"""Recognising adaptive pooling, which ONNX lacks and exporters spell out.

The spellings all gather the windows and then combine their cells. Those operators are run alone, on
random values at each probe, and compared with the pool.
"""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import helper

from convspec.arithmetic.window import adaptive_window, one_or_each
from convspec.importer import arranging
from convspec.importer.axis_layout import ArrayShape
from convspec.importer.draft import Draft
from convspec.importer.model import Operator
from convspec.runtime.engine import Engine
from convspec.support.arrays import Array

_PARTS = (
    "Add", "Div", "Gather", "GatherND", "Max", "Mul", "ReduceMax", "ReduceMean", "ReduceSum",
    "Transpose", "Where",
)  # fmt: skip
_POOLS: dict[str, Callable[..., Array]] = {"avg": np.mean, "max": np.max}


def adaptive_pool(draft: Draft, first: Operator) -> bool:
    """Translates the pool whose windows this operator gathers, if there is one."""
    start = _gathering(draft, first)
    for operators in reversed([*_spellings(draft, start)]) if start else ():
        shapes = draft.shapes(operators[-1].output)
        if how := _pooling(draft, operators, shapes[0][2:]):
            source = arranging.channels_first(draft, draft.view(start[0]))
            if {*shapes[0][2:]} == {1}:
                layer = draft.add(f"global_{how}_pool", first, [source], shapes)
            else:
                options = {"size": one_or_each(shapes[0][2:])}
                layer = draft.add(f"adaptive_{how}_pool", first, [source], shapes, options=options)
            draft.bind(operators[-1], layer)
            draft.taken.update(operators)
            return True
    return False


def _gathering(draft: Draft, operator: Operator) -> list[Operator]:
    """The operators that gather windows, if this is the last of them. GatherND needs the spatial
    axes at the front, and several pools may share the Transpose that puts them there."""
    if operator.type not in ("Gather", "GatherND") or operator.inputs[0] not in draft.views:
        return []
    view = draft.view(operator)
    if not 3 <= view.ndim <= 5 or len(draft.shapes(operator.output)[0]) <= view.ndim:
        return []
    is_transposed = view.operator.type == "Transpose" and view.operator.output == operator.inputs[0]
    return (
        [view.operator, operator] if operator.type == "GatherND" and is_transposed else [operator]
    )


def _spellings(draft: Draft, start: list[Operator]) -> Iterator[list[Operator]]:
    """Each run of operators that reads only the first one's input, and gives one tensor with the
    same channels and a fixed size."""
    model, shape = draft.model, draft.shapes(start[0].inputs[0])[0]
    operators, made = [*start], {start[-1].output}
    waiting = {*model.readers.get(start[-1].output, [])}
    for operator in model.operators[model.operators.index(start[-1]) :]:
        if operator not in waiting:
            continue
        if operator.type not in _PARTS or not model.data.intersection(operator.inputs) <= made:
            return
        operators.append(operator)
        made.add(operator.output)
        waiting.remove(operator)
        shapes = draft.shapes(operator.output)
        fixed = len({each[2:] for each in shapes}) == 1 and len(shapes[0]) == len(shape)
        if not waiting and fixed and shapes[0][:2] == shape[:2]:
            yield [*operators]
        if operator.output in model.outputs:
            return
        waiting.update(model.readers[operator.output])


def _pooling(draft: Draft, operators: list[Operator], size: ArrayShape) -> str | None:
    """Which pool the operators compute at every probe, if any."""
    source, generator = operators[0].inputs[0], np.random.default_rng(0)
    arguments = {
        name: draft.values(operator, index)
        for operator in operators
        for index, name in enumerate(operator.inputs)
        if name and name not in draft.model.data
    }
    arguments[source] = [generator.standard_normal(x, np.float32) for x in draft.shapes(source)]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values[0].dtype), None)
        for name, values in arguments.items()
    ]
    result = onnx.ValueInfoProto(name=operators[-1].output)
    graph = helper.make_graph([each.node for each in operators], "pool", inputs, [result])
    proto = draft.model.proto
    alone = helper.make_model(graph, opset_imports=proto.opset_import, ir_version=proto.ir_version)
    engine, fitting = Engine(alone.SerializeToString(), optimize=False), [*_POOLS]
    for probe, x in enumerate(arguments[source]):
        actual = engine({name: values[probe] for name, values in arguments.items()})[result.name]
        fitting = [how for how in fitting if np.allclose(actual, _pooled(x, size, how), atol=1e-5)]
    return fitting[0] if fitting else None


def _pooled(x: Array, size: ArrayShape, how: str) -> Array:
    for axis, length in enumerate(size, 2):
        windows = (adaptive_window(index, x.shape[axis], length) for index in range(length))
        x = np.stack([_POOLS[how](x.take(window, axis), axis) for window in windows], axis)
    return x
