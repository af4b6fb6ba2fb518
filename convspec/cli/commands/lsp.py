import signal
from argparse import ArgumentParser, Namespace

from convspec.support.extras import need


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="the default; some editors pass it")


def run(args: Namespace) -> None:
    need("pygls", "lsp", "the language server")
    from convspec.lsp.server import serve

    # There is nothing to clean up, and an orderly exit would wait for the next line of input.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    serve()
