"""What `run` and `eval` share: their options, and opening a spec or a model."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from convspec.cli import arguments, console
from convspec.diagnostics import Diagnostic, SpecError

if TYPE_CHECKING:
    from convspec.runtime.session import Session

_SPEC_ONLY = ("weights", "random_weights", "backend", "target")


def add_options(parser: ArgumentParser) -> None:
    arguments.add_weights(parser)
    parser.add_argument(
        "--backend",
        choices=["onnxruntime", "numpy"],
        default="onnxruntime",
        help="numpy is the reference",
    )
    arguments.add_provider(parser)
    arguments.add_target(parser)
    arguments.add_number(parser, "--batch", "samples to run at once (default: up to 8)")
    arguments.add_number(parser, "--threads", "default: every core it may use")
    arguments.add_number(parser, "--tile", "run in pieces of at most N along each axis")
    arguments.add_labels(parser)
    arguments.add_ends(parser)


def open_one(args: Namespace) -> "Session":
    arguments.is_model(args, *_SPEC_ONLY)
    return _open(args, args.spec, arguments.weights_of(args))


def open_pair(args: Namespace) -> tuple["Session", "Session"]:
    """Each option goes to whichever of the two it can apply to. Of two specs, the second keeps the
    weights that it names."""
    if _is_onnx(args.against):
        return open_one(args), _open(args, args.against, {})
    weights = arguments.weights_of(args)
    first = _open(args, args.spec, weights)
    if not _is_onnx(args.spec) and arguments.load(args, args.against, False).names_weights:
        weights = {}
    return first, _open(args, args.against, weights)


@contextmanager
def reporting() -> Iterator[Callable[[Diagnostic], None]]:
    """Gives a function that prints a file's problem at once, and not again if it is raised."""
    reported = []

    def report(problem: Diagnostic) -> None:
        reported.append(problem)
        console.report([problem])

    try:
        yield report
    except SpecError as problem:
        raise SpecError(each for each in problem.diagnostics if each not in reported) from None


def _is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def _open(args: Namespace, path: str, weights: dict[str, Any]) -> "Session":
    keywords = {key: getattr(args, key) for key in ("provider", "threads", "labels", "tile")}
    if _is_onnx(path):
        return _open_model(args, path, keywords)
    keywords |= arguments.ends_of(args) | weights | arguments.options_of(args)
    # Here `--batch` is how many samples run at once, which only a tuned model is fixed to.
    keywords["batch"] = args.batch if args.target == "cpu" else None
    return arguments.load(args, path).session(backend=args.backend, **keywords)


def _open_model(args: Namespace, path: str, keywords: dict[str, Any]) -> "Session":
    from convspec.runtime.session import open_model

    try:
        return open_model(path, **keywords, **arguments.ends_of(args))
    except SpecError:
        # A pipeline has both ends built in, so in a pair the flags are for the other model.
        if getattr(args, "against", None):
            with suppress(SpecError):
                if (session := open_model(path, **keywords)).signature.pipeline:
                    return session
        raise
