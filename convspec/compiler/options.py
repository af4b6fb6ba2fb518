"""The choices that decide which model is made from a network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, get_args

from convspec.backends.onnx.emitter import DEFAULT_OPSET, OPSETS
from convspec.diagnostics import error
from convspec.diagnostics.wording import choices
from convspec.language.fields import optional_count

Target = Literal["portable", "cpu"]
Precision = Literal["float32", "float16", "int8"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is a keyword of `Network`'s methods, and the flag of the same name."""

    target: Target = "portable"
    #: How the weights are stored. int8 also computes in integers.
    precision: Precision = "float32"
    #: For int8: samples of the input, as `predict` takes them.
    calibrate: Any = field(default=None, compare=False, repr=False)
    #: For int8: the furthest that its answers may be from the float model's. With none, the task's.
    tolerance: float | None = None
    #: With none, the batch axis is dynamic.
    batch: int | None = None
    opset: int = DEFAULT_OPSET
    #: To tune for and to run on. With none, all cores.
    threads: int | None = None
    #: Whether the model takes an image's pixels and gives the answer.
    pipeline: bool = False
    progress: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        need_one_of("target", self.target, get_args(Target))
        need_one_of("precision", self.precision, get_args(Precision))
        if self.opset is not None and self.opset not in OPSETS:
            raise error("bad-value", f"the opset is {OPSETS[0]} to {OPSETS[-1]}, not {self.opset}")
        # Callers also pass NumPy's integers, and None for the default opset.
        object.__setattr__(self, "opset", int(self.opset or DEFAULT_OPSET))
        object.__setattr__(
            self, "batch", optional_count(self.batch, "batch") or (1 if self.pipeline else None)
        )
        object.__setattr__(self, "threads", optional_count(self.threads, "number of threads"))
        self._check_int8()

    def _check_int8(self) -> None:
        if self.precision != "int8":
            if self.calibrate is not None or self.tolerance is not None:
                message = "`--calibrate` and `--tolerance` are only for int8"
                raise error("conflicting-options", message, "add `--precision int8`")
        elif self.calibrate is None:
            help = "pass `--calibrate` with a folder of about 100 real inputs; they need no labels"
            raise error(
                "bad-calibration", "int8 needs samples of the input, to set its ranges", help
            )
        elif self.tolerance is not None:
            if not isinstance(self.tolerance, Real) or not 0 < self.tolerance <= 1:
                message = f"the tolerance is a share above 0 and up to 1, not {self.tolerance}"
                raise error("bad-value", message)
            object.__setattr__(self, "tolerance", float(self.tolerance))


def need_one_of(what: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise error("bad-value", f"the {what} is {choices(allowed)}, not `{value}`")
