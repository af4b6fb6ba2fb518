from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from convspec.cli import arguments, console
from convspec.diagnostics import SpecError
from convspec.diagnostics.wording import count

if TYPE_CHECKING:
    from convspec.runtime.session import Session


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser, "SPEC|MODEL.onnx")
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="images, folders, .npy or .npz files"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help=".npy, .npz, .csv, .json, .png, or FOLDER/ for pictures",
    )
    parser.add_argument(
        "--force", action="store_true", help="replace pictures that FOLDER already has"
    )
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
    arguments.add_number(parser, "--threads", "default: all cores")
    arguments.add_number(parser, "--top", "classes to give for each sample (default 5; 1 in a CSV)")
    parser.add_argument("--labels", metavar="FILE", help="class names, one on each line")


def run(args: Namespace) -> int:
    from convspec.runtime.results import as_text
    from convspec.runtime.running import Run

    session = _session(args)
    job = Run(
        session,
        args.data,
        args.batch,
        True,
        console.note,
        lambda problem: console.report([problem]),
    )
    if args.output is None:
        for result in job:
            if result.outputs:
                console.say(as_text(result, session.signature, args.top or 5))
    else:
        try:
            job.write(args.output, args.top, args.force)
        except SpecError as problem:
            raise SpecError(
                each for each in problem.diagnostics if each not in job.problems
            ) from None
        console.say(f"wrote {args.output}")
    if job.problems and len(job.sources) > 1:
        console.note(f"{count(len(job.problems), 'input')} could not be used")
    return int(bool(job.problems))


def _session(args: Namespace) -> "Session":
    if not arguments.is_model(args, "weights", "random_weights", "backend", "target"):
        keywords = {key: getattr(args, key) for key in ("backend", "provider", "labels")}
        keywords |= arguments.weights_of(args) | arguments.options_of(args)
        # Here `--batch` is how many samples run at once, which only a tuned model is fixed to.
        keywords["batch"] = args.batch if args.target == "cpu" else None
        return arguments.load(args).session(**keywords)
    from convspec.runtime.session import open_model

    return open_model(
        Path(args.spec), provider=args.provider, threads=args.threads, labels=args.labels
    )
