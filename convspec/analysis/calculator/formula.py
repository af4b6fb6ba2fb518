"""A layer's arithmetic in words. Every result is read from the graph or from its windows."""

import re
from bisect import bisect_left
from typing import NamedTuple

from convspec.arithmetic import reach
from convspec.arithmetic.formula import AXIS_NAMES
from convspec.arithmetic.window import Window
from convspec.diagnostics.wording import shape_text
from convspec.graph import Node, Parameter, ops

_LETTERS = {
    "o": "output size",
    "n": "input size",
    "k": "kernel",
    "s": "stride",
    "d": "dilation",
    "p": "padding on each side",
    "a": "output padding",
}


class Slide(NamedTuple):
    """One spatial axis of a convolution or a pool, with its padding explicit."""

    name: str
    size: int
    output: int
    window: Window
    transposed: bool

    @property
    def dropped(self) -> int:
        """Cells at the end of the input that come after the last window."""
        return 0 if self.transposed else self.window.dropped(self.size, self.output)

    @property
    def output_padding(self) -> int:
        return self.output - self.window.transposed_output(self.size) if self.transposed else 0

    def reversed(self) -> "Slide":
        """The transpose, which takes the output's size back to the input's."""
        window = self.window._replace(ceil_mode=False)
        if not self.transposed:
            overhang = max(-self.window.leftover(self.size), 0)
            window = window._replace(after=window.after + overhang)
        return Slide(self.name, self.output, self.size, window, not self.transposed)

    def direct(self) -> "Slide":
        """A transposed convolution as a plain one, whose input has zeros between its cells."""
        if not self.transposed:
            return self
        window = self.window
        full = Window(window.kernel, 1, window.dilation).padded("full")
        after = full.after - window.after + self.output_padding
        padded = full._replace(before=full.before - window.before, after=after)
        spread = Window(1, window.stride).extent(self.size)
        return Slide(self.name, spread, self.output, padded, False)

    def overlaps(self, most: int) -> list[int]:
        """How many inputs add to each of the first outputs of a transposed convolution."""
        inputs = map(reach.transposed(self.window).cells, range(min(self.output, most)))
        return [bisect_left(each, self.size) - bisect_left(each, 0) for each in inputs]

    def formula(self) -> tuple[str, str]:
        """In letters, and with the numbers filled in."""
        window = self.window
        dilated, even = window.dilation > 1, window.before == window.after
        if self.transposed:
            span, pads = "d×(k − 1) + 1" if dilated else "k", "2×p" if even else "before − after"
            text = f"s×(n − 1) + {span} − {pads} + a"
        else:
            span, pads = "d×(k − 1) − 1" if dilated else "k", "2×p" if even else "before + after"
            text = f"{'ceil' if window.ceil_mode else 'floor'}((n + {pads} − {span}) / s)"
            text += "" if self.loses_last_window else " + 1"
        values = {
            "n": self.size, "k": window.kernel, "s": window.stride, "d": window.dilation,
            "p": window.before, "before": window.before, "after": window.after,
            "a": self.output_padding,
        }  # fmt: skip
        numbers = re.sub(rf"\b({'|'.join(values)})\b", lambda name: _number(values[name[0]]), text)
        return text.replace("×", ""), numbers

    @property
    def loses_last_window(self) -> bool:
        """Whether ceil mode's usual last window is left out for starting in the end padding."""
        window = self.window
        starts_outside = window.taps(self.output)[0] >= self.size
        return window.ceil_mode and starts_outside and window.leftover(self.size) > 0


def slides(node: Node) -> list[Slide]:
    """Empty for an op that has no window."""
    if not isinstance(node.op, ops.Windowed):
        return []
    names = AXIS_NAMES[len(node.spatial)]
    axes = zip(names, node.inputs[0].shape[1:], node.shape[1:], node.op.windows, strict=True)
    transposed = isinstance(node.op, ops.ConvTranspose)
    return [
        Slide(name, size, output, window.at(size), transposed)
        for name, size, output, window in axes
    ]


def size_lines(axes: list[Slide]) -> list[str]:
    """The formula, then a line for each axis; axes that are alike share one."""
    names: dict[tuple[str, str], list[str]] = {}
    for axis in axes:
        letters, numbers = axis.formula()
        names.setdefault((letters, f"{numbers} = {axis.output}"), []).append(axis.name)
    lines: list[str] = []
    for (letters, numbers), alike in names.items():
        general = f"o = {letters}"
        if general not in lines:
            lines.append(general)
        lines.append(f"{' = '.join(alike)} = {numbers}")
    if any(axis.loses_last_window for axis in axes):
        lines.append("there is no + 1 where the last window would start in the end padding")
    return lines


def legend(axes: list[Slide]) -> list[str]:
    """What each letter of the formulas stands for."""
    used = {"o", *re.findall("[a-z]+", " ".join(axis.formula()[0] for axis in axes))}
    meanings = [f"{letter} = {meaning}" for letter, meaning in _LETTERS.items() if letter in used]
    if "before" in used:
        meanings.append("before, after = padding")
    return [", ".join(meanings[start : start + 3]) for start in range(0, len(meanings), 3)]


def cost_lines(node: Node) -> dict[str, str]:
    """How the parameters and the MACs of one op come about."""
    learned = [each for each in node.op.parameters if each.learned]
    lines = {}
    if learned:
        terms = " + ".join(f"{shape_text(each.shape)} {_noun(each)}" for each in learned)
        lines["parameters"] = f"{terms} = {sum(each.size for each in learned):,}"
    if isinstance(node.op, ops.Filtering):
        transposed = isinstance(node.op, ops.ConvTranspose)
        positions = (node.inputs[0] if transposed else node).shape[1:]
        where = f" at {shape_text(positions)} positions" if positions else ""
        lines["MACs"] = f"{shape_text(node.op.weight.shape)} weights{where} = {node.macs:,}"
    return lines


def _noun(parameter: Parameter) -> str:
    one, several = ("bias", "biases") if parameter.role == "bias" else ("weight", "weights")
    return one if parameter.size == 1 else several


def _number(value: int) -> str:
    return f"(−{-value})" if value < 0 else str(value)
