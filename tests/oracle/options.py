"""Random options for each layer kind, given the shape that it reads."""

import math

import numpy as np

from tests.oracle.layers import ACTIVATIONS

POINTWISE = (
    *ACTIVATIONS, "activation", "l2_norm", "prelu", "scale", "affine", "dropout", "batch_norm",
    "group_norm", "layer_norm", "channel_shuffle", "slice", "clamp",
)  # fmt: skip
GENERAL = ("reduce", "permute", "constant")
FLAT = (*POINTWISE, "linear", "flatten", "reshape", *GENERAL)
SPATIAL = (
    "conv", "conv_transpose", "max_pool", "avg_pool", "global_avg_pool", "global_max_pool",
    "adaptive_avg_pool", "adaptive_max_pool", "instance_norm", "local_response_norm", "pad", "crop",
    "upsample", "pixel_shuffle", "pixel_unshuffle", "coordinates",
)  # fmt: skip
#: Multiples of 8 reach onnxruntime's blocked layout, where most of its fusions are.
CHANNELS = (2, 3, 1, 4, 6, 8, 8, 16)
SCALES = (2, 3, 1, 4, 0.5, 1.5, 2.5, 0.75, 1.25, 1 / 3, 0.6, 1.7, 2.2)
_MODES = ("zeros", "reflect", "replicate", "circular")


class Options:
    """Each public method is a kind. `random` is a `random.Random`."""

    def __init__(self, random, shape):
        self.random = random
        self.channels, *self.sizes = shape

    def draw(self, kind):
        return getattr(self, kind, dict)()

    def _one_in(self, odds):
        return self.random.randint(1, odds) == odds

    def _some(self, **choices):
        """Each option is left at its default half of the time."""
        return {
            key: each() if callable(each) else self.random.choice(each)
            for key, each in choices.items()
            if self._one_in(2)
        }

    def _axes(self, *choices):
        if self._one_in(3):
            return self.random.choice(choices)
        return [self.random.choice(choices) for _ in self.sizes]

    def _each(self, value):
        return value if isinstance(value, list) else [value] * len(self.sizes)

    def _divisor(self, number):
        return self.random.choice([each for each in range(1, number + 1) if number % each == 0])

    def _numbers(self, *shape):
        """Quarters, which float32 holds exactly."""
        generator = np.random.default_rng(self.random.randint(0, 255))
        return (generator.choice([-4, -3, -2, -1, 1, 2, 3, 5], shape) / 4).tolist()

    def _amounts(self, limits):
        form = self.random.randint(0, 2)
        if form == 0:
            return self.random.randint(0, min(limits))
        if form == 1:
            return [self.random.randint(0, most) for most in limits]
        return [[self.random.randint(0, most), self.random.randint(0, most)] for most in limits]

    def _padding(self, limits, kernel, stride, dilation, causal=True):
        if self._one_in(2):
            return self._amounts(limits)
        spans = [d * (k - 1) + 1 for k, d in zip(*map(self._each, (kernel, dilation)), strict=True)]
        words = ["valid", "same_upper", "same_upper", "full"] + ["causal"] * causal
        words += ["same"] * (max(self._each(stride)) == 1) + ["half"] * (math.prod(spans) % 2)
        return self.random.choice(words)

    def _convolution(self, causal):
        options = self._some(
            stride=lambda: self._axes(1, 2, 2, 3, 4),
            dilation=lambda: self._axes(1, 1, 2, 3),
            bias=(True, False),
            activation=(*ACTIVATIONS, "relu", "relu", "relu6"),
        )
        kernel = self._axes(1, 2, 3, 3, 4, 5 if len(self.sizes) < 3 else 1)
        form = self.random.choice(["dense", "dense", "dense", "groups", "depthwise", "literal"])
        groups = 1 if form == "dense" else self._divisor(self.channels)
        if form == "dense":
            options |= {"channels": self.random.choice(CHANNELS), "kernel": kernel}
        elif form == "groups":
            channels = groups * self.random.choice((1, 2, 3, 8 if groups < 3 else 1))
            options |= {"channels": channels, "kernel": kernel, "groups": groups}
        elif form == "depthwise":
            options |= {"kernel": kernel, "groups": "depthwise"}
            options |= self._some(channels=(self.channels, 2 * self.channels))
        elif self.channels > 4 or self._one_in(2):
            options["weight"] = self._numbers(*self._each(kernel))
        else:
            sides = (2 * groups, self.channels // groups) if causal else (self.channels, 2)
            options |= {"weight": self._numbers(*sides, *self._each(kernel)), "groups": groups}
        steps = options.get("stride", 1), options.get("dilation", 1)
        if not self._one_in(5):
            options["padding"] = self._padding(self._each(3), kernel, *steps, causal)
        return options

    def conv(self):
        return self._convolution(causal=True) | self._some(padding_mode=_MODES)

    def conv_transpose(self):
        options = self._convolution(causal=False)
        steps = zip(
            *(self._each(options.get(key, 1)) for key in ("stride", "dilation")), strict=True
        )
        return options | self._some(
            output_padding=lambda: [self.random.randrange(max(each)) for each in steps]
        )

    def _pool(self, **own):
        kernel = self._axes(1, 2, 2, 3, 3, 4, 5)
        options = self._some(stride=lambda: self._axes(1, 2, 3, 4), ceil_mode=(True,), **own)
        limits = [each // 2 + self._one_in(30) for each in self._each(kernel)]
        steps = options.get("stride", kernel), options.get("dilation", 1)
        if not self._one_in(5):
            options["padding"] = self._padding(limits, kernel, *steps)
        return options | {"kernel": kernel}

    def max_pool(self):
        return self._pool(dilation=lambda: self._axes(1, 2, 3))

    def avg_pool(self):
        return self._pool(count_include_pad=(True, False))

    def adaptive_avg_pool(self):
        return {"size": self._axes(1, 2, 3, 4, 5, 7)}

    adaptive_max_pool = adaptive_avg_pool

    def layer_norm(self):
        return self._some(eps=(1e-3, 0.5), affine=(True, False))

    instance_norm = layer_norm

    def batch_norm(self):
        return self.layer_norm() | self._some(momentum=(0.01,))

    def group_norm(self):
        return self.layer_norm() | {"groups": self._divisor(self.channels)}

    def local_response_norm(self):
        constants = self._some(alpha=(0.5, 2.0, 0.0), beta=(0.5, 1.0, 2.0, -0.5), k=(2.0, 0.5))
        return {"size": self.random.randint(1, 7)} | constants

    def activation(self):
        return {"function": self.random.choice(list(ACTIVATIONS))}

    def leaky_relu(self):
        return self._some(slope=(0.2, 0, -0.5, 2))

    def elu(self):
        return self._some(alpha=(0.5, 2, 0))

    def gelu(self):
        return self._some(approximate=("none", "tanh", "tanh"))

    def clamp(self):
        ranges = ([0, 1], [-0.5, 0.25], [0.5, None], [None, -0.25], [None, 6], [0, 6], [1, 1])
        return {"range": self.random.choice(ranges)}

    def softmax(self):
        return self._some(axis=range(len(self.sizes) + 1))

    log_softmax = l2_norm = softmax

    def reduce(self):
        count = len(self.sizes) + 1
        axes = self.random.sample(range(count), self.random.randint(1, count))
        over = self.random.choice([axes, axes, "channels", "space" if self.sizes else "channels"])
        return {"op": self.random.choice(("mean", "sum", "max", "min", "l2")), "over": over}

    def permute(self):
        return {"order": self.random.sample(range(len(self.sizes) + 1), len(self.sizes) + 1)}

    def constant(self):
        shape = [self.random.choice((1, size)) for size in (self.channels, *self.sizes)]
        return {"shape": shape} | self._some(learn=(True, True, False))

    def affine(self):
        def numbers():
            return self._numbers(self.channels) if self._one_in(2) else self._numbers()

        return self._some(scale=numbers, shift=numbers)

    def dropout(self):
        return self._some(p=(0, 0.3, 1), mode=("element", "channel", "sample"))

    def linear(self):
        options = self._some(bias=(True, False), activation=list(ACTIVATIONS))
        return options | {"features": self.random.choice((5, 12, *CHANNELS))}

    def reshape(self):
        left, shape = self.channels * math.prod(self.sizes), []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self._divisor(math.gcd(left, 840)))
            left //= shape[-1]
        shape.append(left)
        if not self._one_in(3):
            shape[self.random.randrange(len(shape))] = -1
        return {"shape": shape}

    def pad(self):
        filling = self._some(value=(1.5, -2)) if self._one_in(2) else self._some(mode=_MODES[1:])
        return {"amount": self._amounts(self._each(3))} | filling

    def crop(self):
        return {"size": [self.random.randint(1, size + self._one_in(9)) for size in self.sizes]}

    def resampling(self):
        if self._one_in(2):
            cubic = len(self.sizes) == 2 and self._one_in(2)
            return {"mode": "cubic" if cubic else "linear"} | self._some(align_corners=(True,))
        return self._some(mode=("nearest",))

    def upsample(self):
        if self._one_in(3):
            return self.resampling() | {"size": self._axes(*range(1, 15))}
        return self.resampling() | {"scale": self._axes(*SCALES[: self.random.choice((4, None)) :])}

    def pixel_shuffle(self):
        factors = [each for each in (2, 3) if self.channels % each ** len(self.sizes) == 0]
        return {"factor": self.random.choice(factors or [1])}

    def pixel_unshuffle(self):
        factors = [each for each in (2, 3) if math.gcd(*self.sizes) % each == 0]
        return {"factor": self.random.choice(factors or [1, 2])}

    def channel_shuffle(self):
        return {"groups": self._divisor(self.channels)}

    def slice(self):
        axis = self.softmax()
        size = [self.channels, *self.sizes][axis.get("axis", 0)]
        start = self.random.randrange(size)
        stop = self.random.randint(start + 1, size)
        ranges = [[start, stop]] * 2 + [
            [each, stop - size or None] for each in (start, start - size)
        ]
        return {"channels": self.random.choice(ranges)} | axis
