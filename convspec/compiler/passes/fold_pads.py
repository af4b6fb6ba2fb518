"""Turns a pad of zeros into the padding of the convolutions that read it."""

from dataclasses import replace

from convspec.compiler.passes.filters import explicit_windows, pads_its_input
from convspec.graph import Graph, Node, ops
from convspec.graph.rebuilding import substitute
from convspec.support.arrays import Weights


def fold_pads(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    folded = {node: new for node in graph.live if (new := _with_its_pads(node)) is not node}
    return substitute(graph, folded), weights


def _with_its_pads(conv: Node) -> Node:
    while isinstance(op := conv.op, ops.Conv) and isinstance(pad := conv.inputs[0].op, ops.Pad):
        windows = explicit_windows(conv)
        if pad.mode != "zeros" or pad.value != 0 or any(each.same_upper for each in windows):
            break
        if op.padding_mode != "zeros" and pads_its_input(conv):
            break
        windows = tuple(
            window._replace(before=window.before + before, after=window.after + after)
            for window, (before, after) in zip(windows, pad.amounts, strict=True)
        )
        padded = replace(op, windows=windows, padding_mode="zeros")
        conv = replace(conv, op=padded, inputs=conv.inputs[0].inputs)
    return conv
