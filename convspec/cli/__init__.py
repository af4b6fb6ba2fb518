"""The command line: argument parsing and printing only."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from convspec import __version__
from convspec.cli import console
from convspec.diagnostics import Diagnostic, SpecError
from convspec.support.machine import cpu_quota, default_threads

COMMANDS = {
    "new": "start a spec from one in the zoo",
    "check": "validate specs and their shapes",
    "summary": "list each layer's shape, parameters, MACs and receptive field",
    "sizes": "derive the input sizes that work with the same weights",
    "calc": "work through one layer's arithmetic",
    "explain": "give the long form of a diagnostic",
    "torch": "write a standalone PyTorch module",
    "compile": "write an ONNX model",
    "verify": "compare onnxruntime with the NumPy reference",
    "run": "run a spec or a model on images, sounds or arrays",
    "eval": "score a model on labelled data, or against another",
    "bench": "measure latency, throughput and time by layer",
    "import": "turn an ONNX or timm model into a spec and its weights",
    "draw": "draw the network as SVG",
    "report": "write a self-contained HTML report",
    "schema": "print the JSON Schema of a spec",
    "lsp": "serve editors as a language server, on standard input and output",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGUSR1", "SIGUSR2")


def main() -> int:
    """The program: `execute`, in a process that is ours to set up."""
    # A graph is many small objects and little garbage.
    gc.set_threshold(200_000)
    if quota := cpu_quota():
        # NumPy's and PyTorch's own threads follow the affinity, but not a container's quota.
        os.environ.setdefault("OMP_NUM_THREADS", str(min(quota, default_threads())))
    _exit_on_signals()
    # Pillow warns of large images and odd metadata, where `run` has its own limits and errors.
    warnings.filterwarnings("ignore", module="PIL")
    console.set_up_streams()
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _PIPE_CLOSED
        if not isinstance(problem, BrokenPipeError):
            console.report([Diagnostic("cannot-write", str(problem))])
            status = 1
    gc.freeze()
    return status


def _exit_on_signals() -> None:
    """Leave by an exception, so that partial and temporary files are removed. A signal that is
    being ignored, as under `nohup`, stays so."""
    numbers = [each for each in signal.Signals if each.name in _ENDING_SIGNALS]

    def leave(number: int, _: object) -> None:
        # A terminal that closes sends two, and the second would cut the clean-up short.
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in numbers:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, leave)


def module_name(command: str) -> str:
    return f"convspec.cli.commands.{'import_' if command == 'import' else command}"


def execute(arguments: Sequence[str]) -> int:
    """Exit status: 0 done, 1 the spec, weights, data or provider is at fault, 2 wrong usage."""
    listed = "\n".join(f"  {name:<9}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "convspec",
        usage="convspec COMMAND [options]",
        description=f"A compiler for convolutional networks.\n\ncommands:\n{listed}",
        epilog="`convspec COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"convspec {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those above")
    if not arguments:
        parser.print_help(sys.stderr)
        return 2
    name = parser.parse_args(arguments[:1]).command
    command = import_module(module_name(name))
    purpose = COMMANDS[name]
    parser = argparse.ArgumentParser(
        f"convspec {name}", description=f"{purpose[0].upper()}{purpose[1:]}.", allow_abbrev=False
    )
    command.configure(parser)
    parser.set_defaults(parser=parser)
    try:
        return int(command.run(parser.parse_intermixed_args(arguments[1:])) or 0)
    except SpecError as problem:
        console.report(problem.diagnostics)
    except MemoryError:
        console.report([Diagnostic("out-of-memory", "the machine ran out of memory")])
    return 1
