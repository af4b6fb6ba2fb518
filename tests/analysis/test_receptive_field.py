"""The derived receptive field, against the extent found by perturbing inputs in PyTorch."""

from fractions import Fraction

import pytest
import torch
from hypothesis import assume, given

import convspec
from tests.oracle import growing
from tests.oracle.comparing import flat_spec
from tests.oracle.options import Options
from tests.oracle.reference import Reference
from tests.support import example, network

LENGTH = 160
_HIDES_A_CHANGE = ("activation", "padding_mode", "value")


class Positive(Reference):
    """With positive weights and no bias, zeros give zeros, and no raised input can cancel."""

    def drawn(self, kind, suffix, shape):
        return torch.ones(shape)


def measured_fields(spec, axis):
    """For each layer, the widest run of inputs along an axis that changes one output position."""
    shape = spec["inputs"]["x"]["shape"]
    raised = torch.eye(shape[axis + 1]).reshape(-1, shape[axis + 1], *[1] * (len(shape) - axis - 2))
    raised = raised.reshape(len(raised), *[1] * (axis + 1), *raised.shape[1:])
    fields = {}
    for name, y in Positive(spec).trace({"x": raised.expand(-1, *shape)}).items():
        changed = (y > 1e-30).movedim(axis + 2, 0).flatten(2).any(2)
        extents = [
            cells[-1] - cells[0] + 1 for row in changed if (cells := row.nonzero()[:, 0].tolist())
        ]
        fields[name] = max(extents, default=0)
    return fields


class Monotone:
    """Grows a network with one long axis, and tracks each tensor's stride along it."""

    def __init__(self, random):
        rank = random.choice((1, 1, 2))
        self.random, self.axis = random, random.randrange(rank)
        sizes = [LENGTH + random.randrange(12) if axis == self.axis else 3 for axis in range(rank)]
        self.grower = growing.Grower(random, rank, sizes=sizes)
        self.strides = {self.grower.add_input("x", channels=1): Fraction(1)}

    def add(self, kind, source, step=1, **options):
        name = self.grower.add(kind, source, **options)
        if name:
            self.strides[name] = self.strides[source or options["of"][0]] * Fraction(step)
        return name

    def along(self, value):
        return value[self.axis] if isinstance(value, list) else value

    def only_along(self, value, elsewhere):
        return [value if axis == self.axis else elsewhere for axis in range(len(self.grower.axes))]

    def mixed(self, source, channels):
        return source and self.add("conv", source, channels=channels, kernel=1, bias=False)

    def layer(self, source):
        kind = self.random.choice([*growing.WINDOWED, "pixel_shuffle", "pixel_unshuffle"])
        drawn = Options(self.random, self.grower.shape(source)).draw(kind)
        options = {key: value for key, value in drawn.items() if key not in _HIDES_A_CHANGE}
        step = self.along(options.get("stride", options["kernel"] if "pool" in kind else 1))
        if kind == "pixel_shuffle":
            wide = self.mixed(source, 2 ** len(self.grower.axes))
            return wide and self.add(kind, wide, Fraction(1, 2), factor=2)
        if kind == "pixel_unshuffle":
            return self.mixed(
                self.add(kind, source, options["factor"], factor=options["factor"]), 1
            )
        if kind == "pad":
            return self.add(kind, source, amount=options["amount"])
        if kind == "upsample":
            scale = self.random.choice((2, 3, 4, 0.5, 0.25))
            mode = self.random.choice(("nearest", "linear") if scale != 3 else ("nearest",))
            return self.add(
                kind, source, 1 / Fraction(scale), scale=self.only_along(scale, 1), mode=mode
            )
        if "weight" in options:
            return None
        if "conv" in kind:
            options |= {"channels": 1, "groups": 1, "bias": False}
        return self.add(kind, source, Fraction(1, step) if "transpose" in kind else step, **options)

    def join(self, source):
        """Upsample to another tensor's stride, then pad and crop to its size."""
        stride = self.strides[source]
        other = self.random.choice(
            [name for name, each in self.strides.items() if stride % each == 0]
        )
        scale = int(stride / self.strides[other])
        grown = self.add("upsample", source, Fraction(1, scale), scale=self.only_along(scale, 1))
        if not grown:
            return None
        axes = zip(self.grower.shape(grown)[1:], self.grower.shape(other)[1:], strict=True)
        padded = self.add(
            "pad", grown, amount=[[0, max(wanted - size, 0)] for size, wanted in axes]
        )
        fitted = padded and self.add("crop", padded, like=other)
        kind = self.random.choice(("add", "concat"))
        return self.mixed(fitted and self.add(kind, None, of=[fitted, other]), 1)

    def grown(self):
        last = "x"
        for _ in range(self.random.randint(2, 6)):
            last = (self.join if self.grower.one_in(3) else self.layer)(last) or last
        self.grower.finished(last)
        return self


@given(growing.drawn(lambda random: Monotone(random).grown()))
def test_the_field_equals_the_extent_found_by_perturbing(grown):
    spec, axis = grown.grower.spec, grown.axis
    assume("identity" not in spec["layers"][0])
    measured, coarsest = measured_fields(spec, axis), 1
    lit, whole = Positive(spec).trace({"x": torch.ones(1, *spec["inputs"]["x"]["shape"])}), True
    for row in convspec.load(spec).summary().layers:
        whole &= bool((lit[row.name] > 0).any(axis + 2).all())
        field, coarsest = row.receptive_field[axis], max(coarsest, row.stride[axis])
        assert row.stride[axis] == grown.strides[row.name]
        # Less is measured once padding alone fills a line of a tensor, or the border clips.
        if whole and field + 4 * coarsest < LENGTH / 2:
            assert field == measured[row.name], row.name
        assert field >= measured[row.name]


CONV = ("conv", {"channels": 1, "kernel": 3, "padding": 1, "bias": False})
POOL = ("max_pool", {"kernel": 4})
LINEAR = {"mode": "linear"}


@pytest.mark.parametrize(
    "layers",
    [
        [CONV, ("adaptive_avg_pool", {"size": 36}), CONV],
        [CONV, ("adaptive_max_pool", {"size": 35}), CONV],
        [CONV, ("upsample", {"scale": 1.5}), CONV],
        [CONV, ("upsample", {"scale": 0.75} | LINEAR), CONV],
        [POOL, ("upsample", {"size": 40}), CONV],
        [POOL, ("upsample", {"like": "x"} | LINEAR), CONV],
        [POOL, ("upsample", {"scale": 2, "align_corners": True} | LINEAR), CONV],
        [POOL, ("conv_transpose", CONV[1] | {"stride": 4, "kernel": 6, "like": "x"}), CONV],
        [("pad", {"amount": 2, "mode": "reflect"}), CONV],
    ],
)
def test_fields_through_layers_that_follow_the_size(layers):
    spec = flat_spec([1, 61], *layers)
    measured = measured_fields(spec, 0)
    for row in convspec.load(spec).summary().layers:
        assert row.receptive_field == (measured[row.name],)


@pytest.mark.parametrize(
    ("branch", "field"),
    [
        ([("conv_transpose", CONV[1])], 3),
        ([("conv_transpose", CONV[1] | {"padding": [[0, 2]]})], 4),
        ([("conv", CONV[1] | {"padding": "causal", "dilation": 2})], 6),
        ([("pad", {"amount": [[0, 8]]}), ("crop", {"like": "x"})], 6),
        ([("pad", {"amount": [[8, 0]]}), ("crop", {"like": "x"})], 6),
    ],
)
def test_branches_that_are_shifted_widen_the_field(branch, field):
    beside = ("conv", CONV[1] | {"from": "x"})
    join = ("add", {"of": [f"n{len(branch) - 1}", f"n{len(branch)}"]})
    spec = flat_spec([1, 30], *branch, beside, join)
    last = convspec.load(spec).summary().layers[-1]
    assert last.receptive_field == (measured_fields(spec, 0)[last.name],) == (field,)


@pytest.mark.parametrize(
    "layer", ["global_avg_pool", "flatten", "instance_norm", {"group_norm": 1}]
)
def test_there_is_no_field_after_a_global_operation(layer):
    rows = network([2, 9, 9], {"max_pool": 2}, layer, "relu").summary().layers
    assert [row.receptive_field for row in rows] == [(2, 2), None, None]


def test_a_field_is_not_clipped_to_the_input():
    conv = {"conv": {"channels": 1, "kernel": [7, 3], "padding": "same", "repeat": 3}}
    assert network([1, 2, 2], conv).summary().layers[-1].receptive_field == (19, 7)


@pytest.mark.parametrize(
    ("name", "field", "stride"), [("alexnet", 195, 32), ("resnet18", 435, 32), ("wavenet", 2048, 1)]
)
def test_fields_of_the_zoo(name, field, stride):
    row = [row for row in example(name).summary().layers if row.receptive_field][-1]
    assert (row.receptive_field[0], row.stride[0]) == (field, stride)
