from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT.onnx")
    arguments.add_weights(parser)
    arguments.add_target(parser)
    arguments.add_number(parser, "--batch", "fix the batch; a dynamic one is tuned at 1")
    arguments.add_number(
        parser, "--threads", "the threads to tune for (default: every core it may use)"
    )
    arguments.add_number(parser, "--opset", "13 to 23 (default 18)")
    parser.add_argument(
        "--precision",
        choices=["float32", "float16", "int8"],
        default="float32",
        help="how the weights are stored; int8 also computes in integers",
    )
    help = "for int8: about 100 real inputs, as files or folders"
    parser.add_argument("--calibrate", nargs="+", action="extend", metavar="DATA", help=help)
    help = "for int8: the largest distance from the float model, from 0 to 1 (default: the task's)"
    parser.add_argument("--tolerance", type=float, metavar="X", help=help)
    help = "take an image's pixels and give the answer, with both ends inside the model"
    parser.add_argument("--pipeline", action="store_true", help=help)
    arguments.add_labels(parser)
    arguments.add_ends(parser)


def run(args: Namespace) -> None:
    keywords = arguments.weights_of(args) | arguments.options_of(args) | arguments.ends_of(args)
    console.say(arguments.load(args).compile(args.output, labels=args.labels, **keywords))
