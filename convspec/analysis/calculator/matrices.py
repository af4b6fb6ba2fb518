"""A convolution of one channel as the matrix C of y = Cx."""

from itertools import product
from math import prod
from string import ascii_letters
from typing import Any, NamedTuple

from convspec.analysis.calculator.formula import Slide
from convspec.diagnostics.wording import past_limit, shape_text

MOST_CELLS = 144

MatrixEntries = list[list[int | None]]


class Matrix(NamedTuple):
    """An entry is the index of a weight in the kernel, or None for a zero. Kernels and tensors
    are read row by row. For a transposed layer, C is the convolution that it transposes."""

    entries: MatrixEntries
    kernel: tuple[int, ...]
    of_transposed: bool

    @property
    def transpose(self) -> MatrixEntries:
        return [list(column) for column in zip(*self.entries, strict=True)]

    def letter(self, entry: int | None) -> str:
        if entry is None:
            return "·"
        return ascii_letters[entry] if prod(self.kernel) <= len(ascii_letters) else f"w{entry}"

    def parts(self) -> list[tuple[str, MatrixEntries]]:
        """The kernel, the layer's own matrix, and that matrix's transpose, each with a title."""
        rows, columns = len(self.entries), len(self.entries[0])
        plain = f"C, {rows}×{columns}: the convolution is y = Cx", self.entries
        transposed = f"Cᵀ, {columns}×{rows}: the transposed convolution is Cᵀy", self.transpose
        width = self.kernel[-1]
        kernel: MatrixEntries = [
            list(range(start, start + width)) for start in range(0, prod(self.kernel), width)
        ]
        both = [transposed, plain] if self.of_transposed else [plain, transposed]
        return [(f"the {shape_text(self.kernel)} kernel of one pair of channels", kernel), *both]

    def to_json(self) -> dict[str, Any]:
        return {"C": self.entries, "transpose": self.transpose}

    def __str__(self) -> str:
        width = len(self.letter(prod(self.kernel) - 1))
        return "\n\n".join(
            "\n  ".join(
                [title, *(" ".join(self.letter(each).rjust(width) for each in row) for row in rows)]
            )
            for title, rows in self.parts()
        )


def matrix(axes: list[Slide]) -> Matrix:
    transposed = axes[0].transposed
    axes = [axis.reversed() if transposed else axis for axis in axes]
    kernel = tuple(axis.window.kernel for axis in axes)
    inputs, outputs = [axis.size for axis in axes], [axis.output for axis in axes]
    if (cells := max(map(prod, (inputs, outputs, kernel)))) > MOST_CELLS:
        raise past_limit(f"a matrix for {cells:,} cells of input, output or kernel", MOST_CELLS)
    entries = []
    for position in product(*map(range, outputs)):
        taps = (axis.window.taps(at) for axis, at in zip(axes, position, strict=True))
        weights = {cell: index for index, cell in enumerate(product(*taps))}
        entries.append([weights.get(cell) for cell in product(*map(range, inputs))])
    return Matrix(entries, kernel, transposed)
