"""What all of one expansion shares: the builder, the errors so far, and the work done."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from convspec.diagnostics import Diagnostic, Span, SpecError
from convspec.graph import Scope
from convspec.graph.builder import Builder
from convspec.language.document import Document
from convspec.language.expansion.items import Item
from convspec.language.expressions import UnknownError
from convspec.language.options import Entries, OptionsModel
from convspec.language.values import mentions
from convspec.support import limits

Variables = Mapping[str, Any]
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_Model = TypeVar("_Model", bound=OptionsModel)


class Context:
    """A mistake is recorded and leaves a tensor unknown. Layers that read it are still checked as
    far as they can be, and add no error that merely follows from the first."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.evaluator = document.evaluator
        self.builder = Builder()
        self.layers = 0
        #: The vars of each included spec that is being expanded, as its use has set them.
        self.variables_of: dict[Document, dict[str, Any]] = {}
        self.operands = 0
        #: Each layer's `expect`, to be checked once the graph is whole.
        self.expected: list[tuple[Scope, tuple[int, ...]]] = []
        #: Those that are about how the spec is written, and so cannot be seen in its graph.
        self.warnings: dict[tuple[str, Span | None], Diagnostic] = {}
        #: The repeats whose copies are chained, though they may have been meant as branches.
        self.doubtful_chains: set[Scope] = set()
        self._reported: set[tuple[str, Span | None]] = set()

    def attempt(
        self,
        scope: Scope,
        action: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result | None:
        """The action's result, or None once its errors are recorded."""
        try:
            return action(*args, **kwargs)
        except UnknownError:
            return None
        except SpecError as problem:
            self.record(scope, problem)
            return None

    def record(self, scope: Scope, problem: SpecError) -> None:
        """Copies of a layer report a mistake once. Passing a limit ends the expansion."""
        located = [scope.locate(each) for each in problem.diagnostics]
        if any(each.code == "limit-exceeded" for each in located):
            raise SpecError(located) from None
        for each in located:
            if (each.code, each.span) not in self._reported:
                self._reported.add((each.code, each.span))
                self.document.problems.append(each)
        if len(self.document.problems) > limits.REPORTED_ERRORS:
            raise SpecError([]) from None

    def warn(self, scope: Scope, warning: Diagnostic) -> None:
        if not any(warning.code in each.allow for each in scope.lineage()):
            located = scope.locate(warning)
            self.warnings.setdefault((located.code, located.span), located)

    def validate(
        self,
        model: type[_Model],
        entries: Entries,
        item: Item,
        variables: Variables,
        complete: bool,
    ) -> _Model:
        """Options with no expression are validated once, however many copies there are."""
        known: _Model | None = item.constants.get(model)
        if known:
            return known
        constant = model not in item.constants and not any(
            mentions(each.value) for each in entries.values()
        )
        item.constants[model] = None
        options = model.read(entries, self.evaluator, variables, item.key, complete)
        if constant:
            item.constants[model] = options
        return options

    def check_unused(self, item: Item, root: Scope) -> None:
        """Validate the plain values of a layer that no expansion reached."""
        if item.layer and item.children is None and item.layer not in item.constants:
            plain = {key: each for key, each in item.options.items() if not mentions(each.value)}
            self.attempt(
                root,
                self.validate,
                item.layer,
                plain,
                item,
                {},
                item.complete and plain == item.options,
            )


def known(value: _Result | None) -> _Result:
    if value is None:
        raise UnknownError
    return value
