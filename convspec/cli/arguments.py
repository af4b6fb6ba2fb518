"""The arguments that several commands share."""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from convspec.cli import console

if TYPE_CHECKING:
    from convspec.network import Network


def positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,9}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def _seed(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value


def add_spec(parser: ArgumentParser, metavar: str = "SPEC", nargs: Any = None) -> None:
    parser.add_argument("spec", metavar=metavar, nargs=nargs)
    parser.add_argument(
        "--set",
        action="append",
        type=_setting,
        default=[],
        metavar="NAME=VALUE",
        help="override a var",
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="SHAPE",
        help=(
            "replace the input's shape: 3x224x224, 3xH=224xW=224, or NAME=SHAPE for one of several"
        ),
    )
    parser.add_argument("--outputs", metavar="NAME,…", help="cut the network at these layers")


class _PartOfWeights(Action):
    """Gathers `--weights` and the flags that say how to read it into one value, `args.weights`."""

    def __call__(self, _: ArgumentParser, args: Namespace, value: Any, flag: Any = None) -> None:
        from convspec.language.checkpoint import as_checkpoint

        checkpoint = as_checkpoint(args.weights)
        if self.const == "ignore":
            value = (*checkpoint.ignore, value)
        elif self.const == "rename":
            value = {**checkpoint.rename, value[0]: value[1]}
        args.weights = checkpoint._replace(**{self.const: value})


def _rule(text: str) -> tuple[str, str]:
    old, equals, new = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new


def add_checkpoint(parser: ArgumentParser, help: str, random_help: str | None = None) -> None:
    def add(group: Any, flag: str, part: str, **options: Any) -> None:
        group.add_argument(flag, action=_PartOfWeights, dest="weights", const=part, **options)

    either = parser.add_mutually_exclusive_group()
    add(either, "--weights", "file", metavar="FILE", help=help)
    if random_help:
        either.add_argument("--random-weights", action="store_true", help=random_help)
    for part, metavar, purpose in [
        ("key", "KEY", "which set of weights to take, if the file has several"),
        ("prefix", "P", "take the tensors under this prefix, or load the file into this layer"),
        ("ignore", "GLOB", "leave these tensors of the file out"),
        ("rename", "OLD=NEW", "replace a regular expression in the file's names"),
    ]:
        read = _rule if part == "rename" else str
        add(parser, f"--weights-{part}", part, metavar=metavar, type=read, help=purpose)


def add_weights(parser: ArgumentParser) -> None:
    help = ".safetensors, .npz, .pt, .pth or hf://OWNER/REPO"
    add_checkpoint(parser, help, "use untrained weights")
    parser.add_argument(
        "--seed", type=_seed, default=0, metavar="N", help="the seed of --random-weights"
    )


def add_target(parser: ArgumentParser) -> None:
    help = "portable (the default) is plain ONNX; cpu is tuned for onnxruntime on this machine"
    parser.add_argument("--target", choices=["portable", "cpu"], default="portable", help=help)


def add_provider(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--provider", choices=["cpu", "cuda"], default="cpu", help="where onnxruntime runs"
    )


def add_number(parser: ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, type=positive, metavar="N", help=help)


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_labels(parser: ArgumentParser) -> None:
    help = "class names: a text file with one on each line, a JSON file, or `imagenet`"
    parser.add_argument("--labels", metavar="FILE", help=help)


#: The flags that state a model's two ends, each with what it takes and means.
ENDS = {
    "mean": ("R,G,B", "subtracted from each channel"),
    "std": ("R,G,B", "each channel is then divided by this"),
    "range": ("1|255|stored", "what white becomes; stored keeps the file's numbers"),
    "order": ("rgb|bgr", "the order of the colour channels"),
    "fit": ("crop|stretch|letterbox|pad|tile", "how an image of another size is made to fit"),
    "crop_fraction": ("X", "the share of the shorter side that crop keeps"),
    "interpolation": ("bilinear|bicubic|lanczos|nearest", "the filter that resizes"),
    "rate": ("HZ", "the samples a second at which the network hears"),
    "task": ("TASK", "what the output means, as in a spec; NAME=TASK for one of several"),
}


def add_ends(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("from a file to an answer; these override a spec")
    # Before Python 3.13, `--mean -1,-1,-1` would be read as two flags.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    for key, (metavar, help) in ENDS.items():
        action = "append" if key == "task" else "store"
        group.add_argument(f"--{key.replace('_', '-')}", action=action, metavar=metavar, help=help)


def ends_of(args: Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in ENDS}


def weights_of(args: Namespace) -> dict[str, Any]:
    return {"weights": args.weights, "random_weights": args.random_weights, "seed": args.seed}


def options_of(args: Namespace) -> dict[str, Any]:
    """The compiler's options, from those of its flags that this command has."""
    from dataclasses import fields

    from convspec.compiler.options import Options

    names = [field.name for field in fields(Options) if field.name in args]
    return {name: getattr(args, name) for name in names} | {"progress": True}


def load(args: Namespace, path: str | None = None, check: bool = True) -> "Network":
    """The spec with its overrides. If it is checked, its warnings are printed."""
    from convspec import network

    path = path or args.spec
    loaded = network.load(
        path, vars=dict(args.set), input=input_shapes(args.input), outputs=args.outputs, check=check
    )
    if check:
        console.report(loaded.diagnostics)
    return loaded


def is_model(args: Namespace, *spec_only: str) -> bool:
    """Whether the command was given an ONNX file, to which some options cannot apply."""
    if not args.spec.lower().endswith(".onnx"):
        return False
    for option in ("set", "input", "outputs", *spec_only):
        if getattr(args, option) != args.parser.get_default(option):
            flag = option.replace("_", "-")
            args.parser.error(f"--{flag} applies to a spec, and {args.spec} is already compiled")
    return True


def input_shapes(written: list[str]) -> dict[str, str]:
    matches = [re.fullmatch(r"([^\d=][^=]*)=(.+)", text) for text in written]
    return {
        match[1] if match else "": match[2] if match else text
        for match, text in zip(matches, written, strict=True)
    }
