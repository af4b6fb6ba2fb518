"""Change one thing in a random spec, and verify it against the unchanged spec's model.

Whether the change alters the result is settled by the PyTorch oracle, on inputs of its own.
`python -m tests.runtime.mutation N` prints the tally for N networks.
"""

import copy
import math
import sys
import tempfile
from collections import Counter
from itertools import count, product
from pathlib import Path
from random import Random
from typing import NamedTuple

import onnx
import torch

import convspec
from tests.oracle import growing
from tests.oracle.layers import ACTIVATIONS, RejectedError
from tests.oracle.reference import Reference, size_of

#: `verify` allows 1e-4, and the oracle's best input is not its own, so it is held to this.
ALTERS = 1e-3
MAGNITUDES = (0.01, 0.1, 1, 10, 100, 255)
NORMS = ("batch_norm", "instance_norm", "group_norm", "layer_norm")
POOLS = ("max_pool", "avg_pool")
_ALIKE = {
    "relu": "relu6", "relu6": "relu", "silu": "hard_swish", "hard_swish": "silu", "gelu": "silu",
    "sigmoid": "hard_sigmoid", "hard_sigmoid": "sigmoid", "mish": "silu", "leaky_relu": "relu",
}  # fmt: skip


def padding(random, kind, options):
    if kind == "conv" and options.get("padding") and random.random() < 0.3:
        modes = ("zeros", "reflect", "replicate", "circular")
        return kind, options | {"padding_mode": random.choice(modes)}
    if kind == "avg_pool" and random.random() < 0.3:
        return kind, options | {"count_include_pad": not options.get("count_include_pad", True)}
    if kind in ("conv", "conv_transpose", *POOLS):
        amount = random.choice([0, 1, 2, "same_upper", "half", "causal"])
        return kind, options | {"padding": amount}
    return None


def ceil_mode(random, kind, options):
    return kind in POOLS and (kind, options | {"ceil_mode": not options.get("ceil_mode")})


def eps(random, kind, options):
    return kind in NORMS and (kind, options | {"eps": random.choice([1e-6, 1e-5, 1e-4, 1e-3])})


def activation(random, kind, options):
    def other(function):
        return _ALIKE.get(function) or random.choice(sorted(_ALIKE))

    if kind in ACTIVATIONS:
        return other(kind), {key: options[key] for key in ("name", "from") if key in options}
    if "activation" in options:
        return kind, options | {"activation": other(options["activation"])}
    return None


def resize_mode(random, kind, options):
    if kind != "upsample":
        return None
    plain = {key: value for key, value in options.items() if key not in ("mode", "align_corners")}
    ways = [{}, {"mode": "linear"}, {"mode": "linear", "align_corners": True}]
    return kind, plain | random.choice(ways)


def operand_order(random, kind, options):
    return kind in ("sub", "concat") and (kind, options | {"of": options["of"][::-1]})


CHANGES = (padding, ceil_mode, eps, activation, resize_mode, operand_order)


class Outcome(NamedTuple):
    """`effect` is the oracle's largest difference, as a share of the output's largest value."""

    seed: int
    change: str
    effect: float
    is_caught: bool
    is_unchanged_refused: bool


def mutant(seed):
    """A spec, its weights, and a valid spec for the same weights that differs in one thing."""
    change = CHANGES[seed % len(CHANGES)]
    for attempt in count():
        random = Random(f"{seed} {attempt}")
        if random.random() < 0.2:
            spec = growing.strided_network(random)
        else:
            grow = random.choice([growing.branching_network, growing.fusible_network])
            spec = grow(random, dynamic=random.random() < 0.6)
        index = random.randrange(len(spec["layers"]))
        for layer in spec["layers"][index:]:
            ((kind, options),) = layer.items()
            new = change(random, kind, options)
            if new and new != (kind, options) and options["name"] in _live_layers(spec):
                changed = copy.deepcopy(spec)
                changed["layers"][spec["layers"].index(layer)] = dict([new])
                if weights := _weights_for_both(spec, changed):
                    return spec, changed, weights
                break
    raise AssertionError


def _live_layers(spec):
    network = convspec.load(spec, check=False)
    return {node.scope.path for node in network.graph.live} if network.ok else set()


def _weights_for_both(spec, changed):
    first, second = Reference(spec), Reference(changed)
    try:
        first(first.sample(1))
        second.weights = dict(first.weights)
        second(second.sample(1))
        for each in (spec, changed):
            convspec.load(each).check(weights=first.weights)
    except (RejectedError, convspec.SpecError):
        return None
    return first.weights


def effect(spec, changed, weights):
    """At the declared size on every magnitude, and at every valid size up to 48 on three."""
    first, second = Reference(spec), Reference(changed, seed=1)
    first.weights, second.weights = dict(weights), dict(weights)
    worst = 0
    for sizes in [{}, *_valid_sizes(changed)]:
        kinds = list(product((0.01, 1, 255) if sizes else MAGNITUDES, (False, True)))
        inputs = second.sample(len(kinds), **sizes)
        for x, (index, (top, signed)) in product(inputs.values(), enumerate(kinds)):
            if x.is_floating_point():
                x[index].uniform_(-top if signed else 0, top, generator=second.random)
        try:
            wanted = second(inputs)
        except RejectedError:
            continue
        try:
            worst = max(worst, *map(_share, first(inputs).values(), wanted.values()))
        except RejectedError:
            return math.inf
        if worst > 10 * ALTERS:
            break
    return worst


def _valid_sizes(spec):
    axes = [axis for axis in convspec.load(spec).sizes().axes if axis.dynamic]
    valid = {axis.name: axis.valid(48 if len(axes) < 3 else 14) or [axis.declared] for axis in axes}
    declared = {axis.name: size_of(axis.declared) for axis in axes}
    return [declared | {name: size} for name, sizes in valid.items() for size in sizes]


def _share(actual, expected):
    """Float32 cannot hold an output to a share of itself once it is nearly nothing."""
    if actual.shape != expected.shape:
        return math.inf
    gap = torch.nan_to_num(actual - expected, nan=0).abs().flatten(1).amax(1)
    scale = torch.nan_to_num(expected, 0, 0, 0).abs().flatten(1).amax(1)
    return float((gap / scale.clamp(min=1e-4)).max())


def anonymous(model):
    """As another exporter might have written it: no names, shapes or metadata of ours."""
    model.producer_name = "other"
    del model.graph.value_info[:], model.metadata_props[:]
    kept = {output.name for output in model.graph.output}
    inner = [name for node in model.graph.node for name in node.output if name not in kept]
    names = {name: f"t{index}" for index, name in enumerate(inner)}
    for node in model.graph.node:
        node.input[:] = [names.get(each, each) for each in node.input]
        node.output[:] = [names.get(each, each) for each in node.output]


def outcome(seed, folder):
    spec, changed, weights = mutant(seed)
    path = Path(folder, "model.onnx")
    convspec.load(spec).compile(path, weights=weights)
    if seed // len(CHANGES) % 2:
        model = onnx.load(path)
        anonymous(model)
        onnx.save(model, path)

    def is_refused(each):
        try:
            convspec.load(each).verify(weights, onnx=path)
        except convspec.SpecError:
            return True
        return False

    change = CHANGES[seed % len(CHANGES)].__name__
    found = effect(spec, changed, weights)
    return Outcome(seed, change, found, is_refused(changed), is_refused(spec))


def main(networks, first=0):
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + networks):
            result = outcome(seed, folder)
            size = "over 1e-3" if result.effect > ALTERS else "1e-4 to 1e-3"
            size = size if result.effect > ALTERS / 10 else "under 1e-4"
            tally[f"changes {size}"] += 1
            tally[f"changes {size}, caught"] += result.is_caught
            tally["unchanged pairs refused"] += result.is_unchanged_refused
            if result.is_unchanged_refused or (size != "under 1e-4" and not result.is_caught):
                print(result, flush=True)
    for what, number in sorted(tally.items()):
        print(f"{number:5}  {what}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
