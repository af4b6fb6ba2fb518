from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    arguments.add_weights(parser)
    parser.add_argument(
        "--onnx",
        metavar="MODEL",
        help="the file to check, ours or your own export (default: compile one)",
    )
    parser.add_argument(
        "--onnx-normalized", action="store_true", help="feed MODEL input with mean and std applied"
    )
    arguments.add_provider(parser)
    arguments.add_target(parser)
    arguments.add_number(parser, "--batch", "fix the batch of the model that is compiled")


def run(args: Namespace) -> None:
    keywords = {key: getattr(args, key) for key in ("onnx", "onnx_normalized", "provider")}
    keywords |= arguments.weights_of(args) | arguments.options_of(args)
    console.say(arguments.load(args).verify(**keywords))
