"""Hypothesis strategies for specs, which grow layer by layer on the shapes that PyTorch gives."""

import math
from random import Random

from hypothesis import strategies as st

from tests.oracle.layers import ELEMENTWISE, RejectedError
from tests.oracle.options import CHANNELS, FLAT, GENERAL, POINTWISE, SPATIAL, Options
from tests.oracle.reference import VOCABULARY, Reference

WINDOWED = ("conv", "conv", "conv", "conv_transpose", "max_pool", "avg_pool", "upsample", "pad")
_FUSIBLE = ("batch_norm", "batch_norm", "relu", "relu6", "scale", "affine", "dropout")
_BLOCKED = ("max_pool", "avg_pool", "upsample", "global_avg_pool", "global_max_pool", "layer_norm")
_AXES = {0: "", 1: "L", 2: "HW", 3: "DHW"}
_LARGEST_SIZE = {0: 0, 1: 30, 2: 14, 3: 8}
_MOST_VALUES = 12_000
#: Attention holds their square, and is also run on larger inputs.
_MOST_POSITIONS = 100


class Grower:
    """Holds a spec that PyTorch runs, and every tensor's value in it."""

    def __init__(self, random, rank, dynamic=False, sizes=None):
        self.random = random
        self.spec = {"inputs": {}, "layers": [], "outputs": []}
        self.reference = Reference(self.spec)
        sizes = sizes or [random.randint(1, _LARGEST_SIZE[rank]) for _ in range(rank)]
        fixed = random.randrange(4 * rank) if dynamic and rank > 1 else None
        self.axes = [
            f"{name}={size}" if dynamic and axis != fixed else size
            for axis, (name, size) in enumerate(zip(_AXES[rank], sizes, strict=True))
        ]
        self.values = {}
        self.last = None

    def one_in(self, odds):
        return self.random.randint(1, odds) == odds

    def shape(self, name):
        return tuple(self.values[name].shape[1:])

    def add_input(self, name, channels=None):
        """With `channels` given, it is a plain float input."""
        plain, channels = bool(channels), channels or self.random.choice(CHANNELS)
        options = {"shape": [channels, *self.axes]}
        tokens = not plain and self.axes and self.one_in(12)
        if tokens:
            options = {"shape": self.axes, "dtype": "int64"}
        elif not plain and self.one_in(5):
            options |= {"mean": [each / 8 - 0.5 for each in range(channels)], "std": 0.75}
        self.spec["inputs"][name] = options
        self.values[name] = self.reference.entering(name, self.reference.sample(1)[name])
        self.last = self.last or name
        if tokens:
            return self.add("embedding", name, tokens=VOCABULARY, channels=channels)
        return name

    def add(self, kind, source, even_if_rejected=False, **options):
        """The new layer's name, or None if PyTorch refuses it or it is unwieldy."""
        name = f"n{len(self.spec['layers'])}"
        options = {"name": name} | ({"from": source} if source else {}) | options
        before = dict(self.reference.weights)
        try:
            y = self.reference.apply(kind, options, self.values)
            usable = y.numel() <= _MOST_VALUES and y.shape[1] <= 2000 and y.isfinite().all()
        except RejectedError:
            y, usable = None, even_if_rejected
        if not usable:
            self.reference.weights = before
            return None
        if source == self.last:
            del options["from"]
        self.spec["layers"].append({kind: options})
        self.values[name], self.last = y, name
        return name

    def add_any(self, source, kinds, even_if_rejected=False):
        """One of these kinds with random options, or `source` itself if none will go."""
        for _ in range(4):
            kind = self.random.choice(kinds)
            options = Options(self.random, self.shape(source)).draw(kind)
            needs_positive = options.get("function", kind) in ("log", "sqrt")
            read = self.positive(source) if needs_positive else source
            if name := self.add(kind, read, even_if_rejected, **options):
                return name
        return source

    def positive(self, source):
        return self.add("clamp", source, range=[0.25, None]) or source

    def kinds_for(self, source):
        if len(self.shape(source)) == 1:
            return self.random.choice([FLAT, ("linear",), _FUSIBLE])
        if self.shape(source)[0] > 64:
            return ("slice",)
        groups = [WINDOWED, WINDOWED, WINDOWED, SPATIAL, SPATIAL, POINTWISE, _FUSIBLE, _FUSIBLE]
        groups += [GENERAL, POINTWISE]
        return ("flatten", "reshape") if self.one_in(12) else self.random.choice(groups)

    def add_sharer(self, source):
        """An earlier layer again, with its weights, on a tensor with the channels that it needs."""
        owners = {key.split(".")[0] for key in self.reference.weights}
        layers = [item for layer in self.spec["layers"] for item in layer.items()]
        found = [
            (kind, options)
            for kind, options in layers
            if options["name"] in owners and kind != "embedding" and "like" not in options
        ]
        if not found:
            return source
        kind, options = self.random.choice(found)
        if len(self.shape(options["name"])) != len(self.shape(source)):
            return source
        same = {key: value for key, value in options.items() if key not in ("name", "from")}
        if "weight" in same:
            return source
        return self.add(kind, source, **same, share=options["name"]) or source

    def resized(self, source, like, ways):
        """`source` brought to the spatial size of `like`, in one of the ways that people use."""
        sizes, wanted = self.shape(source)[1:], self.shape(like)[1:]
        if sizes == wanted and not self.one_in(6):
            return source
        way, name = self.random.choice(ways), None
        gaps = [target - size for size, target in zip(sizes, wanted, strict=True)]
        factors = [math.ceil(target / size) for size, target in zip(sizes, wanted, strict=True)]
        if way == "transpose":
            dilation = self.random.choice((1, 1, 2, 3))
            options = {"kernel": 3, "stride": factors, "dilation": dilation, "padding": dilation}
            name = self.add(
                "conv_transpose", source, channels=self.shape(like)[0], like=like, **options
            )
        elif way == "crop":
            name = self.add("crop", source, like=like)
        elif way == "pad" and min(gaps) >= 0:
            scale = [target // size for size, target in zip(sizes, wanted, strict=True)]
            grown = self.add("upsample", source, scale=scale) if max(scale) > 1 else source
            gaps = [target % size for size, target in zip(sizes, wanted, strict=True)]
            amount = [[gap // 2, gap - gap // 2] for gap in gaps]
            name = grown and (self.add("pad", grown, amount=amount) if any(gaps) else grown)
        resampling = Options(self.random, self.shape(source)).resampling()
        return name or self.add("upsample", source, like=like, **resampling)

    def add_join(self, source, candidates, ways=("transpose", "crop", "pad", "pad", "upsample")):
        rank = len(self.shape(source))
        peers = [each for each in candidates if len(self.shape(each)) == rank]
        other = self.random.choice(peers)
        kind = self.random.choice(("add", "mul", "concat", "concat", *ELEMENTWISE))
        stated = {} if kind == "concat" or self.one_in(2) else {"broadcast": not self.one_in(4)}
        stretches = stated.get("broadcast", kind == "mul")
        if stretches and rank > 1 and self.one_in(2):
            size = [self.random.choice((1, 1, n)) for n in self.shape(other)[1:]]
            gate = self.add("adaptive_avg_pool", source, size=size)
        else:
            gate = self.resized(source, other, ways) if rank > 1 else source
        if kind == "concat" and self.one_in(3):
            stated = {"axis": self.random.randrange(rank)}
        channels = 1 if stretches and self.one_in(4) else self.shape(other)[0]
        if gate and (kind != "concat" or stated) and self.shape(gate)[0] != channels:
            widths = {"channels": channels, "kernel": 1} if rank > 1 else {"features": channels}
            gate = self.add("conv" if rank > 1 else "linear", gate, **widths)
        if not gate:
            return source
        operands = [gate, other] if self.one_in(2) else [other, gate]
        operands += [other] * self.random.choice((0, 0, 0, 0, 0, 0, 1, 2))
        if kind == "div":
            operands[1:] = map(self.positive, operands[1:])
        return self.add(kind, None, of=operands, **stated) or source

    def add_attention(self, source):
        """Products of a tensor with itself, on its own axes or on all its positions as one."""
        shape = self.shape(source)
        if math.prod(shape[1:]) > _MOST_POSITIONS:
            return source
        flat = (
            len(shape) == 3 and self.one_in(2) and self.add("reshape", source, shape=[shape[0], -1])
        )
        left = flat or source
        *leading, rows, columns = range(max(len(self.shape(left)), 2))
        right = self.add("permute", left, order=[*leading, columns, rows])
        if right and leading and self.one_in(3):
            right = self.add("reduce", right, op="mean", over=[self.random.choice(leading)])
        swapped = self.one_in(2)
        scores = right and self.add("matmul", None, of=[right, left] if swapped else [left, right])
        scores = scores and self.add("affine", scores, scale=0.125)
        shares = scores and self.add("softmax", scores, axis=columns)
        mixed = shares and self.add(
            "matmul", None, of=[left, shares] if swapped else [shares, left]
        )
        return (mixed and flat and self.add("reshape", mixed, like=source)) or mixed or source

    def finished(self, *outputs):
        if not self.spec["layers"]:
            self.add("identity", self.last)
        layers = [name for name in outputs if name not in self.spec["inputs"]]
        self.spec["outputs"] = list(dict.fromkeys(layers or [self.last]))
        return self.spec


def single_layer(random, dynamic=False):
    """One layer of any kind, which PyTorch may refuse for its size."""
    rank = random.choice((1, 2, 3) if dynamic else (1, 1, 2, 2, 2, 3, 3, 0))
    grower = Grower(random, rank, dynamic)
    source = grower.add_input("x")
    kinds = random.choice([WINDOWED, WINDOWED, SPATIAL, (*POINTWISE, "flatten", "reshape")])
    kinds = (*GENERAL, "slice", "softmax") if grower.one_in(6) else kinds
    return grower.finished(grower.add_any(source, kinds if rank else FLAT, not dynamic))


def branching_network(random, dynamic=False, ranks=(1, 2, 2, 3)):
    """A few layers that PyTorch runs, with joins, shared weights, and several inputs or outputs."""
    grower = Grower(random, random.choice(ranks), dynamic)
    tensors = [grower.add_input(name) for name in ("x", "y")[: 1 + grower.one_in(4)]]
    for _ in range(random.randint(2, 8)):
        source = random.choice(tensors) if grower.one_in(6) else tensors[-1]
        move = random.choice(["layer"] * 5 + ["join", "join", "share", "attention"])
        if move == "join":
            tensors.append(grower.add_join(source, tensors))
        elif move == "attention":
            tensors.append(grower.add_attention(source))
        elif move == "share":
            tensors.append(grower.add_sharer(source))
        else:
            tensors.append(grower.add_any(source, grower.kinds_for(source)))
    extras = [random.choice(tensors) for _ in range(random.choice((0, 0, 1, 2)))]
    return grower.finished(tensors[-1], *extras)


def fusible_network(random, dynamic=False):
    """Runs of layers that runtimes fuse, mostly on images with channels in multiples of 8."""
    grower = Grower(random, random.choice((2, 2, 2, 2, 1, 3)), dynamic)
    tensors = [grower.add_input("x", random.choice((3, 8, 16)))]
    for _ in range(random.randint(2, 4)):
        source = tensors[-1]
        if grower.one_in(4):
            source = grower.add_any(source, ("pad",))
        if grower.one_in(3):
            source = grower.add_any(source, _BLOCKED)
        else:
            options = Options(random, grower.shape(source)).conv()
            if "weight" not in options and not grower.one_in(4):
                depthwise = options.get("groups") == "depthwise"
                options |= (
                    {} if depthwise else {"channels": random.choice((8, 16, 24)), "groups": 1}
                )
            source = grower.add("conv", source, **options) or source
        for _ in range(random.randint(0, 3)):
            tensors.append(source)
            if grower.one_in(3):
                source = grower.add_join(source, tensors)
            else:
                source = grower.add_any(source, random.choice([_FUSIBLE, POINTWISE]))
        tensors.append(source)
    return grower.finished(tensors[-1], *[random.choice(tensors)] * grower.one_in(4))


def strided_network(random):
    """Branches that shrink and grow and then meet, so that only some sizes work."""
    rank = random.choice((1, 1, 2))
    sizes = [random.randint(10, 70 if rank == 1 else 28) for _ in range(rank)]
    grower = Grower(random, rank, dynamic=True, sizes=sizes)
    tensors = [grower.add_input("x")]
    for _ in range(random.randint(1, 3)):
        source = random.choice(tensors)
        for _ in range(random.randint(1, 3)):
            source = grower.add_any(source, (*WINDOWED, "pixel_shuffle", "pixel_unshuffle"))
        tensors.append(grower.add_join(source, tensors, ways=("pad", "pad", "transpose", "crop")))
        tensors.append(source)
    last = tensors[-2]
    if grower.one_in(5):
        flat = grower.add("flatten", grower.add_any(last, ("max_pool",)))
        last = (flat and grower.add("linear", flat, features=2)) or last
    return grower.finished(last)


def drawn(grow, **options):
    """A strategy. Hypothesis picks the seed alone: left to pick each choice, it favours the first
    of every list, and few of its examples then combine several unusual options."""
    return st.integers(0, 2**48).map(lambda seed: grow(Random(seed), **options))


def single_layers(**options):
    return drawn(single_layer, **options)


def branching_networks(**options):
    return drawn(branching_network, **options)


def fusible_networks(**options):
    return drawn(fusible_network, **options)


def strided_networks():
    return drawn(strided_network)
