"""What the tuner chose, and what it gained."""

import textwrap
from typing import NamedTuple

from convspec.compiler.tuning.channels_last.rows import Rows
from convspec.compiler.tuning.form import PORTABLE, Form
from convspec.compiler.tuning.geometry import is_fixed
from convspec.compiler.tuning.search.planner import Plan
from convspec.diagnostics.wording import listing

_DYNAMIC = ", since an axis is dynamic (fix it with --input)"
#: An alternative makes several convolutions of a layer. Those below this share go unreported.
_LEAST_SHARE = 0.05


def form_name(form: Form) -> str:
    algorithm, tile, schedule = form.method
    name = {"portable": "direct", "linear": "1×1 convolution"}.get(algorithm, algorithm)
    if tile:
        name += " " + "×".join(map(str, tile))
    if isinstance(form.reads, Rows):
        name += f" on rows, {schedule}" if schedule else " on rows"
    elif algorithm == "direct":
        upsamples = any(each.copies > 1 for each in form.reads or ())
        name = "polyphase with upsampling" if upsamples else "polyphase"
    return name


def choices(plan: Plan) -> dict[str, str]:
    """The form of each convolution, and of each linear layer that is not direct."""
    layers: dict[str, Plan] = {}
    for slot, form in plan:
        is_worth_saying = slot.node.op.family != "dense" or form is not PORTABLE
        if slot.node.macs and slot.node.weight and is_worth_saying:
            layers.setdefault(slot.node.scope.path, []).append((slot, form))
    return {path: _described(parts) for path, parts in layers.items()}


def _described(parts: Plan) -> str:
    least = _LEAST_SHARE * max(slot.node.macs for slot, _ in parts)
    names = dict.fromkeys(form_name(form) for slot, form in parts if slot.node.macs >= least)
    slot, form = parts[-1]
    remark = _DYNAMIC if form is PORTABLE and not is_fixed(slot.node) else slot.remark
    return " and ".join(names) + remark


class Tuning(NamedTuple):
    """`choices` has each convolution's form. The times are for one batch, measured in turns, and
    `error` is the largest difference from the portable model as a share of its largest output."""

    choices: dict[str, str]
    portable_ms: float = 0
    tuned_ms: float = 0
    batch: int = 1
    error: float = 0
    cached: bool = False

    @property
    def gain(self) -> float:
        return self.portable_ms / self.tuned_ms if self.tuned_ms else 1

    def __str__(self) -> str:
        by_form: dict[str, list[str]] = {}
        for layer, form in self.choices.items():
            by_form.setdefault(form, []).append(layer)
        lines = [
            textwrap.fill(f"{form}: {listing(layers, most=8)}", 100, subsequent_indent="    ")
            for form, layers in sorted(by_form.items())
        ]
        if self.gain <= 1:
            lines.append("no other form is faster here, so the model is the portable one")
        else:
            when = ", as measured earlier" if self.cached else ""
            lines += [
                f"{self.gain:.2f}× the portable model at batch {self.batch}: {self.tuned_ms:,.2f} "
                f"ms against {self.portable_ms:,.2f} ms{when}",
                f"its outputs are within {self.error:.0e} of the portable model's, as a share of "
                "the largest",
            ]
        return "\n".join(lines)
