"""Winograd's algorithm along one axis of a tensor in phases.

The points p and -p share most of their sums, which are arranged so that each can overwrite one of
its operands.

A kernel that is too long for that is cut into pieces of m taps. The pieces fall on neighbouring
tiles, so U becomes a short convolution over V.
"""

from functools import lru_cache
from math import gcd, lcm

from convspec.arithmetic.formula import ceil_div
from convspec.arithmetic.window import Window
from convspec.compiler.tuning.interpolation import Algorithm
from convspec.compiler.tuning.phases.layout import MOST_PHASES, Split
from convspec.compiler.tuning.phases.lines import Line, Stage, Sum, Term
from convspec.compiler.tuning.phases.polyphase import AxisForm, Product, Read


def piece_length(kernel: int, tile: int) -> int | None:
    """The r that needs the fewest products, if any saves some."""
    lengths = [
        each for each in (kernel, tile) if each <= kernel and Algorithm(tile, each).is_stable
    ]
    products = {each: (tile + each - 1) * ceil_div(kernel, each) for each in lengths}
    return min(
        (each for each in lengths if products[each] < tile * kernel),
        key=products.__getitem__,
        default=None,
    )


@lru_cache(maxsize=4096)
def winograd(window: Window, source: Line, output: int, tile: int) -> AxisForm | None:
    """A tile's outputs are `dilation` apart. If that shares no factor with the tile, they fall on
    different phases; otherwise each remainder of the dilation gets tiles of its own."""
    piece, dilation = piece_length(window.kernel, tile), window.dilation
    if piece is None or window.stride > 1:
        return None
    interleaved = dilation if source.unrolled or gcd(tile, dilation) > 1 else 1
    period = output if source.unrolled else lcm(source.split.phases, tile * interleaved)
    pieces = ceil_div(window.kernel, piece)
    too_many = period > output or (period > MOST_PHASES and not source.unrolled)
    if too_many or (pieces > 1 and (source.unrolled or piece * dilation % period)):
        return None
    target = Line(output, Split(period), source.unrolled)
    tiling = _Tiling(window, source, target, tile, piece)
    for origin in range(period):
        if origin % (tile * interleaved) < interleaved:
            tiling.add_tiles(origin)
    return tiling.form()


class _Tiling:
    def __init__(self, window: Window, source: Line, target: Line, tile: int, piece: int) -> None:
        self.window, self.source, self.target, self.tile, self.piece = (
            window,
            source,
            target,
            tile,
            piece,
        )
        self.algorithm = Algorithm(tile, piece)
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
        inputs = self._inputs(
            origin - lead * period - window.before, count + (len(starts) - 1) * gap
        )
        products = {}
        for point, (value, factor) in inputs.items():
            if not self.before.is_zero(value):
                taps = tuple(
                    (index * gap, self._filter(point, factor, start))
                    for index, start in enumerate(starts)
                )
                taps = tuple(tap for tap in taps if any(tap[1]))
                products[point] = len(self.products)
                self.products.append(
                    Product((Read(len(self.before.results), taps),), count, point == 1)
                )
                self.before.results.append(value)
        self.tiles.append((products, [(j, phase, lead - shift) for j, shift, phase in places]))

    def _inputs(self, start: int, length: int) -> dict[float, tuple[int, float]]:
        """For each point, its V and the factor by which that falls short of the definition."""

        def weighted(*without: float, shift: int = 0) -> Sum:
            weights = enumerate(self.algorithm.input_weights(*without), shift)
            cells = ((start + index * self.window.dilation, weight) for index, weight in weights)
            return self.source.weighted(cells, self.target.split.phases, length)

        stage = self.before
        inputs: dict[float, tuple[int, float]] = {}
        for point in self.pairs:
            upper, lower = weighted(point, -point, shift=1), weighted(point, -point)
            if len(upper.terms) + len(lower.terms) + 2 <= len(weighted(point).terms) + len(
                weighted(-point).terms
            ):
                shared = stage.add(lower)
                plus = stage.add(Sum((Term(stage.add(upper)), Term(shared, ((0, point),))), length))
                minus = stage.add(Sum((Term(shared), Term(plus, ((0, -0.5 / point),))), length))
                inputs |= {point: (plus, 1.0), -point: (minus, -2.0 * point)}
        return {
            point: inputs.get(point) or (stage.add(weighted(point)), 1.0) for point in self.points
        }

    def _filter(self, point: float, factor: float, start: int) -> tuple[float, ...]:
        """U as a weighted sum of the kernel's taps. A pair's second is scaled for `form`."""
        factor *= -2 if -point in self.pairs else 1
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
                    even = after.add(Sum((Term(plus), Term(minus, ((0, -0.5),))), length))
                    values[point] = even, after.add(Sum((Term(minus), Term(even)), length))
                    del values[-point]
            for j, phase, offset in outputs:
                weights = {point: self.algorithm.output_weight(point, j) for point in values}
                terms = [
                    Term(values[point][j % 2], ((offset, weight),))
                    for point, weight in weights.items()
                    if weight
                ]
                results[phase] = after.add(Sum(tuple(terms), self.target.lengths[phase]))
        after.results = [results[phase] for phase in sorted(results)]
        return AxisForm(self.before, self.products, after, self.target.split)
