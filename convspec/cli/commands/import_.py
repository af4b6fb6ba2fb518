from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument(
        "-o", "--output", required=True, metavar="SPEC", help="its weights are written beside it"
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="SHAPE",
        help="choose the sizes that the model leaves open: 3x224x224, 3xH=224xW=224, or NAME=SHAPE",
    )
    parser.add_argument("--force", action="store_true", help="replace existing files")


def run(args: Namespace) -> None:
    from convspec.importer import import_onnx

    imported = import_onnx(
        args.model, args.output, input=arguments.input_shapes(args.input), force=args.force
    )
    for note in imported.notes:
        console.note(note)
    console.say(imported)
