"""`until`, which ends an included spec at one of its layers."""

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices, did_you_mean, quoted
from convspec.graph import Scope


class Endings:
    """Once a use's last layer is placed, every list from there out to that use stops."""

    def __init__(self) -> None:
        self._uses_by_last_path: dict[str, Scope] = {}
        self.ending: Scope | None = None

    def begin(self, use: Scope, until: str) -> None:
        self._uses_by_last_path.setdefault(f"{use.path}.{until}", use)

    def placed(self, scope: Scope) -> None:
        if not self.ending and (use := self._uses_by_last_path.get(scope.path)):
            self.ending = use
            for holder in scope.lineage():
                holder.ends_early |= holder is not scope
                if holder is use:
                    break

    def end(self, use: Scope, until: str) -> bool:
        """Whether the use was ended, by its own `until` or by that of a use around it."""
        if self._uses_by_last_path.get(f"{use.path}.{until}") is use:
            del self._uses_by_last_path[f"{use.path}.{until}"]
        reached = self.ending is not None
        if self.ending is use:
            self.ending = None
        return reached


def never_reached(use: Scope, until: str) -> SpecError:
    paths = [each.path.removeprefix(f"{use.path}.") for each in use.walk() if each is not use]
    named = [each.name for each in use.children if not each.is_numbered]
    help = did_you_mean(until, paths) or f"it holds {choices(named or paths, 'and')}"
    return error("unknown-name", f"there is no layer {quoted(until)} in {quoted(use.kind)}", help)
