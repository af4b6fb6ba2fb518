from argparse import ArgumentParser, Namespace

from convspec.language.schema import schema_text
from convspec.support import file_kinds
from convspec.support.files import check_output, write_text


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT.json", help="write it here instead")


def run(args: Namespace) -> None:
    if args.output:
        write_text(check_output(args.output, file_kinds.SCHEMA), schema_text())
    else:
        print(schema_text(), end="")
