from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    parser.add_argument("-o", "--output", metavar="net.py", help="default: print it")
    parser.add_argument("--force", action="store_true", help="replace an existing file")


def run(args: Namespace) -> None:
    source = arguments.load(args).torch(args.output, force=args.force)
    console.say(f"wrote {args.output}" if args.output else source.rstrip())
