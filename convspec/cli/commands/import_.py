from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx|hf://timm/NAME")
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
    parser.add_argument(
        "--outputs",
        action="append",
        default=[],
        metavar="A,B",
        help="end an ONNX model at these tensors or nodes",
    )
    arguments.add_ends(parser)
    parser.add_argument("--force", action="store_true", help="replace existing files")


def run(args: Namespace) -> None:
    from convspec.importer import import_onnx, import_torch

    shapes, ends = arguments.input_shapes(args.input), arguments.ends_of(args)
    outputs = [name.strip() for each in args.outputs for name in each.split(",")]
    if not args.model.startswith("hf://"):
        imported = import_onnx(
            args.model, args.output, input=shapes, outputs=outputs, force=args.force, **ends
        )
    elif outputs:
        args.parser.error("--outputs cuts an ONNX model; cut the spec that this writes instead")
    else:
        shape = shapes.get("") or shapes or None
        imported = import_torch(args.model, args.output, shape, force=args.force, **ends)
    for note in imported.notes:
        console.note(note)
    console.say(imported)
