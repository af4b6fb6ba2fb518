from argparse import ArgumentParser, Namespace

from convspec.cli import console
from convspec.language import zoo
from convspec.language.schema import SCHEMA_FILE


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="writes NAME.yaml")
    parser.add_argument(
        "--like", default="cifar10", metavar="NETWORK", help=f"one of {', '.join(zoo.zoo())}"
    )
    parser.add_argument("--force", action="store_true", help="replace an existing file")


def run(args: Namespace) -> None:
    path = zoo.new(args.name, like=args.like, force=args.force)
    console.say(f"wrote {path}, and {SCHEMA_FILE} beside it for your editor")
