from argparse import ArgumentParser, Namespace
from pathlib import Path

from convspec.cli import arguments, console
from convspec.diagnostics import error


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT.svg")
    arguments.add_number(
        parser, "--depth", "1 keeps blocks closed, 2 opens them once… (default: to fit a page)"
    )


def run(args: Namespace) -> None:
    if Path(args.output).suffix.lower() not in (".svg", ""):
        message = f"cannot write {args.output}: a diagram is SVG"
        raise error("cannot-write", message, "end the name in .svg")
    arguments.load(args).draw(args.output, depth=args.depth)
    console.say(f"wrote {args.output}")
