"""Winograd's algorithm along one axis of a tensor in phases.

The points p and -p share most of their sums, which are arranged so that each can overwrite one of
its operands.

A kernel that is too long for F(m, r) is cut into pieces of m taps. The pieces fall on neighbouring
tiles, so U becomes a short convolution over V.
"""

from functools import lru_cache
from math import gcd, lcm

from convspec.arithmetic.formula import ceil_div
from convspec.arithmetic.window import Window
from convspec.compiler.tuning.polyphase.direct import AxisForm, Product, Read
from convspec.compiler.tuning.polyphase.phases import MOST_PHASES, Split
from convspec.compiler.tuning.polyphase.sums import Addend, Line, Stage, Sum
from convspec.compiler.tuning.transforms import Winograd


def algorithm_for(window: Window, tile: int) -> Winograd | None:
    """For the whole kernel or for pieces, whichever needs fewer products, if either saves any."""

    def products(each: Winograd) -> int:
        return each.products * ceil_div(window.kernel, each.taps)

    both = Winograd(tile, window.kernel), Winograd(tile, min(tile, window.kernel))
    best = min((each for each in both if each.is_stable), key=products)
    return best if window.stride == 1 and products(best) < tile * window.kernel else None


@lru_cache(maxsize=4096)
def winograd(window: Window, source: Line, output: int, algorithm: Winograd) -> AxisForm | None:
    """A tile's outputs are `dilation` apart. If that shares no factor with the tile, they fall on
    different phases; otherwise each remainder of the dilation gets tiles of its own."""
    (tile, piece), dilation = algorithm, window.dilation
    interleaved = dilation if source.unrolled or gcd(tile, dilation) > 1 else 1
    period = output if source.unrolled else lcm(source.split.phases, tile * interleaved)
    if period > output or (period > MOST_PHASES and not source.unrolled):
        return None
    if piece < window.kernel and (source.unrolled or piece * dilation % period):
        return None
    tiling = _Tiler(window, source, Line(output, Split(period), source.unrolled), algorithm)
    for origin in range(period):
        if origin % (tile * interleaved) < interleaved:
            tiling.add_tiles(origin)
    return tiling.form()


class _Tiler:
    """Collects the input sums and the products of each set of tiles, and then the output sums."""

    def __init__(self, window: Window, source: Line, target: Line, algorithm: Winograd) -> None:
        self.window, self.source, self.target, self.algorithm = window, source, target, algorithm
        self.tile, self.piece = algorithm
        self.points = self.algorithm.points
        self.pairs = [point for point in self.points if point > 0 and -point in self.points]
        self.before = Stage(source.lengths)
        self.before.results = []
        self.products: list[Product] = []
        #: For each set of tiles: its products by point, and each output's phase and offset.
        self.tiles: list[tuple[dict[float, int], list[tuple[int, int, int]]]] = []

    def add_tiles(self, origin: int) -> None:
        """The tiles that start at this position, and at every period from it."""
        window, period, lengths = self.window, self.target.split.phases, self.target.lengths
        places = [(j, *divmod(origin + j * window.dilation, period)) for j in range(self.tile)]
        places = [
            (j, shift, phase) for j, shift, phase in places if not (self.source.unrolled and shift)
        ]
        lead = places[-1][1]
        count = lead + max(lengths[phase] - shift for _, shift, phase in places)
        starts = range(0, window.kernel, self.piece)
        gap = self.piece * window.dilation // period
        first = origin - lead * period - window.before
        inputs = self._inputs(first, count + (len(starts) - 1) * gap)
        products = {}
        for point, (value, factor) in inputs.items():
            if not self.before.is_zero(value):
                filters = enumerate(self._filter(point, factor, start) for start in starts)
                taps = tuple((index * gap, mix) for index, mix in filters if any(mix))
                products[point] = len(self.products)
                self.products.append(
                    Product((Read(len(self.before.results), taps),), count, point == 1)
                )
                self.before.results.append(value)
        self.tiles.append((products, [(j, phase, lead - shift) for j, shift, phase in places]))

    def _inputs(self, start: int, length: int) -> dict[float, tuple[int, float]]:
        """For each point, a value in `before`, and the factor that would turn it into V."""

        def weighted(*without: float, shift: int = 0) -> Sum:
            weights = enumerate(self.algorithm.input_weights(*without), shift)
            cells = ((start + index * self.window.dilation, weight) for index, weight in weights)
            return self.source.weighted(cells, self.target.split.phases, length)

        stage = self.before
        inputs: dict[float, tuple[int, float]] = {}
        for point in self.pairs:
            upper, lower = weighted(point, -point, shift=1), weighted(point, -point)
            terms_apart = len(weighted(point).terms) + len(weighted(-point).terms)
            if len(upper.terms) + len(lower.terms) + 2 <= terms_apart:
                shared = stage.add(lower)
                plus = stage.add(
                    Sum((Addend(stage.add(upper)), Addend(shared, ((0, point),))), length)
                )
                minus = stage.add(Sum((Addend(shared), Addend(plus, ((0, -0.5 / point),))), length))
                inputs |= {point: (plus, 1.0), -point: (minus, -2.0 * point)}
        return {
            point: inputs.get(point) or (stage.add(weighted(point)), 1.0) for point in self.points
        }

    def _filter(self, point: float, factor: float, start: int) -> tuple[float, ...]:
        """U as a weighted sum of the kernel's taps. That of -p is scaled by -2, which lets `form`
        get the pair's sum and difference with each overwriting an operand."""
        if -point in self.pairs:
            factor *= -2
        powers = [factor * weight for weight in self.algorithm.tap_weights(point)]
        return tuple(([0.0] * start + powers + [0.0] * self.window.kernel)[: self.window.kernel])

    def form(self) -> AxisForm | None:
        after = Stage([product.length for product in self.products], owns_inputs=True)
        results: dict[int, int] = {}
        for products, outputs in self.tiles:
            if 1 not in products:
                return None
            length = self.products[products[1]].length
            # For each point, the value that even outputs use, and the one that odd outputs use.
            values = {point: (value, value) for point, value in products.items()}
            for point in self.pairs:
                plus, minus = products.get(point), products.get(-point)
                if plus is None and minus is not None:
                    return None
                if plus is not None and minus is not None:
                    even = after.add(Sum((Addend(plus), Addend(minus, ((0, -0.5),))), length))
                    values[point] = even, after.add(Sum((Addend(minus), Addend(even)), length))
                    del values[-point]
            for j, phase, offset in outputs:
                weights = {point: self.algorithm.output_weight(point, j) for point in values}
                terms = [
                    Addend(values[point][j % 2], ((offset, weight),))
                    for point, weight in weights.items()
                    if weight
                ]
                results[phase] = after.add(Sum(tuple(terms), self.target.lengths[phase]))
        after.results = [results[phase] for phase in sorted(results)]
        return AxisForm(self.before, self.products, after, self.target.split)
