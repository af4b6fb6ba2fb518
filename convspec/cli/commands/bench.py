from argparse import ArgumentParser, Namespace
from pathlib import Path

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser, "SPEC|MODEL.onnx")
    arguments.add_checkpoint(
        parser, "time with these weights", "the default: time does not depend on them"
    )
    arguments.add_number(parser, "--batch", "default 1")
    arguments.add_number(parser, "--threads", "default: every core it may use")
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure (default 2)")
    arguments.add_provider(parser)
    arguments.add_target(parser)
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    if arguments.is_model(args, "weights", "random_weights", "target"):
        from convspec.runtime.benching import bench

        result = bench(Path(args.spec), args.batch, args.threads, args.provider, args.seconds)
    else:
        result = arguments.load(args).bench(
            args.weights, provider=args.provider, seconds=args.seconds, **arguments.options_of(args)
        )
    if args.json:
        console.say_json(result.to_json())
    else:
        console.say(result)
