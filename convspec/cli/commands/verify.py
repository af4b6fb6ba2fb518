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
    help = "also compare on these images, sounds, arrays or folders"
    parser.add_argument("--data", nargs="+", action="extend", default=[], metavar="FILE", help=help)
    arguments.add_provider(parser)
    arguments.add_target(parser)
    arguments.add_number(parser, "--batch", "fix the batch of the model that is compiled")
    parser.add_argument(
        "--precision",
        choices=["float32", "float16"],
        default="float32",
        help="how the model that is compiled stores its weights",
    )
    parser.add_argument("--pipeline", action="store_true", help="compile it with both ends inside")
    arguments.add_labels(parser)
    arguments.add_ends(parser)


def run(args: Namespace) -> None:
    own = ("onnx", "onnx_normalized", "data", "labels", "provider")
    keywords = {key: getattr(args, key) for key in own} | arguments.ends_of(args)
    keywords |= arguments.weights_of(args) | arguments.options_of(args)
    console.say(arguments.load(args).verify(**keywords))
