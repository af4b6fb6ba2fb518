"""The settings that take an input to a wanted size."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from operator import gt
from typing import Any, NamedTuple, cast

from convspec.analysis.calculator.formula import Slide, slides
from convspec.analysis.calculator.layer import Question, answer
from convspec.arithmetic.window import PaddingWord, Window, one_or_each
from convspec.diagnostics import SpecError, error
from convspec.diagnostics.table import table
from convspec.diagnostics.wording import shape_text
from convspec.language import fields
from convspec.language.fields import Amounts

MOST_LISTED = 12
_MOST_TRIED = 60
_KERNELS, _STRIDES, _PADDINGS = range(1, 12), range(1, 5), range(11)
_ROOMY_KERNEL = 1001
_FREE = ("kernel", "stride", "padding", "output_padding")


class Setting(NamedTuple):
    """`options` are the whole layer's. `warnings` are the codes that `check` would give it."""

    options: dict[str, Any]
    warnings: list[str]


class Settings(NamedTuple):
    asked: Question
    wanted: tuple[int, ...]
    found: list[Setting]

    def to_json(self) -> dict[str, Any]:
        settings = [each.options | {"warnings": each.warnings} for each in self.found]
        asked = {"kind": self.asked.kind, "input": self.asked.input, "wanted": self.wanted}
        return asked | {"settings": settings}

    def __str__(self) -> str:
        keys = [key for key in (*_FREE, "dilation") if key in self.found[0].options]
        rows = [
            [*(str(each.options[key]) for key in keys), ", ".join(each.warnings)]
            for each in self.found
        ]
        title = f"{self.asked.kind}: {shape_text(self.asked.input[1:])} → {shape_text(self.wanted)}"
        return f"{title}\n\n{table([*keys, 'warnings'], rows, len(keys) + 1)}"


def search(asked: Question, wanted: tuple[int, ...]) -> Settings:
    """Options that were given stay as they are. Each proposal is confirmed on the real layer."""
    by_axis = [
        sorted(set(_proposals(asked, given, size, output)), key=_plainest)
        for given, size, output in zip(_given(asked), asked.input[1:], wanted, strict=True)
    ]
    common = set.intersection(
        *({(each.window, each.output_padding) for each in axis} for axis in by_axis)
    )
    if common:
        by_axis = [
            [each for each in axis if (each.window, each.output_padding) in common][:_MOST_TRIED]
            for axis in by_axis
        ]
    found: dict[str, Setting] = {}
    for axes in islice(zip(*by_axis, strict=False), _MOST_TRIED):
        options = written(list(axes)) | dict(asked.options)
        with suppress(SpecError):
            _, node, warnings = answer(asked._replace(options=options))
            if node.shape[1:] == wanted:
                found[str(options)] = Setting(options, [each.code for each in warnings])
    if not found:
        start = shape_text(asked.input[1:])
        message = f"found no {asked.kind} that takes {start} to {shape_text(wanted)}"
        help = "leave out more of the kernel, the stride and the padding, so that they may vary"
        if asked.kind != "conv_transpose" and any(map(gt, wanted, asked.input[1:])):
            help = "to enlarge an input, use `conv_transpose`"
        raise error("bad-value", message, help)
    clean_first = sorted(found.values(), key=lambda each: bool(each.warnings))
    return Settings(asked, wanted, clean_first[:MOST_LISTED])


def written(axes: list[Slide]) -> dict[str, Any]:
    """The options that give these windows, as a spec would have them."""
    windows = [axis.window for axis in axes]
    options = {
        "kernel": one_or_each([each.kernel for each in windows]),
        "stride": one_or_each([each.stride for each in windows]),
        "padding": Amounts(tuple((each.before, each.after) for each in windows)).written(),
    }
    if any(each.dilation > 1 for each in windows):
        options["dilation"] = one_or_each([each.dilation for each in windows])
    if axes[0].transposed:
        options["output_padding"] = one_or_each([axis.output_padding for axis in axes])
    return options


def _given(asked: Question) -> list[Window]:
    """The windows that the options give, found on an input large enough for any kernel."""
    size = 2**12 if asked.kind == "conv_transpose" else 2**30
    trial = {"kernel": _ROOMY_KERNEL, "stride": 1, **asked.options}
    if "stride" not in asked.options and asked.kind == "conv_transpose":
        trial.pop("output_padding", None)
    roomy = Question(asked.kind, (asked.input[0], *[size] * asked.rank), trial)
    return [axis.window for axis in slides(answer(roomy).node)]


def _proposals(asked: Question, given: Window, size: int, output: int) -> Iterator[Slide]:
    options, transposed = asked.options, asked.kind == "conv_transpose"
    padding = fields.PADDING.read(options["padding"]) if "padding" in options else None
    large, small = (output, size) if transposed else (size, output)
    ratio = max(large // small, 1)
    strides = {given.stride} if "stride" in options else {*_STRIDES, ratio, ratio + 1}
    for stride in strides:
        unpadded = (large - Window(1, stride).extent(small)) // given.dilation + 1
        kernels = {*_KERNELS, stride, 2 * stride, max(unpadded, 1)}
        for kernel in {given.kernel} if "kernel" in options else kernels:
            bare = Window(kernel, stride, given.dilation, ceil_mode=given.ceil_mode)
            for window in _padded(bare, given, padding, transposed):
                axis = Slide("", size, output, window.at(size), transposed)
                fits = 0 <= axis.output_padding <= window.largest_output_padding
                if fits if transposed else window.output(size) == output:
                    yield axis


def _padded(bare: Window, given: Window, padding: Any, transposed: bool) -> Iterator[Window]:
    if isinstance(padding, str):
        word = cast(PaddingWord, padding)
        yield bare.cropped(word) if transposed else bare.padded(word)
    elif padding is not None:
        yield bare._replace(before=given.before, after=given.after)
    else:
        for amount in {*_PADDINGS, bare.span // 2, bare.span - 1}:
            if amount < bare.span:
                yield bare._replace(before=amount, after=amount)
        yield bare.padded("same")


def _plainest(axis: Slide) -> tuple[object, ...]:
    """First those that read every cell, are padded evenly and lightly, and have a small kernel."""
    window = axis.window
    oddities = (
        window.kernel < window.stride,
        axis.dropped > 0,
        window.before != window.after,
        window.before > (window.span - 1) // 2,
        window.kernel > max(2 * window.stride, 7),
    )
    return oddities, window, axis.output_padding
