from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT.onnx")
    arguments.add_weights(parser)
    arguments.add_target(parser)
    arguments.add_number(parser, "--batch", "fix the batch; a dynamic one is tuned at 1")
    arguments.add_number(parser, "--threads", "the threads to tune for (default: all cores)")
    arguments.add_number(parser, "--opset", "13 to 23 (default 18)")
    parser.add_argument(
        "--precision",
        choices=["float32", "float16"],
        default="float32",
        help="how the weights are stored",
    )
    parser.add_argument("--labels", metavar="FILE", help="class names, one on each line")


def run(args: Namespace) -> None:
    keywords = arguments.weights_of(args) | arguments.options_of(args)
    console.say(arguments.load(args).compile(args.output, labels=args.labels, **keywords))
