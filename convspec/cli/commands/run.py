from argparse import ArgumentParser, Namespace

from convspec.cli import arguments, console, sessions
from convspec.diagnostics.wording import count


def configure(parser: ArgumentParser) -> None:
    arguments.add_spec(parser, "SPEC|MODEL.onnx")
    help = "images, sounds, folders, .npy or .npz files"
    parser.add_argument("data", nargs="+", metavar="DATA", help=help)
    help = ".npy, .npz, .csv, .json, .png, .wav, or FOLDER/ for pictures and sounds"
    parser.add_argument("-o", "--output", metavar="OUT", help=help)
    parser.add_argument(
        "--force", action="store_true", help="replace files that FOLDER already has"
    )
    arguments.add_number(parser, "--top", "classes to give for each sample (default 5; 1 in a CSV)")
    sessions.add_options(parser)


def run(args: Namespace) -> int:
    from convspec.runtime.results.text import as_text
    from convspec.runtime.results.writing import write
    from convspec.runtime.running import Job

    with sessions.reporting() as report:
        job = Job(
            sessions.open_one(args),
            args.data,
            batch=args.batch,
            top=args.top,
            progress=True,
            note=console.note,
            report=report,
        )
        if args.output is None:
            for result in job.results("told"):
                if result.outputs:
                    console.say(as_text(result))
        else:
            write(job, args.output, args.force)
            console.say(f"wrote {args.output}")
    if job.problems and len(job.given) > 1:
        console.note(f"{count(len(job.problems), 'input')} could not be used")
    return int(bool(job.problems))
