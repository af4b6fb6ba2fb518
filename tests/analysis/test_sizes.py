"""The derived input sizes, against a trial of every size in PyTorch."""

import copy
import re
from math import lcm

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import convspec
from convspec.arithmetic.formula import Axis, Formula
from convspec.arithmetic.rule import describe
from convspec.arithmetic.size import Condition, Size
from convspec.arithmetic.sizeset import SizeSet
from convspec.arithmetic.solve import valid_sizes
from tests.oracle import growing
from tests.oracle.comparing import flat_spec
from tests.oracle.layers import RejectedError
from tests.oracle.reference import Reference
from tests.support import errors_of, example, network

MOST = 10_000
AXIS = Axis("n", 20, True)
_HOLD_CHANNELS = (
    "conv", "conv_transpose", "instance_norm", "group_norm", "layer_norm", "local_response_norm",
    "pixel_shuffle", "pixel_unshuffle", "channel_shuffle",
)  # fmt: skip


def members(rule, largest):
    """The sizes that a person reads in a rule."""
    found = set()
    for part in rule.split(", or "):
        numbers = [int(each) for each in re.findall(r"\d+", part)]
        if part == "any size" or part.endswith("or more"):
            found |= set(range(numbers[0] if numbers else 1, largest + 1))
        elif part.endswith("…"):
            found |= set(range(numbers[0], largest + 1, numbers[1] - numbers[0]))
        elif "j" in part:
            last = numbers.pop() if "up to" in part else largest
            for first in range(numbers[0], numbers[-2] + 1):
                found |= set(range(first, last + 1, numbers[-1]))
        elif part != "none":
            found |= set(range(numbers[0], numbers[-1] + 1))
    return sorted(each for each in found if each <= largest)


def trials(reference, axis, largest):
    """Every tensor's shape, at each size at which PyTorch runs with the same weights."""
    shapes = {}
    for size in range(1, largest + 1):
        try:
            values = reference.trace(reference.sample(1, **{axis: size}))
        except RejectedError:
            continue
        shapes[size] = {name: value.shape[1:] for name, value in values.items()}
    return shapes


def changes_a_role(spec, declared, shapes):
    """Sizes that run by accident, and that the rule may leave out: a join stretches the operand
    that was the larger, or a layer that works on channels gets another number of them."""
    previous = next(iter(spec["inputs"]))
    for layer in spec["layers"]:
        ((kind, options),) = layer.items()
        name, source = options["name"], options.get("from", previous)
        if kind in _HOLD_CHANNELS and shapes[source][0] != declared[source][0]:
            return True
        if kind == "reshape" and "like" in options and shapes[name][0] != declared[name][0]:
            return True
        for operand in options["of"] if options.get("broadcast", kind in ("mul", "matmul")) else ():
            sides = shapes[operand], shapes[name], declared[operand], declared[name]
            axes = [*zip(*sides, strict=True)][: -2 if kind == "matmul" else None]
            if any(own < result and was == result_was for own, result, was, result_was in axes):
                return True
        previous = name
    return False


def assert_sizes_equal_the_trials(spec):
    reference = Reference(spec)
    assert reference.works()
    net = convspec.load(spec)
    axes, dims = net.sizes().axes, [size for node in net.graph.nodes for size in node.dims]
    squares = any(len(size.along(axis)) > 1 for size in dims for axis in net.graph.axes)
    for axis in (each for each in axes if each.dynamic):
        largest = axis.declared + 48 // len(axes)
        shapes, valid = trials(reference, axis.name, largest), axis.valid(largest)
        assert valid == [
            size
            for size in shapes
            if size in axis or not changes_a_role(spec, shapes[axis.declared], shapes[size])
        ]
        assert members(axis.rule, largest) == valid
        for name in spec["outputs"]:
            for size in valid:
                changed = [
                    now
                    for now, was in zip(
                        shapes[size][name], shapes[axis.declared][name], strict=True
                    )
                    if now != was
                ]
                if name in axis.outputs:
                    printed = eval(axis.outputs[name], {axis.name: size})
                    assert printed in (changed or shapes[size][name]), axis.outputs
                else:
                    # A product of an axis with itself has no formula.
                    assert not changed or squares


@pytest.mark.slow
@given(growing.strided_networks())
def test_sizes_of_a_strided_network_equal_a_trial_of_every_size(spec):
    assert_sizes_equal_the_trials(spec)


@given(growing.branching_networks(dynamic=True) | growing.single_layers(dynamic=True))
def test_sizes_of_any_network_equal_a_trial_of_every_size(spec):
    assert_sizes_equal_the_trials(spec)


@given(growing.strided_networks(), st.integers(1, 80))
def test_sizes_do_not_depend_on_the_declared_size_even_if_it_fails(spec, start):
    assume(not any("flatten" in layer or "mul" in layer for layer in spec["layers"]))
    # As with `mul`, a size of 1 may run by accident, and the rule leaves that out.
    assume(not any(each.get("broadcast") for layer in spec["layers"] for each in layer.values()))
    axes = convspec.load(spec).sizes().axes
    axis = next(each for each in axes if each.dynamic)
    other = next((size for size in range(start, 200) if size not in axis), start)
    moved = copy.deepcopy(spec)
    shape = moved["inputs"]["x"]["shape"]
    shape[shape.index(f"{axis.name}={axis.declared}")] = f"{axis.name}={other}"
    net = convspec.load(moved, check=False)
    assert net.ok == (other in axis) == Reference(moved).works()
    assert [each.sizes for each in net.sizes().axes] == [each.sizes for each in axes]


def test_a_failing_size_is_told_its_neighbours():
    sizes = example("unet", input=[3, 200, 256], check=False).sizes()
    assert [axis.rule for axis in sizes.axes] == ["16, 32, 48, …"] * 2
    assert "the declared 200 does not work; try 192 or 208" in str(sizes)


def test_a_gate_is_still_the_one_broadcast_when_the_declared_size_is_too_small():
    layers = [{"max_pool": {"name": "pooled", "kernel": 8}}, "global_avg_pool", {"mul": "pooled"}]
    net = convspec.load({"input": [2, 5], "layers": layers}, check=False)
    assert net.sizes().axes[0].rule == "8 or more"


def test_no_size_works_where_fixed_sizes_disagree():
    spec = flat_spec([2, 9], ("adaptive_avg_pool", {"size": 4}), ("crop", {"size": 5}))
    assert convspec.load(spec, check=False).sizes().axes[0].rule == "none"


def test_flattened_tensors_that_are_joined_both_count():
    flatten, twice = ("flatten", {}), ("concat", {"of": ["n0", "n0"]})
    spec = flat_spec([1, "L=6"], flatten, twice, ("reshape", {"shape": [4, -1]}))
    assert convspec.load(spec).sizes().axes[0].rule == "2, 4, 6, …"
    assert_sizes_equal_the_trials(spec)


def test_the_valid_unet():
    for axis in example("unet_valid").sizes().axes:
        (formula,) = axis.outputs.values()
        assert [eval(formula, {axis.name: size}) for size in (188, 572, 587)] == [4, 388, 388]
        assert axis.rule == "188 or more"


def codec(strides, length):
    """Down by each stride and up again, then added to the input."""
    down = [("conv", {"channels": 1, "kernel": each, "stride": each}) for each in strides]
    up = [("upsample", {"scale": each}) for each in reversed(strides)]
    return flat_spec(
        [1, f"L={length}"], *down, *up, ("add", {"of": ["x", f"n{2 * len(strides) - 1}"]})
    )


@pytest.mark.parametrize(
    ("strides", "rule"),
    [
        ([2, 4, 5, 8, 8], "2560, 5120, 7680, …"),
        ([4096], "4096, 8192, 12288, …"),
        ([1000, 1000, 1000], "1000000000, 2000000000, 3000000000, …"),
    ],
)
def test_audio_strides(strides, rule):
    assert convspec.load(codec(strides, 48001), check=False).sizes().axes[0].rule == rule


def test_an_audio_rule_holds_in_pytorch():
    reference = Reference(codec([2, 4, 5, 8, 8], 2560))
    sizes = [size + step for size in (1280, 2560, 5120, 7680) for step in (-1, 0, 1)]
    assert [size for size in sizes if reference.works(L=size)] == [2560, 5120, 7680]


def test_branches_with_large_coprime_strides():
    layers = []
    for stride in (1009, 4096, 2205):
        layers += [
            {"avg_pool": {"kernel": stride, "from": "input"}},
            {"upsample": stride},
            {"add": "input"},
        ]
    net = convspec.load({"input": [1, 48000], "layers": layers}, check=False)
    period = 1009 * 4096 * 2205
    assert net.sizes().axes[0].valid(2 * period) == [period, 2 * period]


def test_a_fixed_axis_has_sizes_too():
    net = network([1, 10, 7], {"max_pool": [4, 2]}, "flatten", {"linear": 1})
    assert [axis.rule for axis in net.sizes().axes] == ["8 to 11", "6 to 7"]


_STEPS = st.lists(st.tuples(st.integers(1, 3), st.integers(-7, 7), st.integers(1, 5)), max_size=3)


def stepped(size, steps):
    """The same arithmetic on an integer or on a `Size`."""
    for factor, shift, divisor in steps:
        size = (size * factor + shift) // divisor
    return size


def symbolic(steps):
    return stepped(Size(AXIS.size, (Formula(AXIS),)), steps)


@given(_STEPS)
def test_a_formula_equals_its_arithmetic(steps):
    (formula,) = symbolic(steps).formulas
    low, high = formula.intercepts
    for n in range(1, 150):
        value = stepped(n, steps)
        assert formula.at(n) == eval(str(formula), {"n": n}) == value
        assert low <= value - formula.slope * n <= high
        assert formula.at(n + formula.period) - value == formula.slope * formula.period
        first = formula.first_reaching(value)
        assert stepped(first - 1, steps) < value <= stepped(first, steps)


@given(_STEPS, _STEPS, st.integers(-3, 3), st.none() | st.integers(0, 3), st.booleans())
def test_a_condition_is_solved_exactly(left, right, low, width, broadcasts):
    high = None if width is None else low + width
    condition = Condition(symbolic(left), symbolic(right), low, high, broadcasts)

    def holds(n):
        gap = stepped(n, left) - stepped(n, right)
        within = low <= gap and (high is None or gap <= high)
        return within or (broadcasts and stepped(n, right) == 1)

    solved = valid_sizes([condition], AXIS, MOST)
    assert list(solved.up_to(600)) == list(filter(holds, range(1, 601)))
    assert all(solved.has(n) == holds(n) for n in range(10**9, 10**9 + 30))


_FEW_STEPS = _STEPS.map(lambda steps: steps[:2])


@given(_FEW_STEPS, _FEW_STEPS, _FEW_STEPS, _FEW_STEPS)
def test_a_sum_of_sizes_is_one_exact_formula(first, second, after, other):
    def total(n):
        return stepped(stepped(n, first) + stepped(n, second), after) + stepped(n, first)

    size = total(symbolic([]))
    (formula,) = size.formulas
    low, high = formula.intercepts
    for n in range(1, 12):
        assert formula.at(n) == eval(str(formula), {"n": n}) == total(n)
        assert low <= total(n) - formula.slope * n <= high
        assert formula.at(n + formula.period) - total(n) == formula.slope * formula.period
        least = formula.first_reaching(total(n))
        assert total(least - 1) < total(n) <= total(least)
    solved = valid_sizes([Condition(size, symbolic(other), 0, None)], AXIS, 100 * MOST)
    assert list(solved.up_to(99)) == [n for n in range(1, 100) if total(n) >= stepped(n, other)]


def test_sums_of_sums_are_refused_before_they_double_without_end():
    pool = {"max_pool": {"kernel": 2, "padding": 1}}
    layers = [pool, {"concat": {"of": "input", "axis": 1}}, {"upsample": 0.7}]
    spec = {"input": [1, 99], "layers": [{"sequence": {"repeat": 200, "layers": layers}}]}
    assert [each.code for each in errors_of(convspec.load, spec)] == ["limit-exceeded"]


@st.composite
def size_sets(draw):
    """A `SizeSet`, and a plain set with its members below 400."""
    head = draw(st.lists(st.booleans(), max_size=20))
    cycle = draw(st.lists(st.booleans(), min_size=1, max_size=6)) * draw(st.integers(1, 2))
    runs = [(n, n + 1) for n, member in enumerate(head + cycle, 1) if member]
    plain = {n for n, member in zip(range(1, 400), head + cycle * 400, strict=False) if member}
    return SizeSet.of(runs, len(head) + 1, len(cycle), MOST), plain


@given(size_sets(), size_sets(), st.integers(1, 100))
def test_size_sets_behave_as_sets(first, second, size):
    (ours, our_members), (theirs, their_members) = first, second
    for sizes, plain in [
        first,
        (ours.intersection(theirs, MOST), our_members & their_members),
        (ours.union(theirs, MOST), our_members | their_members),
        (ours.complement(MOST), set(range(1, 400)) - our_members),
    ]:
        assert list(sizes.up_to(399)) == members(describe(sizes), 399) == sorted(plain)
        assert (sizes.has(size), sizes.empty) == (size in plain, not plain)
        below, above = (sorted(n for n in plain if side * (n - size) > 0) for side in (-1, 1))
        assert sizes.nearest(size) == below[-1:] + above[:1]
        assert lcm(ours.period, theirs.period) % sizes.period == 0
    assert ours.complement(MOST).complement(MOST) == ours
