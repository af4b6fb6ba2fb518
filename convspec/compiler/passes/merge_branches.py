"""Merges the linear branches of a sum into one convolution, as RepVGG and MobileOne intend.

A branch is a convolution, a linear layer or the identity, and then any scalings. Those that read
the same tensor merge if they have the same stride, and if one filter that covers all of their taps
is no more work than they are apart.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from convspec.arithmetic.window import PadMode, Window
from convspec.compiler.passes.filters import (
    explicit_windows,
    groups_of,
    pads_its_input,
    with_filters,
    would_unshare,
)
from convspec.compiler.passes.scalings import combined, scalings_into, shifts
from convspec.graph import Graph, Node, ops
from convspec.graph.ops import Scaling
from convspec.graph.rebuilding import new_node, sole_reader, substitute
from convspec.graph.rules import always_equal
from convspec.support.arrays import Array, Weights, array_of
from convspec.weights.derived import DerivedWeights
from convspec.weights.folding import scaled_filters

#: A branch is tried against only this many merges, so that a huge sum takes linear time.
_MOST_TRIES = 16


class _Footprint(NamedTuple):
    """What a layer reads for each output. `mode` is None if it has no padding."""

    windows: tuple[Window, ...]
    groups: int
    mode: PadMode | None

    @property
    def work(self) -> float:
        return prod(window.kernel for window in self.windows) / self.groups


class _Branch(NamedTuple):
    """sign × scalings(layer(source)), which is `term` but for the sign. The identity has no
    layer."""

    term: Node
    sign: int
    source: Node
    layer: Node | None
    scalings: tuple[Scaling, ...]
    footprint: _Footprint

    @property
    def op(self) -> ops.Conv | ops.Linear | None:
        op = self.layer.op if self.layer else None
        assert op is None or isinstance(op, ops.Conv | ops.Linear)
        return op


class _Merge(NamedTuple):
    """The first branch is the largest, and has a layer."""

    branches: list[_Branch]
    footprint: _Footprint

    @property
    def key(self) -> Hashable:
        return tuple((each.sign, each.op, each.scalings, each.footprint) for each in self.branches)


def merge_branches(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    sums = {}
    for node in graph.live:
        if _is_sum(node) and not _is_part_of_a_sum(graph, node):
            branches = [_branch(graph, term, sign) for term, sign in _terms(graph, node)]
            sums[node] = branches, list(_merges(branches))
    keys = {
        branch.layer: key
        for _, merges in sums.values()
        for merge in merges
        for key in [merge.key]
        for branch in merge.branches
        if branch.layer
    }
    declined, derived = would_unshare(graph, keys), DerivedWeights(weights)
    merged = {}
    for node, (branches, merges) in sums.items():
        if taken := [each for each in merges if not declined & {b.layer for b in each.branches}]:
            merged[node] = _shorter_sum(node, branches, taken, derived)
    return substitute(graph, merged), derived if merged else weights


def _is_sum(node: Node) -> bool:
    """An addition or a subtraction in which nothing is broadcast."""
    return (
        isinstance(node.op, ops.Elementwise)
        and node.op.operation in ("add", "sub")
        and all(always_equal(each.dims, node.dims) for each in node.inputs)
    )


def _is_part_of_a_sum(graph: Graph, node: Node) -> bool:
    reader = sole_reader(graph, node)
    return reader is not None and _is_sum(reader)


def _terms(graph: Graph, total: Node) -> Iterator[tuple[Node, int]]:
    """Each term with its sign, through the sums inside the sum."""
    waiting = [(total, 1)]
    while waiting:
        node, sign = waiting.pop()
        if node is total or (_is_sum(node) and sole_reader(graph, node)):
            assert isinstance(node.op, ops.Elementwise)
            later = -sign if node.op.operation == "sub" else sign
            waiting += [(each, later) for each in reversed(node.inputs[1:])]
            waiting.append((node.inputs[0], sign))
        else:
            yield node, sign


def _branch(graph: Graph, term: Node, sign: int) -> _Branch:
    """Whatever something else reads has to be computed anyway, so a branch starts after it."""
    start, scalings = scalings_into(graph, term) if sole_reader(graph, term) else (term, ())
    if isinstance(op := start.op, ops.Conv | ops.Linear) and sole_reader(graph, start):
        mode = op.padding_mode if isinstance(op, ops.Conv) and pads_its_input(start) else None
        footprint = _Footprint(explicit_windows(start), groups_of(op), mode)
        return _Branch(term, sign, start.inputs[0], start, scalings, footprint)
    channels, *sizes = term.shape
    footprint = _Footprint((Window(1),) * len(sizes), channels, None)
    return _Branch(term, sign, start, None, scalings, footprint)


def _merges(branches: list[_Branch]) -> Iterator[_Merge]:
    """From the largest branch down, each joins the first merge that it fits."""
    by_source: dict[Node, list[_Merge]] = defaultdict(list)
    for branch in sorted(branches, key=lambda each: (not each.layer, -each.footprint.work)):
        merges = by_source[branch.source]
        for index, (members, footprint) in enumerate(merges[:_MOST_TRIES]):
            both = _covering(footprint, branch.footprint)
            if both and both.work <= footprint.work + branch.footprint.work:
                members.append(branch)
                merges[index] = _Merge(members, both)
                break
        else:
            if branch.layer:
                merges.append(_Merge([branch], branch.footprint))
    return (each for merges in by_source.values() for each in merges if len(each.branches) > 1)


def _covering(one: _Footprint, other: _Footprint) -> _Footprint | None:
    """The smallest footprint that holds both."""
    if one.mode and other.mode and one.mode != other.mode:
        return None
    windows = []
    for left, right in zip(one.windows, other.windows, strict=True):
        if left == right:
            windows.append(left)
            continue
        if left.stride != right.stride or left.same_upper or right.same_upper:
            return None
        before = max(left.before, right.before)
        furthest = max(left, right, key=lambda window: window.taps(0)[-1])
        dilation = gcd(*(tap + before for each in (left, right) for tap in each.taps(0)[:2])) or 1
        kernel = (furthest.taps(0)[-1] + before) // dilation + 1
        windows.append(Window(kernel, left.stride, dilation, before, furthest.after))
    return _Footprint(tuple(windows), gcd(one.groups, other.groups), one.mode or other.mode)


def _shorter_sum(
    total: Node, branches: list[_Branch], merges: list[_Merge], weights: DerivedWeights
) -> Node:
    gone = {id(branch) for merge in merges for branch in merge.branches}
    left = [branch for branch in branches if id(branch) not in gone]
    added = [_merged(merge, weights) for merge in merges]
    added += [branch.term for branch in left if branch.sign > 0]
    subtracted = [branch.term for branch in left if branch.sign < 0]
    result = new_node(ops.Elementwise("add"), added, total.scope) if added[1:] else added[0]
    if subtracted:
        return new_node(ops.Elementwise("sub"), [result, *subtracted], total.scope)
    return result


def _merged(merge: _Merge, weights: DerivedWeights) -> Node:
    branches, (windows, groups, mode) = merge
    source, layer, op = branches[0].source, branches[0].layer, branches[0].op
    assert layer and op
    outputs = layer.shape[0]
    shape = (outputs, source.shape[0] // groups, *(window.kernel for window in windows))
    scalings = [combined(branch.scalings, weights, outputs) for branch in branches]

    def weight() -> Array:
        total = np.zeros(shape, np.float32)
        for branch, (scale, _) in zip(branches, scalings, strict=True):
            if branch.op:
                filters = array_of(branch.op.weight, weights)
            else:
                filters = np.ones((outputs, 1, *[1] * len(windows)), np.float32)
            filters = scaled_filters(filters, (branch.sign * scale).astype(np.float32))
            _add_filters(total, merge.footprint, filters, branch.footprint)
        return total

    def bias() -> Array:
        total = np.zeros(outputs)
        for branch, (scale, shift) in zip(branches, scalings, strict=True):
            own = weights[branch.op.bias.name] if branch.op and branch.op.bias else 0
            total += branch.sign * (own * scale + shift)
        return total.astype(np.float32)

    if isinstance(op, ops.Conv):
        op = replace(op, windows=windows, groups=groups, padding_mode=mode or "zeros")
    has_bias = any((each.op and each.op.bias) or shifts(each.scalings) for each in branches)
    path = layer.scope.path
    op = with_filters(op, path, weights, merge.key, weight, bias if has_bias else None, shape)
    return new_node(op, [source], layer.scope)


def _add_filters(total: Array, whole: _Footprint, filters: Array, part: _Footprint) -> None:
    """Adds a branch's filters to the merged ones, at the taps and the channels that it reads."""
    taps = []
    for outer, inner in zip(whole.windows, part.windows, strict=True):
        first = (outer.before - inner.before) // outer.dilation
        step = inner.dilation // outer.dilation if inner.kernel > 1 else 1
        taps.append(slice(first, first + step * inner.kernel, step))
    # Each group of the merged layer holds several of the branch's, along its diagonal.
    each, (_, inputs, *kernel) = part.groups // whole.groups, filters.shape
    blocks = total.reshape(whole.groups, each, -1, each, inputs, *total.shape[2:])
    diagonal = np.einsum("gaoai...->gaoi...", blocks)
    diagonal[(..., *taps)] += filters.reshape(whole.groups, each, -1, inputs, *kernel)
