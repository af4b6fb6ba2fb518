import re
from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console
from convspec.diagnostics import error

_OPTIONS = {
    ("-k", "--kernel", "--kernel-size"): "3, or one for each axis: 3x5",
    ("-s", "--stride"): "default 1; for a pool, the kernel",
    ("-p", "--padding"): "0, 1x2, [[0,1]], or valid, same, same_upper, half, full, causal",
    ("-d", "--dilation"): "default 1",
    ("-c", "--channels", "--filters"): "output channels (default: as the input)",
    ("-g", "--groups"): "a number, or depthwise",
    ("--output-padding",): "for conv_transpose",
}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "example: convspec calc conv --input 3x32x32 --kernel 3 --stride 2 --padding 1"
    parser.add_argument(
        "kind",
        metavar="KIND",
        nargs="?",
        default="conv",
        help="conv (the default), conv_transpose, max_pool or avg_pool; may end in 1d, 2d or 3d",
    )
    parser.add_argument(
        "-i",
        "--input",
        required=True,
        metavar="SIZE",
        help="9 or 5x5, with one channel; or 3x32x32, channels first",
    )
    for flags, help in _OPTIONS.items():
        parser.add_argument(*flags, metavar="N", help=help)
    parser.add_argument("--ceil-mode", action="store_const", const=True, help="for a pool")
    parser.add_argument(
        "--no-bias", dest="bias", action="store_const", const=False, help="count no bias"
    )
    parser.add_argument(
        "--output-size", "--to", metavar="SIZE", help="list the settings that reach this size"
    )
    parser.add_argument("--matrix", action="store_true", help="show C of y = Cx, and its transpose")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="write the animation, or the matrix: .svg or .gif"
    )
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    from convspec.analysis.calculator import OPTIONS, calc

    options = {key: getattr(args, key) for key in OPTIONS}
    # `--output 16x16` reads so naturally that it is taken as the size it looks like.
    if args.output and not args.output_size and re.fullmatch(r"[\dx×,]+", args.output):
        args.output_size, args.output = args.output, None
    if args.output_size is not None:
        if args.matrix or args.output:
            message = "an output size gives a list of layers, and a picture or a matrix shows one"
            raise error("conflicting-options", message, "choose a setting, and give its options")
        settings = calc(args.kind, args.input, output_size=str(args.output_size), **options)
        console.say_json(settings.to_json()) if args.json else console.say(settings)
        return
    result = calc(args.kind, args.input, output_size=None, **options)
    matrix = result.matrix() if args.matrix else None
    if args.output:
        from convspec.pictures.animation import save

        save(matrix or result, args.output)
    if args.json:
        console.say_json(result.to_json() | ({"matrix": matrix.to_json()} if matrix else {}))
        return
    console.report(result.warnings)
    console.say(f"{result}\n\n{matrix}" if matrix else result)
    if args.output:
        console.say(f"\nwrote {args.output}")
