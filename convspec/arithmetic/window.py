"""A sliding window along one axis. The size formulas of convolution and pooling live here only."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from convspec.arithmetic.formula import ceil_div
from convspec.arithmetic.size import Size

_Value = TypeVar("_Value")
Length = TypeVar("Length", int, Size)
PadMode = Literal["zeros", "reflect", "replicate", "circular"]
PaddingWord = Literal["valid", "same", "same_upper", "half", "full", "causal"]


class Window(NamedTuple):
    """With `same_upper` the padding follows the input's size, and `at` makes it explicit.

    For a transposed convolution, `before` and `after` are the amounts cropped.
    """

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    same_upper: bool = False
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def padding(self) -> tuple[int, int]:
        return self.before, self.after

    @property
    def fits_a_pytorch_pool(self) -> bool:
        """Whether the padding is one that PyTorch's pools can do themselves."""
        return not self.same_upper and self.before == self.after <= self.kernel // 2

    @property
    def overhang(self) -> int:
        """How far ceil mode lets the last window pass the padding.

        Rounding up is worth stride - 1 more cells, but no window may start in the end padding.
        """
        if not self.ceil_mode or self.same_upper:
            return 0
        return min(self.stride - 1, self.span - 1 - self.after)

    def output(self, size: Length) -> Length:
        if self.same_upper:
            return (size - 1) // self.stride + 1
        return (size + (self.before + self.after + self.overhang - self.span)) // self.stride + 1

    def extent(self, count: Length) -> Length:
        """The length that `count` consecutive windows cover."""
        return (count - 1) * self.stride + self.span

    def transposed_output(self, size: Length, output_padding: int = 0) -> Length:
        return self.extent(size) + (output_padding - self.before - self.after)

    @property
    def largest_output_padding(self) -> int:
        return max(self.stride, self.dilation) - 1

    def at(self, size: int) -> "Window":
        """The same window with its padding explicit for an input of this size."""
        if not self.same_upper:
            return self
        before, after = _split(max(self.extent(self.output(size)) - size, 0))
        return Window(self.kernel, self.stride, self.dilation, before, after)

    def leftover(self, size: int) -> int:
        """Cells of the padded input after the last window; negative when it overhangs."""
        window = self.at(size)
        return size + window.before + window.after - window.extent(window.output(size))

    def dropped(self, size: int, outputs: int) -> int:
        """Cells at the end of the input that come after the last of this many windows."""
        return min(max(size - 1 - self.at(size).taps(outputs - 1)[-1], 0), size)

    def taps(self, position: int) -> range:
        """The input cells that an output position reads; those out of range are padding."""
        start = position * self.stride - self.before
        return range(start, start + self.span, self.dilation)

    def padded(self, word: PaddingWord) -> "Window":
        """The window with a padding word applied."""
        reach = self.span - 1
        if word == "same_upper" and self.stride > 1:
            return self._replace(same_upper=True)
        pairs = {"valid": (0, 0), "full": (reach, reach), "causal": (reach, 0)}
        before, after = pairs.get(word, _split(reach))
        return self._replace(before=before, after=after)

    def cropped(self, word: PaddingWord) -> "Window":
        """The same for a transposed convolution. A negative `after` lengthens the output."""
        if word != "same_upper":
            return self.padded(word)
        excess = self.span - self.stride
        before, after = _split(excess) if excess >= 0 else (0, excess)
        return self._replace(before=before, after=after)


def adaptive_window(position: int, size: int, output: int) -> range:
    """The cells that one output of an adaptive pool reads."""
    return range(position * size // output, ceil_div((position + 1) * size, output))


def crop_start(size: int, output: int) -> int:
    """Where a centred crop begins: an odd extra is cut at the end."""
    return (size - output) // 2


def one_or_each(values: Iterable[_Value]) -> _Value | list[_Value]:
    """An option that has a value for each axis, in its shortest form."""
    listed = list(values)
    return listed[0] if all(value == listed[0] for value in listed) else listed


def _split(total: int) -> tuple[int, int]:
    return total // 2, total - total // 2
