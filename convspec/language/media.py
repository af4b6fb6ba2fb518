"""`image` and `audio`: how a file becomes an input."""

from typing import Annotated, Any, Literal

from pydantic import Field

from convspec.language import fields
from convspec.language.fields import Reads
from convspec.language.nested import mapping_schema, read_mapping
from convspec.language.options import OptionsModel

Fit = Literal["crop", "stretch", "letterbox", "pad", "tile"]
AudioFit = Literal["crop", "pad", "tile"]
Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]
Order = Literal["rgb", "bgr"]
Range = Literal[1, 255, "stored"]
_HIGHEST_RATE = 10_000_000


def _range(value: Any) -> int | str:
    word = str(value).lower().removesuffix(".0")
    if word not in ("1", "255", "stored"):
        help = "this is what white becomes; for −1 to 1, give a `mean` and a `std` of 0.5"
        raise fields.refuse("1, 255 or `stored`", value, help)
    return word if word == "stored" else int(word)


def _crop_fraction(value: Any) -> float:
    if not 0.01 <= (parsed := fields.number(value)) <= 1:
        raise fields.refuse("a number from 0.01 to 1", value)
    return float(parsed)


def _level(value: Any) -> float:
    if not 0 <= (parsed := fields.number(value)) <= 255:
        raise fields.refuse("a grey from 0 to 255", value)
    return parsed


def _rate(value: Any) -> int:
    if (parsed := fields.integer(value)) > _HIGHEST_RATE:
        raise fields.refuse(f"at most {_HIGHEST_RATE:,} samples a second", value)
    return parsed


RATE = Reads(_rate, fields.INTEGER)


class ImageOptions(OptionsModel):
    """How an image file becomes the input, before `mean` and `std`."""

    fit: Annotated[Fit | None, fields.one_of(Fit, {"centercrop": "crop", "resize": "stretch"})] = (
        Field(
            None,
            description=(
                "How an image of another size is made to fit. By default `pad` on dynamic axes; "
                "on fixed ones `letterbox` for boxes, `stretch` for a map, and else `crop`."
            ),
        )
    )
    crop_fraction: Annotated[float, Reads(_crop_fraction, fields.NUMBER)] = Field(
        1.0, description="The share of the shorter side that `crop` keeps."
    )
    interpolation: Annotated[
        Interpolation, fields.one_of(Interpolation, {"linear": "bilinear", "cubic": "bicubic"})
    ] = Field("bilinear", description="The filter that resizes, antialiased as Pillow's.")
    fill: Annotated[float, Reads(_level, fields.NUMBER)] = Field(
        114, description="The grey of a letterbox's bars, from 0 to 255."
    )
    order: Annotated[Order, fields.one_of(Order)] = Field(
        "rgb", description="The order of the colour channels."
    )
    range: Annotated[Range | None, Reads(_range, {"enum": [1, 255, "stored"]})] = Field(
        None,
        description=(
            "What white becomes; `stored` keeps the file's own numbers. By default 255 if any "
            "`mean` or `std` is above 2, and else 1."
        ),
    )


class AudioOptions(OptionsModel):
    """How a WAV or FLAC file becomes the input, from −1 to 1."""

    rate: Annotated[int, RATE] = Field(description="Samples a second; files are resampled to it.")
    fit: Annotated[AudioFit | None, fields.one_of(AudioFit)] = Field(
        None, description="How a clip of another length is made to fit."
    )


def read_image(value: Any) -> ImageOptions | Literal["unknown"]:
    return "unknown" if value == "unknown" else read_mapping(ImageOptions, value)


def read_audio(value: Any) -> AudioOptions:
    return read_mapping(AudioOptions, value)


IMAGE = Reads(read_image, {"anyOf": [mapping_schema(ImageOptions), {"enum": ["unknown"]}]})
AUDIO = Reads(read_audio, mapping_schema(AudioOptions))
