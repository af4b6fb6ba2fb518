from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT.html")
    parser.add_argument("--image", metavar="FILE", help="show this image's feature maps")
    arguments.add_weights(parser)


def run(args: Namespace) -> int:
    network = arguments.load(args, check=False)
    console.report(network.diagnostics)
    network.report(args.output, image=args.image, **arguments.weights_of(args))
    console.say(f"wrote {args.output}{'' if network.ok else ', as far as the first error'}")
    return int(not network.ok)
