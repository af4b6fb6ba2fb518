from argparse import ArgumentParser, Namespace

from convspec.cli import console
from convspec.diagnostics import codes


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="with none, list the codes")


def run(args: Namespace) -> None:
    console.say(codes.explain(args.code) if args.code else codes.listing())
