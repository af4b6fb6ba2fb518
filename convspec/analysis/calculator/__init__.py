"""`calc`: the arithmetic of one convolution, pool or transposed convolution."""

from typing import Any, overload

from convspec.analysis.calculator.formula import Slide, cost_lines, legend, size_lines, slides
from convspec.analysis.calculator.layer import OptionValue, Question, answer, question, read_sizes
from convspec.analysis.calculator.matrices import Matrix, matrix
from convspec.analysis.calculator.searching import Settings, search, written
from convspec.diagnostics import error
from convspec.diagnostics.wording import cell_noun, choices, count, listing, quoted, shape_text
from convspec.language.foreign import foreign_option_help
from convspec.language.kinds import KINDS

OPTIONS = (
    "kernel", "stride", "padding", "dilation", "channels", "groups", "bias", "output_padding",
    "ceil_mode",
)  # fmt: skip
_OVERLAPS_SHOWN = 24


@overload
def calc(
    kind: str, input: OptionValue, *, output_size: None = None, **options: Any
) -> "Calculation": ...
@overload
def calc(
    kind: str, input: OptionValue, *, output_size: OptionValue, **options: Any
) -> Settings: ...
def calc(
    kind: str, input: OptionValue, *, output_size: OptionValue | None = None, **options: Any
) -> "Calculation | Settings":
    """Work through one layer, as in `calc("conv", "3x32x32", kernel=3, stride=2)`.

    The options are the layer's, and `channels` defaults to the input's. With an `output_size`,
    the result lists values for the kernel, stride and padding not given that reach it.
    """
    asked = question(kind, input, options)
    known = [key for key in OPTIONS if key in KINDS[asked.kind].readers()]
    if unknown := [key for key in asked.options if key not in known]:
        message = f"`{asked.kind}` has no option {quoted(unknown[0])} here"
        help = foreign_option_help(unknown[0], known) or f"it takes {choices(known, 'and')}"
        raise error("unknown-key", message, help)
    if output_size is not None:
        free = asked.kind.startswith("conv") and options.get("channels") is None
        return _search(asked, read_sizes(output_size, "output"), channels_are_free=free)
    if "kernel" not in asked.options:
        help = "give a kernel, or an output size to list the kernels that reach it"
        raise error("missing-option", f"`{asked.kind}` needs a `kernel`", help)
    return Calculation(asked)


def _search(asked: Question, wanted: tuple[int, ...], channels_are_free: bool) -> Settings:
    """`wanted` is one size, one for each axis, or a whole shape."""
    if len(wanted) == asked.rank + 1:
        if channels_are_free:
            asked = asked._replace(options={**asked.options, "channels": wanted[0]})
        elif (given := asked.options.get("channels", asked.input[0])) != wanted[0]:
            shape = shape_text(wanted)
            message = f"this {asked.kind} gives {given} channels, not the {wanted[0]} of {shape}"
            raise error("conflicting-options", message, "give the wanted size without channels")
        return search(asked, wanted[1:])
    if len(wanted) not in (1, asked.rank):
        message = f"an input of {shape_text(asked.input)} cannot give {shape_text(wanted)}"
        raise error("wrong-rank", message, "give one size, or one for each spatial axis")
    return search(asked, wanted * (asked.rank // len(wanted)))


class Calculation:
    """`input` and `output` are shapes, and `axes` has each spatial axis's window."""

    def __init__(self, asked: Question) -> None:
        graph, self._node, self.warnings = answer(asked)
        self.asked = asked
        self.kind = asked.kind
        self.input = asked.input
        self.output = self._node.shape
        self.params = graph.params
        self.macs = self._node.macs
        self.axes = slides(self._node)

    @property
    def reverse(self) -> Question:
        """The transposed layer that restores the size, or the convolution that this transposes."""
        kind = "conv" if self.kind == "conv_transpose" else "conv_transpose"
        axes = [axis.reversed() for axis in self.axes]
        options = {"channels": self.input[0], **written(axes)}
        if (groups := getattr(self._node.op, "groups", 1)) > 1:
            options["groups"] = groups
        return Question(kind, self.output, options)

    @property
    def _transposed_axes(self) -> list[Slide]:
        return [axis if axis.transposed else axis.reversed() for axis in self.axes]

    def matrix(self) -> Matrix:
        if self.kind.endswith("pool"):
            message = "a pool has no weights to lay out as a matrix"
            raise error("conflicting-options", message, "use `conv` or `conv_transpose`")
        return matrix(self.axes)

    def to_json(self) -> dict[str, Any]:
        axes = [
            {"name": axis.name, "input": axis.size, "output": axis.output}
            | {key: getattr(axis.window, key) for key in ("kernel", "stride", "dilation")}
            | {"padding": [axis.window.before, axis.window.after], "dropped": axis.dropped}
            | {"formula": axis.formula()[1]}
            for axis in self.axes
        ]
        totals = {key: getattr(self, key) for key in ("kind", "input", "output", "params", "macs")}
        return totals | {
            "axes": axes,
            "reverse": {self.reverse.kind: self.reverse.options},
            "direct": self._direct(),
            "warnings": [each.to_json() for each in self.warnings],
        }

    def __str__(self) -> str:
        transposed = self.kind == "conv_transpose"
        facts = {"size": size_lines(self.axes), "where": legend(self.axes)}
        if transposed:
            facts["overlap"] = self._overlaps()
        else:
            facts["dropped"] = [self._dropped()]
        facts |= {label: [text] for label, text in cost_lines(self._node).items()}
        facts["transposes" if transposed else "restored by"] = [str(self.reverse)]
        facts["as a conv" if transposed else "which is"] = self._direct_lines()
        lines = [
            f"{'' if index else label:<13}{line}"
            for label, texts in facts.items()
            for index, line in enumerate(texts)
        ]
        shapes = f"{shape_text(self.input)} → {shape_text(self.output)}"
        return "\n".join([str(self.asked), shapes, "", *lines])

    __repr__ = __str__

    def _dropped(self) -> str:
        lost = [
            count(axis.dropped, cell_noun(len(self.axes), index))
            for index, axis in enumerate(self.axes)
            if axis.dropped
        ]
        return f"the last {listing(lost)} of the input" if lost else "nothing at the border"

    def _overlaps(self) -> list[str]:
        rows: dict[str, list[str]] = {}
        for axis in self.axes:
            counts = " ".join(map(str, axis.overlaps(_OVERLAPS_SHOWN)))
            if axis.output > _OVERLAPS_SHOWN:
                counts += " …"
            rows.setdefault(counts, []).append(axis.name)
        return [f"inputs per output along {listing(names)}: {row}" for row, names in rows.items()]

    def _direct(self) -> dict[str, Any]:
        """The plain convolution, with a flipped kernel, that equals the transposed layer."""
        direct = [axis.direct() for axis in self._transposed_axes]
        zeros = [axis.window.stride - 1 for axis in self.axes]
        return {"zeros_between": zeros, "input": [axis.size for axis in direct]} | written(direct)

    def _direct_lines(self) -> list[str]:
        direct = self._direct()
        zeros, size = direct.pop("zeros_between"), shape_text(direct.pop("input"))
        lines = [f"{Question('conv', (), direct)} with the kernel flipped"]
        if any(zeros):
            between = count(zeros[0], "zero") if len(set(zeros)) == 1 else f"{zeros} zeros"
            lines.append(f"after putting {between} between its inputs, which makes them {size}")
        return [*lines, "where a negative padding crops"] if "-" in lines[0] else lines
