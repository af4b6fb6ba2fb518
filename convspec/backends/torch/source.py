"""The whole file: its docstring, imports, helpers and classes."""

import ast
import re
from functools import cache
from importlib.resources import files

from convspec.backends.torch.classes import Class, class_lines, classes_of, shape_comment
from convspec.backends.torch.module_tree import ModuleTree
from convspec.backends.torch.text import docstring
from convspec.diagnostics.wording import count, listing
from convspec.graph import Graph, Node, ops

#: The imports in their groups, each under the name that calls for it.
_IMPORTS = (
    {
        "OrderedDict": "from collections import OrderedDict",
        "Sequence": "from collections.abc import Sequence",
        "reduce": "from functools import reduce",
        "Any": "from typing import Any",
    },
    {"torch": "import torch", "F": "import torch.nn.functional as F"},
)
_OTHER_GLOBALS = "Tensor nn self sum super bool dict float int list str tuple"
_TEXT_OR_NAME = re.compile(r'"""(?:\\.|[^\\])*?"""|"(?:\\.|[^"\\])*"|#.*|\.\w+|(\w+)')


def module_source(graph: Graph) -> str:
    """A standalone Python file that defines the network as the class `Net`."""
    imported = [name for group in _IMPORTS for name in group]
    reserved = frozenset([*imported, *_helpers(), *_OTHER_GLOBALS.split()])
    *blocks, network = classes_of(ModuleTree(graph), reserved)
    taken = reserved | {each.name for each in blocks}
    definitions = [class_lines(each, taken, _about_block(each)) for each in blocks]
    definitions.append(class_lines(network, taken, _about_network(graph)))
    code = list(map("\n".join, definitions))
    used = _names_in("\n".join(code))
    for name, helper in reversed(_helpers().items()):
        if name in used:
            code.insert(0, helper)
            used |= _names_in(helper)
    standard, third_party = ([x for name, x in group.items() if name in used] for group in _IMPORTS)
    third_party.append(f"from torch import {'Tensor, nn' if 'Tensor' in used else 'nn'}")
    head = docstring([f"{graph.name}, for PyTorch.", *graph.description.split("\n\n")])
    opening = "\n\n".join(map("\n".join, filter(None, [head, standard, third_party])))
    return "\n\n\n".join([opening, *code]) + "\n"


@cache
def _helpers() -> dict[str, str]:
    """The source of each helper. One may use those before it."""
    text = files(__package__).joinpath("helpers.py").read_text("utf-8")
    lines = text.splitlines()
    return {
        each.name: "\n".join(lines[each.lineno - 1 : each.end_lineno])
        for each in ast.parse(text).body
        if isinstance(each, ast.ClassDef | ast.FunctionDef)
    }


def _names_in(code: str) -> set[str]:
    return set(_TEXT_OR_NAME.findall(code))


def _about_block(block: Class) -> list[str]:
    scope, body = block.scope, block.copies[0].body
    what = f"The block `{scope.kind}`." if scope.is_block else "A nested list."
    takes = listing(shape_comment(node.shape) for node in (body.reads if body else ()))
    if not takes:
        return [f"{what} It feeds no output."]
    return [f"{what} Shapes are for `{scope.path}`, which takes {takes}."]


def _about_network(graph: Graph) -> list[str]:
    inputs, outputs = _described(graph.inputs), _described(graph.outputs)
    if len(graph.outputs) > 1:
        outputs = f"a dict of {outputs}"
    about = [
        f"From {inputs} to {outputs}.",
        f"It has {count(graph.params, 'parameter')}. Shapes in comments leave out the batch, N.",
    ]
    if dynamic := [f"{axis.name}={axis.size}" for axis in graph.axes if axis.dynamic]:
        about[-1] += f" All shapes are for {listing(dynamic)}, which may vary."
    if any(isinstance(node.op, ops.Normalize) for node in graph.live):
        about.append("The input's mean and std are applied inside: do not normalise it again.")
    return about


def _described(tensors: dict[str, Node]) -> str:
    texts = []
    for name, node in tensors.items():
        label = f"`{name}` " if len(tensors) > 1 else ""
        tokens = " of int64 tokens" if node.dtype == "int64" else ""
        texts.append(f"{label}[N, {', '.join(map(str, node.shape))}]{tokens}")
    return listing(texts)
