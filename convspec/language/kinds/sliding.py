"""From a layer's kernel, stride, dilation and padding to one window for each axis."""

from typing import Annotated

from pydantic import Field

from convspec.arithmetic.window import PaddingWord, Window
from convspec.diagnostics import error
from convspec.diagnostics.wording import shape_text
from convspec.language import fields
from convspec.language.fields import Amounts
from convspec.language.kinds.base import Site

KERNEL = Field(description="The window's size: one number, or one for each spatial axis.")
Dilation = Annotated[fields.Counts, Field(description="The distance between the kernel's taps.")]


def windows(
    site: Site,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    padding: Amounts | PaddingWord,
    transposed: bool = False,
) -> tuple[Window, ...]:
    kernel, stride = site.per_axis(kernel, "kernel"), site.per_axis(stride, "stride")
    axes = zip(kernel, stride, site.per_axis(dilation, "dilation"), strict=True)
    if isinstance(padding, Amounts):
        pairs = site.per_axis(padding.pairs, "padding")
        return tuple([Window(*axis, *pair) for axis, pair in zip(axes, pairs, strict=True)])
    bare = [Window(*axis) for axis in axes]
    return tuple([each.cropped(padding) if transposed else each.padded(padding) for each in bare])


def check_word(
    word: Amounts | PaddingWord,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
) -> None:
    """Refuses a padding word that is ambiguous for this window, even if the input is unknown."""
    if isinstance(word, Amounts):
        return
    rank = max(map(len, (kernel, stride, dilation)))
    bare = [
        Window(*axis)
        for axis in zip(
            *((each * rank)[:rank] for each in (kernel, stride, dilation)), strict=False
        )
    ]
    if word == "same" and any(window.stride > 1 for window in bare):
        message = "`padding: same` is ambiguous with a stride above 1"
        note = "the frameworks give the same shape for it, but different values"
        help = (
            "write `same_upper` for Keras's and ONNX's meaning, or `half` for PyTorch models' habit"
        )
        raise error("ambiguous-padding", message, help, notes=[note], option="padding")
    if word == "half" and any(window.span % 2 == 0 for window in bare):
        spans = shape_text(window.span for window in bare)
        less, more = (
            Amounts(tuple(((each.span - cut) // 2,) * 2 for each in bare)).written()
            for cut in (1, 0)
        )
        uneven = [[each.padded("same").before, each.padded("same").after] for each in bare]
        help = f"write `padding: {less}`, `padding: {more}` or `padding: {uneven}`"
        message = f"`padding: half` needs an odd span, and this kernel spans {spans}"
        raise error("ambiguous-padding", message, help, option="padding")
