from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    arguments.add_number(parser, "--batch", "the batch for the memory figures (default 1)")
    arguments.add_number(
        parser, "--depth", "fold blocks below this level (default: to fit a screen)"
    )
    form = parser.add_mutually_exclusive_group()
    arguments.add_json(form)
    form.add_argument("--markdown", action="store_true", help="print a Markdown table")


def run(args: Namespace) -> None:
    summary = arguments.load(args).summary(args.batch or 1)
    if args.json:
        console.say_json(summary.to_json(args.depth))
    else:
        console.say(summary.table(args.depth, args.markdown))
