"""What the tests of the PyTorch back end share."""

from random import Random

import numpy as np
import torch

import convspec
from convspec.weights.initialise import random_inputs, random_weights
from tests.support import relative_error

AWKWARD_NAMES = [
    "type", "forward", "training", "class", "a-b", "слой", "层", "ﬁ", "fi", "_modules", "__x",
    "keys", "type_", "x", "out", "self", "nn", "F", "sum", "2nd",
    "a b", 'say "hi"', "it's", "\\", "{0}", "²", "saved_as", "relu", "max_pool", "weight", "None",
    "#", "center_crop", "f(x)", "a, b]",
]  # fmt: skip


def by_name(net, results):
    return results if isinstance(results, dict) else {next(iter(net.graph.outputs)): results}


def sample(net, batch=2, seed=0):
    arrays = random_inputs(net.graph, batch, np.random.default_rng(seed))
    return [torch.from_numpy(each) for each in arrays.values()]


def saved_keys(module):
    return {key for key in module.state_dict() if not key.endswith(".num_batches_tracked")}


def loss_of(net, results):
    """Every output counts, and no gradient cancels by symmetry."""
    return sum((y - 0.5).square().mean() for y in by_name(net, results).values())


def largest_error(net, module, session, inputs):
    with torch.no_grad():
        expected = by_name(net, module.eval()(*inputs))
    actual = by_name(net, session(*(each.numpy() for each in inputs)))
    assert list(actual) == list(expected) == list(net.graph.outputs)
    return max(relative_error(actual[name], expected[name]) for name in expected)


def assert_faithful(net):
    """The module has the spec's weights, computes what NumPy does, and trains all that it may."""
    weights, inputs = random_weights(net.graph), sample(net)
    module = net.to_torch()
    assert saved_keys(module) == set(weights)
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
    assert largest_error(net, module, net.session(weights or None, backend="numpy"), inputs) < 1e-4
    assert_all_get_gradients(net, module, inputs)
    return module


def assert_all_get_gradients(net, module, inputs):
    """DistributedDataParallel waits for ever on a trainable parameter that gets none."""
    trainable = [each.requires_grad for each in module.parameters()]
    loss = loss_of(net, module.eval().requires_grad_()(*inputs))
    if loss.requires_grad:
        loss.backward()
    assert [each.grad is not None for each in module.parameters()] == trainable


def assert_trains_and_compiles(net, folder):
    """From the written file, through one optimiser step and a checkpoint, to onnxruntime."""
    namespace = {}
    exec(net.torch(), namespace)
    module, weights, inputs = namespace["Net"](), random_weights(net.graph), sample(net)
    assert saved_keys(module) == set(weights)
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
    assert sum(each.numel() for each in module.parameters()) == net.summary().params
    torch.manual_seed(0)
    if weights:
        loss_of(net, module(*inputs)).backward()
        assert all(each.grad is not None for each in module.parameters())
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1)
        torch.optim.SGD(module.parameters(), lr=0.05).step()
        torch.save(module.state_dict(), folder / "trained.pt")
    session = net.session(folder / "trained.pt" if weights else None)
    error = largest_error(net, module, session, inputs)
    assert error < 1e-4
    # The comparison would notice the weights from before the step, or another input.
    if weights:
        assert largest_error(net, module, net.session(weights), inputs) > 1e-3
    others = [each.numpy() for each in sample(net, seed=1)]
    assert largest_error(net, module, lambda *_: session(*others), inputs) > 1e-3
    return error


class Nesting:
    """Random lists within lists, whose layers all keep one shape so that any can read any other."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.blocks = {}

    def network(self):
        """A network, cut at some layers one time in three."""
        choose = self.random.choice
        for name in self.random.sample(["unit", "net", "a-b", "块", "tensor"], 2):
            inputs = choose([["input"], ["input"], ["main", choose(AWKWARD_NAMES)]])
            layers, inner = self.layers(inputs, [], 2, taken=inputs, in_block=True)
            self.blocks[name] = {"inputs": inputs, "args": {"k": 1}, "layers": layers}, inner
        inputs = choose([["image"], self.random.sample(AWKWARD_NAMES, 2)])
        layers, paths = self.layers(inputs, [], 3, taken=inputs)
        spec = {
            "inputs": {name: {"shape": [2, 5], **choose([{}, {"std": 2}])} for name in inputs},
            "blocks": {name: block for name, (block, _) in self.blocks.items()},
            "layers": [*layers, "tanh"],
        }
        some = self.random.sample(paths, min(len(paths), choose([1, 2, 3])))
        way = choose(["last", "listed", "cut"]) if some else "last"
        spec |= {"outputs": some} if way == "listed" else {}
        return convspec.load(spec, outputs=some if way == "cut" else None)

    def layers(self, visible, twins, depth, taken=(), in_block=False):
        """A list, and the paths that lead into it."""
        choose, layers, paths, twins = self.random.choice, [], [], list(twins)
        names = [each for each in AWKWARD_NAMES if each not in taken]
        for name in self.random.sample(names, choose([1, 2, 3, 4])):
            visible = [each for each in visible if each.split(".")[0] != name] or ["input"]
            twins = [each for each in twins if each[0] != name]
            known = ["previous", *visible, *paths]
            kind, options, inner = self.layer(known, twins, depth, in_block)
            if twins and choose([0, 0, 1]):
                shared, kind, options, inner = choose(twins)
                options = options | {"share": shared}
                options |= {"dilation": 2} if kind == "conv" and choose([0, 1]) else {}
            if kind in self.blocks:
                sources = [choose(known[:1] * 3 + known) for _ in self.blocks[kind][0]["inputs"]]
                options = options | {"from": sources}
            elif "of" not in options and choose([0, 0, 0, 1]):
                options = options | {"from": choose(known)}
            if not choose([0, 1, 1]):
                layers.append({kind: options})
            elif kind != "sequence" and "share" not in options and choose([0, 0, 1]):
                layers.append({kind: options | {"name": name, "repeat": 2}})
                paths += [name, f"{name}.0", *(f"{name}.0.{each}" for each in inner)]
            else:
                layers.append({kind: options | {"name": name}})
                paths += [name, *(f"{name}.{each}" for each in inner)]
                if kind in ("conv", "batch_norm", *self.blocks):
                    plain = {key: options[key] for key in options.keys() - {"from", "share"}}
                    twins.append((name, kind, plain, inner))
        return layers, paths

    def layer(self, known, twins, depth, in_block):
        choose = self.random.choice
        kinds = ["conv", "conv", "batch_norm", "elu", "max_pool", "add", "upsample"]
        kind = choose(kinds + ["sequence", *self.blocks] * 2 * bool(depth))
        if kind == "sequence":
            # Its own names may hide those outside, so only some of these are offered to it.
            outer = self.random.sample(known[1:], min(2, len(known) - 1))
            twins = twins[-1:]
            taken = [each.split(".")[0] for each in outer] + [each[0] for each in twins]
            layers, inner = self.layers(outer, twins, depth - 1, taken, in_block)
            return kind, {"layers": layers}, inner
        if kind in self.blocks:
            return kind, {"k": choose([1, 2, 3])}, self.blocks[kind][1]
        conv = {"channels": 2, "kernel": "$k" if in_block else choose([2, 3]), "padding": "same"}
        options = {
            "conv": conv | choose([{}, {"activation": "tanh"}]),
            "max_pool": {"kernel": 3, "stride": 1, "padding": 1},
            "add": {"of": ["previous", choose(known)]},
            "upsample": {"like": choose(known)},
        }
        return kind, options.get(kind, {}), []
