"""The models of a spec's top level, and of the options that every layer takes."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from convspec.diagnostics import error
from convspec.diagnostics.wording import count
from convspec.language import fields
from convspec.language.fields import BadValueError, Reads
from convspec.language.media import AUDIO, IMAGE, AudioOptions, ImageOptions
from convspec.language.options import OptionsModel
from convspec.language.tasks import LABELS, LABELS_HELP, OUTPUTS, TASK, OutputOptions, TaskOptions

FORMAT_VERSION = 1
_BATCH_HELP = "leave the batch axis out, as in `[3, 224, 224]`: it is always there, and dynamic"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class InputAxis(NamedTuple):
    """An entry of an input's shape. It has a name if it is dynamic."""

    size: int
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.name}={self.size}" if self.name else str(self.size)


def _input_axis(value: Any) -> InputAxis:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*([^\W\d]\w*)\s*=(.*)", value)):
        if match[1] == "batch":
            raise BadValueError("has a batch axis", _BATCH_HELP)
        return InputAxis(fields.integer(match[2]), fields.name(match[1]))
    if value in (None, -1) or (isinstance(value, str) and (value.isalpha() or value == "?")):
        help = "write a dynamic axis with a size to report on, as in `H=224`"
        raise fields.refuse("a size", value or "null", help)
    return InputAxis(fields.integer(value))


def input_shape(value: Any) -> tuple[InputAxis, ...]:
    parts = fields.as_list(value)
    open_first = len(parts) > 1 and str(parts[0]).lower() in ("none", "-1", "n", "b", "batch", "?")
    if len(parts) > 4 or open_first:
        what = (
            "a batch axis" if open_first or len(parts) == 5 else count(len(parts), "axis", "axes")
        )
        raise BadValueError(f"has {what}; it takes channels and up to 3 spatial axes", _BATCH_HELP)
    return fields.several(_input_axis)(value)


def _quantity(value: Any) -> int:
    """`5M`, `1.2G` or `512KiB`."""
    from decimal import Decimal

    text = str(value).lower().replace(",", "").replace("_", "")
    match = re.fullmatch(
        r"([0-9]{1,30}(?:\.[0-9]{1,30})?(?:e\+?[0-9]{1,2})?) *(?:([kmgt]i?)b?| b)?", text
    )
    if not match:
        raise fields.refuse("an amount such as `5M`, `1.2G` or `512KiB`", value)
    return int(Decimal(match[1]) * _UNITS[match[2] or ""])


def _version(value: Any) -> int:
    if fields.integer(value) != FORMAT_VERSION:
        help = "this file is for a later release: upgrade convspec"
        raise fields.refuse(f"{FORMAT_VERSION}, the format that this release reads", value, help)
    return FORMAT_VERSION


def _expected_shape(value: Any) -> tuple[int, ...]:
    return tuple(axis.size for axis in input_shape(value))


def _expected_outputs(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _expected_shape(shape) for name, shape in value.items()}
    return _expected_shape(value)


_SHAPE = {"type": ["array", "string", "integer"]}
_QUANTITY = Reads(_quantity, {"type": ["number", "string"]})
_TEXT = Reads(fields.text, {"type": "string"}, as_written=True)
Otherwise = Literal["pass", "omit"]
DType = Literal["float32", "int64"]


class InputOptions(OptionsModel):
    """A tensor that the network is given."""

    shape: Annotated[tuple[InputAxis, ...], Reads(input_shape, _SHAPE)] = Field(
        description="Channels first, with no batch axis. `H=224` is a dynamic axis."
    )
    dtype: Annotated[DType, fields.one_of(DType, {"float": "float32", "long": "int64"})] = Field(
        "float32", description="`int64` for tokens."
    )
    mean: Annotated[tuple[float, ...], fields.REALS] = Field(
        (0.0,), description="Subtracted from each channel, inside the model."
    )
    std: Annotated[tuple[float, ...], fields.POSITIVES] = Field(
        (1.0,), description="Each channel is then divided by this."
    )
    image: Annotated[ImageOptions | Literal["unknown"] | None, IMAGE] = Field(
        None, description="How an image file becomes the input. `unknown` refuses image files."
    )
    audio: Annotated[AudioOptions | None, AUDIO] = Field(
        None, description="How a WAV or FLAC file becomes the input."
    )
    allow: Annotated[tuple[str, ...], fields.CODES] = Field(
        (), description="Codes of warnings to silence here."
    )

    def check_together(self) -> None:
        for key in sorted(self.model_fields_set & {"mean", "std"}):
            if self.dtype == "int64":
                raise error("conflicting-options", f"tokens cannot have a `{key}`", option=key)


class Header(OptionsModel):
    """The plain values at the top level of a spec."""

    verbatim = ("name", "description", "labels")

    convspec: Annotated[int, Reads(_version, {"const": FORMAT_VERSION})] = Field(
        FORMAT_VERSION, description="The format version."
    )
    name: Annotated[str | None, _TEXT] = Field(None, description="Defaults to the file's stem.")
    description: Annotated[str | None, _TEXT] = Field(None, description="What the network is.")
    outputs: Annotated[tuple[tuple[str, OutputOptions], ...] | None, OUTPUTS] = Field(
        None,
        description=(
            "The layers that are the model's outputs, or a mapping from each output's name to its "
            "layer or to `{from, task, labels}`. Defaults to the last layer."
        ),
    )
    task: Annotated[TaskOptions | None, TASK] = Field(
        None, description="What the only output means."
    )
    labels: Annotated[str | tuple[str, ...] | None, LABELS] = Field(None, description=LABELS_HELP)


class Expect(OptionsModel):
    """Facts about the network at its declared input; an error when untrue."""

    output: Annotated[
        tuple[int, ...] | dict[str, tuple[int, ...]] | None,
        Reads(_expected_outputs, {"anyOf": [_SHAPE, {"type": "object"}]}),
    ] = Field(None, description="The output's shape, or a shape for each output by name.")
    params: Annotated[int | None, _QUANTITY] = Field(None, description="The parameter count.")


class Budget(OptionsModel):
    """Upper limits, such as `5M`, `1.2G` or `512KiB`; an error when passed."""

    params: Annotated[int | None, _QUANTITY] = Field(None, description="Learned values.")
    macs: Annotated[int | None, _QUANTITY] = Field(None, description="MACs for one sample.")
    memory: Annotated[int | None, _QUANTITY] = Field(
        None, description="Bytes of weights plus peak activations, for one sample in float32."
    )


class Ending(OptionsModel):
    """What a use of an included spec takes, besides that spec's vars."""

    until: Annotated[str | None, fields.PATH] = Field(
        None, description="The layer of the included spec at which it ends."
    )


class CommonOptions(OptionsModel):
    """The options that every layer takes."""

    name: Annotated[str | None, fields.NAME] = Field(
        None, description="Unique in its list; no dot, and not all digits."
    )
    source: Annotated[tuple[str, ...] | None, fields.PATHS] = Field(
        None,
        alias="from",
        description="The tensor to read, by default `previous`; a list for a block's `inputs`.",
    )
    repeat: Annotated[int | None, fields.INDEX] = Field(
        None, description="That many copies in a chain; `$i` counts them from 0."
    )
    parallel: fields.Flag = Field(
        False, description="With `repeat`: every copy reads the same tensor, as branches do."
    )
    share: Annotated[str | None, fields.PATH] = Field(
        None, description="Use the weights of that earlier layer or block."
    )
    when: fields.Flag = Field(True, description="If false, the layer is left out.")
    otherwise: Annotated[Otherwise | None, fields.one_of(Otherwise)] = Field(
        None,
        description="What a join does if `when` leaves this layer out: `omit` it, or `pass`, the "
        "default, which takes the tensor that it would have read.",
    )
    expect: Annotated[tuple[int, ...] | None, Reads(_expected_shape, _SHAPE)] = Field(
        None, description="The output shape; an error when untrue."
    )
    allow: Annotated[tuple[str, ...], fields.CODES] = Field(
        (), description="Codes of warnings to silence here."
    )
