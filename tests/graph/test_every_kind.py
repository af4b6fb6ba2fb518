"""Every layer kind goes through every stage, and what its ops say of themselves is true."""

import pkgutil
from dataclasses import FrozenInstanceError, replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given

import convspec
from convspec.backends.numpy import Interpreter
from convspec.graph import ops
from convspec.graph.ops.base import BaseOp, UnaryOp
from convspec.graph.space import POINTWISE
from convspec.language import kinds
from convspec.language.kinds import KINDS, kinds_in
from convspec.language.kinds.joining import Join
from convspec.weights.initialise import random_inputs, random_weights
from tests.backends.torch_support import assert_faithful
from tests.compiler.tuning.support import favouring, lowered
from tests.oracle import growing
from tests.oracle.reference import Reference
from tests.support import network


def network_of(kind, folder):
    """The manual's example. It reads positive values, and a join two branches that differ."""
    shape, value, _ = KINDS[kind].examples[kind]
    layers = [] if kind == "embedding" else ["sigmoid: {name: near}"]
    if issubclass(KINDS[kind], Join):
        layers += ["conv: {channels: 8, kernel: 7, padding: same, activation: sigmoid}"]
        value = "[near, previous]"
    path = folder / "spec.yaml"
    lines = [f"  - {layer}" for layer in (*layers, f"{kind}: {value}")]
    path.write_text("\n".join([f"input: {shape}", "layers:", *lines]))
    return convspec.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_goes_through_every_stage(kind, tmp_path):
    net = network_of(kind, tmp_path)
    assert_faithful(net)
    assert set(lowered(net, favouring("direct"))) <= {"direct"}
    assert_traits_are_true(net.graph)
    assert net.draw().startswith("<svg")
    if kind in (*ops.OPERATIONS, "concat"):
        assert net.summary().layers[-1].receptive_field == (7, 7)


def test_every_class_is_listed_under_its_kinds():
    modules = [each.name for each in pkgutil.iter_modules(kinds.__path__)]
    assert {kind: layer for each in modules for kind, layer in kinds_in(each).items()} == dict(
        KINDS
    )


def test_every_op_comes_from_some_kind(tmp_path):
    used = {type(node.op) for kind in KINDS for node in network_of(kind, tmp_path).graph.nodes}
    assert used | {ops.Normalize} == set(get_args(ops.Op))


@given(growing.single_layers() | growing.branching_networks())
def test_the_traits_are_true_with_any_options(spec):
    reference = Reference(spec)
    assume(reference.works() and reference.is_stable(reference.sample()))
    assert_traits_are_true(convspec.load(spec).graph)


def assert_traits_are_true(graph):
    """Runs each op alone, and compares what it does with what it says."""
    generator = np.random.default_rng(0)
    interpreter = Interpreter(graph, random_weights(graph), np.float64)
    for node, value in interpreter.trace(random_inputs(graph, 1, generator)):
        assert value.dtype == (np.int64 if node.dtype == "int64" else np.float64)
        if not node.inputs or node.inputs[0].dtype == "int64":
            continue

        def run(arrays, op=node.op):
            return interpreter.compute(op, *arrays)

        given = [generator.uniform(0.5, 2, (1, *each.shape)) for each in node.inputs]
        read = len(node.operands)
        np.testing.assert_array_equal(run(given[:read] + [-x for x in given[read:]]), run(given))
        if node.op.keeps_zero:
            zeros = run([0 * x for x in given])
            # A max pool gives -inf for a window that holds only padding.
            assert not zeros[zeros != -np.inf].any(), node
        for operand in range(read):
            assert_reads_only_what_it_says(node, operand, run, given, generator)
        for axis in range(len(node.spatial) if read == len(given) else 0):
            assert_any_piece_gives_the_same(node, axis, run, given)


def assert_reads_only_what_it_says(node, operand, run, given, generator):
    shape = node.inputs[operand].shape
    for _ in range(3):
        cell = generator.integers(shape).tolist()
        nudged = [x.copy() for x in given]
        nudged[operand][0, *cell] += 10
        changed = np.argwhere(~np.isclose(run(nudged), run(given), 1e-5, equal_nan=True)[0])
        if node.op.per_value and shape == node.shape:
            assert changed.tolist() in ([], [cell]), node
        for axis, size in enumerate(shape[1:]):
            space = node.space(axis, operand)
            if space.kind == "global" or space.mirrors:
                continue
            for position in set(changed[:, axis + 1].tolist()):
                cells = space.reading.cells(position) if space.reading else [position]
                if isinstance(node.op, ops.Resize) and space.kind == "sized":
                    # PyTorch places a cell in float32, which can round it into the next.
                    cells = range(cells[0] - 1, cells[-1] + 2)
                assert cell[axis + 1] in np.clip(cells, 0, size - 1), node


def assert_any_piece_gives_the_same(node, axis, run, given):
    """Away from the borders, a local op does not notice that its input has lost its start."""
    spaces = [node.space(axis, operand) for operand in range(len(given))]
    if any(space.kind not in ("pointwise", "local") for space in spaces):
        return
    period, step, cells = spaces[0].reading or (1, 1, lambda position: [position])
    size = node.inputs[0].shape[axis + 1]
    inside = [
        position
        for position in range(period, node.shape[axis + 1])
        if cells(position) and cells(position)[0] >= step and cells(position)[-1] < size
    ]
    if not inside:
        return
    try:
        piece = run([x.take(range(step, size), axis + 2) for x in given])
    except ValueError:
        return  # The piece is too small for this op.
    inside = [position for position in inside if position - period < piece.shape[axis + 2]]
    np.testing.assert_allclose(
        piece.take([position - period for position in inside], axis + 2),
        run(given).take(inside, axis + 2),
        atol=1e-5,
        err_msg=repr(node),
    )


@pytest.mark.parametrize(
    ("layer", "op", "trait", "lie"),
    [
        ("softplus", ops.Activation, "keeps_zero", True),
        ("layer_norm", ops.LayerNorm, "per_value", True),
        ({"maximum": "input"}, ops.Elementwise, "reads", "one"),
        ({"max_pool": {"kernel": 3, "stride": 1}}, ops.Pool, "space", lambda *_: POINTWISE),
        ({"permute": [0, 2, 1]}, ops.Permute, "space", lambda *_: POINTWISE),
    ],
)
def test_a_false_trait_is_noticed(layer, op, trait, lie, monkeypatch):
    graph = network([4, 9, 9], "tanh", layer).graph
    monkeypatch.setattr(op, trait, lie)
    with pytest.raises(AssertionError):
        assert_traits_are_true(graph)


def test_an_op_cannot_be_built_without_its_traits():
    class Silent(BaseOp):
        pass

    with pytest.raises(TypeError, match=r"dims.*dtype.*family.*keeps_zero.*reads.*space"):
        Silent()


def test_an_op_cannot_be_given_an_input_that_it_does_not_read(monkeypatch):
    monkeypatch.setattr(ops.Elementwise, "reads", UnaryOp.reads)
    with pytest.raises(AssertionError, match="reads one"):
        network([4], "tanh", {"maximum": "input"})


def test_ops_are_frozen_values():
    op = ops.Slice(1, 2)
    assert {op, ops.Slice(1, 2), replace(op, axis=1)} == {op, ops.Slice(1, 2, 1)}
    assert ops.PixelShuffle(2) != ops.PixelUnshuffle(2)
    with pytest.raises(FrozenInstanceError):
        op.start = 0
    for mistake in (ops.Conv, lambda: ops.Slice(1, 2, typo=4)):
        with pytest.raises(TypeError):
            mistake()


def test_a_graph_prints_a_line_for_each_node():
    conv = {"name": "stem", "channels": 2, "kernel": 3, "padding": 1, "activation": "relu"}
    assert str(network([2, 8], {"conv": conv}, {"maximum": "input"}).graph).splitlines() == [
        "%input: 2×8 = Input(float32)",
        "%stem: 2×8 = Conv(%input, windows=[kernel 3 before 1 after 1], groups=1, "
        "weight=stem.weight, bias=stem.bias)",
        "%stem#2: 2×8 = Activation(%stem, function=relu)",
        "%1: 2×8 = Elementwise(%stem#2, %input, operation=maximum)",
        "output output = %1",
    ]


@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        ({"conv": {"channels": 1, "kernel": 1}}, "pointwise"),
        ({"reduce": {"op": "sum", "over": [0, 2]}}, "pointwise"),
        ({"pad": {"amount": 1, "mode": "reflect"}}, "local"),
        ({"upsample": 3}, "local"),
        ({"upsample": 41}, "sized"),
        ({"upsample": {"size": 16}}, "sized"),
        ({"upsample": {"scale": 2, "mode": "linear", "align_corners": True}}, "sized"),
        ({"pad": {"amount": 1, "mode": "circular"}}, "sized"),
        ({"max_pool": {"kernel": 3, "stride": 2, "padding": "same_upper"}}, "sized"),
        ({"adaptive_avg_pool": 4}, "sized"),
        ("coordinates", "sized"),
        ({"group_norm": 1}, "global"),
        ({"softmax": {"axis": 1}}, "global"),
        ({"reshape": [2, -1]}, "global"),
    ],
)
def test_how_the_rows_are_read(layer, kind):
    assert network([2, 8, 8], layer).graph.nodes[-1].space(0).kind == kind
