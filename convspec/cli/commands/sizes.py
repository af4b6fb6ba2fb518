from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    arguments.add_number(parser, "--up-to", "also list every valid size up to this one")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    sizes = arguments.load(args, check=False).sizes()
    if args.json:
        console.say_json(sizes.to_json(args.up_to))
    else:
        console.say(sizes.text(args.up_to))
