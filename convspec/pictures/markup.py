"""Writing HTML and SVG. Whatever did not come from `tag` is text, and is escaped."""

from collections.abc import Iterable
from functools import cache
from html import escape
from importlib.resources import files
from typing import TypeAlias

from convspec.diagnostics.render import printable


class Markup(str):
    """Text that is already HTML or SVG."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"
_VOID = ("img", "meta", "link")


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """`class_` is written `class`, and `data_x` is `data-x`. None and False leave one out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    closing = "" if name in _VOID else f"{joined(content)}</{name}>"
    return Markup(f"<{name}{written}>{closing}")


def joined(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(escape(printable(content), quote=False))
    return Markup("".join([joined(each) for each in content or ()]))


def figcaption(title: str, text: str = "") -> Markup:
    return tag("figcaption", tag("b", title), text and f" {text}")


def path(*steps: str | float, **attributes: object) -> Markup:
    return tag("path", d=" ".join(map(_value, steps)), **attributes)


def svg(width: float, height: float, title: str, content: Content, styled: bool = True) -> Markup:
    """A picture on its own background, so that it can be read on a page of any colour. One that
    is not `styled` needs picture.css from the page that holds it."""
    width, height = round(width), round(height)
    return tag(
        "svg",
        tag("style", asset("picture.css")) if styled else None,
        tag("rect", class_="paper", width=width, height=height, rx=8),
        content,
        xmlns="http://www.w3.org/2000/svg",
        class_="convspec",
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        role="img",
        aria_label=title,
    )


@cache
def asset(name: str) -> Markup:
    return Markup(files("convspec.pictures").joinpath("assets", name).read_text("utf-8"))


def text_width(text: str, size: float) -> float:
    """A little more than Helvetica Bold takes, since a picture cannot measure its text."""
    return size * sum(map(_width_in_ems, printable(text)))


def _width_in_ems(character: str) -> float:
    if character in " .,:;·'|/()[]fijlrtI":
        return 0.37
    if character in "mwMW@%" or (not character.isascii() and character != "×"):
        return 1.1
    return 0.8 if character.isupper() or character in "&#" else 0.6


def _value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1f}".removesuffix(".0")
    return "" if value is True else escape(printable(str(value)))
