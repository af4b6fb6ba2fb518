from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console
from convspec.diagnostics import Diagnostic, SpecError
from convspec.diagnostics.render import github_annotation
from convspec.diagnostics.wording import count, shape_text


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser, nargs="+")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    arguments.add_checkpoint(parser, "also match this checkpoint")
    form = parser.add_mutually_exclusive_group()
    arguments.add_json(form)
    form.add_argument(
        "--format",
        choices=["text", "json", "github"],
        default="text",
        help="github prints annotations for Actions",
    )


def run(args: Namespace) -> int:
    form = "json" if args.json else args.format
    everything: list[Diagnostic] = []
    for path in args.spec:
        diagnostics, verdict = _check(args, path)
        everything += diagnostics
        if form == "text":
            console.report(diagnostics)
            if not _fails(diagnostics, args.strict):
                console.say(verdict)
    failed = _fails(everything, args.strict)
    if form == "json":
        console.say_json({"ok": not failed, "diagnostics": [each.to_json() for each in everything]})
    elif form == "github":
        for diagnostic in everything:
            print(github_annotation(diagnostic))
    elif failed:
        errors = sum(each.severity == "error" for each in everything)
        tally = f"{count(errors, 'error')}, {count(len(everything) - errors, 'warning')}"
        console.note(
            f"{tally}; `convspec explain "
            f"{min(everything, key=lambda each: each.severity).code}` says more"
        )
    return int(failed)


def _check(args: Namespace, path: str) -> tuple[list[Diagnostic], str]:
    found: list[Diagnostic] = []
    try:
        network = arguments.load(args, path, check=False)
        found = network.diagnostics
        network.check(weights=args.weights)
    except SpecError as problem:
        return found + [each for each in problem.diagnostics if each not in found], ""
    graph = network.graph
    inputs, outputs = (
        ", ".join(shape_text(node.shape) for node in each.values())
        for each in (graph.inputs, graph.outputs)
    )
    matched = ", and the weights match" if args.weights else ""
    return found, f"ok: {path}: {inputs} → {outputs}, {count(graph.params, 'parameter')}{matched}"


def _fails(diagnostics: list[Diagnostic], strict: bool) -> bool:
    return any(strict or each.severity == "error" for each in diagnostics)
