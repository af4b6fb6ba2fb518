from argparse import ArgumentParser, Namespace
from pathlib import Path

from convspec.cli import arguments, console, sessions
from convspec.diagnostics.wording import count


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser, "SPEC|MODEL.onnx")
    help = "a folder of class folders, or a CSV of file,class or file,target"
    parser.add_argument("data", nargs="+", metavar="DATA", help=help)
    help = "also measure the agreement with this model; DATA may then be any files"
    parser.add_argument("--against", metavar="SPEC|MODEL.onnx", help=help)
    arguments.add_json(parser)
    sessions.add_options(parser)


def run(args: Namespace) -> int:
    from convspec.runtime.evaluating import evaluate

    session, against = sessions.open_pair(args) if args.against else (sessions.open_one(args), None)
    with sessions.reporting() as report:
        evaluation = evaluate(
            session,
            [Path(each) for each in args.data],
            against,
            batch=args.batch,
            progress=True,
            note=console.note,
            report=report,
        )
    if args.json:
        console.say_json(evaluation.to_json())
    else:
        console.say(evaluation)
    if evaluation.problems:
        console.note(f"{count(len(evaluation.problems), 'input')} could not be used or counted")
    return int(bool(evaluation.problems))
