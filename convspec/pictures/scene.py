"""A picture as plain shapes, so that SVG and GIF show the same thing. Styles are picture.css's."""

from typing import NamedTuple, TypeAlias

from convspec.pictures.markup import Markup, svg, tag


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    style: str


class Segment(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    style: str


class Text(NamedTuple):
    """At its baseline. It is centred, unless it is a caption."""

    x: float
    y: float
    text: str
    style: str = "shape"


Mark: TypeAlias = Rect | Segment | Text


class Moment(NamedTuple):
    """`fleeting` shapes show in this frame only; `lasting` ones stay until the loop starts over."""

    fleeting: list[Mark]
    lasting: list[Mark]


class Scene(NamedTuple):
    title: str
    width: float
    height: float
    still: list[Mark]
    frames: list[Moment]

    @property
    def frame_ms(self) -> int:
        return max(min(12_000 // max(len(self.frames), 1), 600), 100) // 10 * 10


def to_svg(scene: Scene, styled: bool = True) -> Markup:
    """Where nothing animates, as in a vector editor, the picture is its last frame."""
    count = len(scene.frames)

    def shown(shapes: list[Mark], first: int, stop: int, role: str) -> Markup:
        changes = {0: "hidden", first: "visible", stop: "hidden"}
        changes.pop(count, None)
        timing = tag(
            "animate",
            attributeName="visibility",
            calcMode="discrete",
            values=";".join(changes.values()),
            keyTimes=";".join(f"{frame / count:.4g}" for frame in changes),
            dur=f"{count * scene.frame_ms}ms",
            repeatCount="indefinite",
        )
        hidden = "hidden" if stop < count else None
        return tag("g", timing, map(_element, shapes), class_=role, visibility=hidden)

    frames = list(enumerate(scene.frames))
    content = [
        map(_element, scene.still),
        [shown(frame.lasting, index, count, "lasting") for index, frame in frames],
        [shown(frame.fleeting, index, index + 1, "fleeting") for index, frame in frames],
    ]
    return svg(scene.width, scene.height, scene.title, content, styled)


def _element(shape: Mark) -> Markup:
    if isinstance(shape, Text):
        return tag("text", shape.text, x=shape.x, y=shape.y, class_=shape.style)
    place = shape._asdict()
    return tag("rect" if isinstance(shape, Rect) else "line", class_=place.pop("style"), **place)
