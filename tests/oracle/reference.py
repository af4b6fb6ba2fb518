"""Runs a flat spec in PyTorch: a mapping with `inputs`, named `layers` and `outputs`."""

import math

import torch

from tests.oracle.layers import ACTIVATIONS, JOINS, KINDS, RejectedError, join, need, per_channel

VOCABULARY = 7


def size_of(entry):
    """The number in a shape's entry, such as 12 or `H=12`."""
    return int(str(entry).split("=")[-1])


class Reference:
    """Weights are drawn when a layer first asks for them, and must fit from then on. They keep
    activations near unit scale, and no norm's statistics are the default ones."""

    def __init__(self, spec, seed=0):
        self.spec = spec
        self.weights = {}
        #: The keys of the weights that are not learned.
        self.buffers = set()
        self.random = torch.Generator().manual_seed(seed)

    def sample(self, batch=2, **sizes):
        """Random inputs by name. `sizes` gives dynamic axes other sizes than the declared."""
        inputs = {}
        for name, options in self.spec["inputs"].items():
            shape = [sizes.get(str(n).split("=")[0], size_of(n)) for n in options["shape"]]
            if options.get("dtype") == "int64":
                inputs[name] = torch.randint(VOCABULARY, (batch, *shape), generator=self.random)
            else:
                inputs[name] = torch.randn(batch, *shape, generator=self.random)
        return inputs

    def __call__(self, inputs):
        """The outputs by name, in float64. Raises `RejectedError`."""
        values = self.trace(inputs)
        return {name: values[name] for name in self.spec["outputs"]}

    def trace(self, inputs, noise=0):
        """Every input's and layer's value. `noise` stands for rounding, as a share of each."""
        values = {name: self.entering(name, x) for name, x in inputs.items()}
        previous = next(iter(values))
        for layer in self.spec["layers"]:
            ((kind, options),) = layer.items()
            y = self.apply(kind, {"from": previous} | options, values)
            if noise:
                y = y * (1 + noise * torch.randn(y.shape, generator=self.random, dtype=y.dtype))
            previous = options["name"]
            values[previous] = y
        return values

    def entering(self, name, x):
        if not x.is_floating_point():
            return x
        options, x = self.spec["inputs"][name], x.double()
        return (x - per_channel(options.get("mean", 0), x)) / per_channel(options.get("std", 1), x)

    def apply(self, kind, options, values):
        options = dict(options)
        name, source = options.pop("name"), options.pop("from", None)
        owner, then = options.pop("share", name), options.pop("activation", "identity")
        if "like" in options:
            options["like"] = list(values[options["like"]].shape[2:])

        def tensor(suffix, shape):
            key = f"{owner}.{suffix}"
            if key not in self.weights:
                self.weights[key] = self.drawn(kind, suffix, shape)
                if "running" in suffix or (kind == "constant" and not options.get("learn")):
                    self.buffers.add(key)
                else:
                    self.buffers.discard(key)
            need(self.weights[key].shape == shape, f"{key} does not fit")
            return self.weights[key].double()

        try:
            if kind in JOINS:
                y = join(kind, [values[each] for each in options.pop("of")], **options)
            else:
                y = KINDS[kind](values[source].contiguous(), tensor, **options)
        except (RuntimeError, ValueError, IndexError) as refusal:
            raise RejectedError(f"{name}: {refusal}") from None
        need(y.numel(), f"{name} is empty")
        return ACTIVATIONS[then](y)

    def drawn(self, kind, suffix, shape):
        normal = torch.randn(shape, generator=self.random)
        if len(shape) > 1:
            return (
                normal
                if kind in ("embedding", "constant")
                else normal / math.sqrt(math.prod(shape[1:]))
            )
        if suffix == "running_var":
            return (normal / 2).exp()
        return normal / 2 + (suffix == "weight" and kind != "prelu")

    def is_stable(self, inputs):
        """Whether float32 can be held to a tolerance here. It cannot where a norm magnifies the
        rounding of nearly equal values, or where a window that holds only padding gives -inf."""
        exact, rounded = self.trace(inputs), self.trace(inputs, noise=1e-7)
        return all(
            (rounded[name] - y).abs().max() <= 1e-5 * max(y.abs().max(), 0.1) < 1
            for name, y in exact.items()
        )

    def works(self, **sizes):
        """Whether the weights drawn so far run at these sizes."""
        try:
            self.trace(self.sample(1, **sizes))
        except RejectedError:
            return False
        return True
