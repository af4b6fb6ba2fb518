"""What the tuner chose, and what it gained."""

import textwrap
from typing import NamedTuple

from convspec.compiler.tuning.form import PORTABLE
from convspec.compiler.tuning.planner import Plan
from convspec.compiler.tuning.steps import is_fixed
from convspec.diagnostics.wording import listing

_DYNAMIC = ", since an axis is dynamic (fix it with --input)"


def choices(plan: Plan) -> dict[str, str]:
    """Each convolution's forms. A route can share its channels out among several."""
    names: dict[str, dict[str, None]] = {}
    remarks: dict[str, str] = {}
    for (_, step, _, remark, _), form in plan:
        node, is_direct = step.node, form is PORTABLE
        is_ancillary = step.derive and node.shape[0] == 1 and not step.stands_for
        if node.macs and (node.spatial or not is_direct) and not is_ancillary:
            names.setdefault(node.scope.path, {})[form.name] = None
            remarks[node.scope.path] = _DYNAMIC if is_direct and not is_fixed(step) else remark
    return {path: " and ".join(names[path]) + remarks[path] for path in names}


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
            return "\n".join(
                [*lines, "no other form is faster here, so the model is the portable one"]
            )
        when = ", as measured earlier" if self.cached else ""
        lines.append(
            f"{self.gain:.2f}× the portable model at batch {self.batch}: {self.tuned_ms:,.2f} "
            f"ms against {self.portable_ms:,.2f} ms{when}"
        )
        return "\n".join(
            [
                *lines,
                (
                    f"its outputs are within {self.error:.0e} of the portable model's, as a share "
                    f"of the largest"
                ),
            ]
        )
