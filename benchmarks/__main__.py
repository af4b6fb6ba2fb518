import argparse
import compileall
import logging
import os
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import convspec
from benchmarks import editor, files, merging, models, tools
from benchmarks.int8 import tables as int8
from benchmarks.timing import THREADS

TABLES = {
    each.__name__: each
    for each in (
        models.headline,
        models.zoo,
        merging.merging,
        tools.tuning,
        tools.commands,
        tools.reference,
        tools.depth,
        editor.editor,
        files.photos,
        files.tiles,
    )
}
#: These need `--photos`.
WITH_PHOTOS = (int8.int8_accuracy, int8.int8_speed, int8.int8_zoo, int8.int8_costs)
PACKAGES = ["nncf", "onnxruntime", "openvino", "torch", "onnx", "numpy", "ml_dtypes", "pydantic"]

parser = argparse.ArgumentParser("python -m benchmarks", description="Prints Markdown tables.")
parser.add_argument(
    "tables",
    nargs="*",
    metavar="TABLE",
    help=f"any of {', '.join([*TABLES, *(each.__name__ for each in WITH_PHOTOS)])} (default: all)",
)
parser.add_argument("--only", nargs="+", metavar="ROW", help="only these networks or commands")
parser.add_argument(
    "--photos", type=Path, help="a folder with calibration/, test/, and test.csv of file,class"
)
parser.add_argument(
    "--keep", type=Path, help="a folder in which the int8 models are kept and reused"
)
args = parser.parse_args()
# The int8 tables measure the same files, so they share a folder.
shared = tempfile.TemporaryDirectory()
if args.photos:
    TABLES |= {each.__name__: partial(each, photos=args.photos) for each in WITH_PHOTOS}
    TABLES["photos"] = partial(files.photos, given=args.photos / "test")
if unknown := [name for name in args.tables if name not in TABLES]:
    parser.error(f"there is no table {unknown[0]}; those of int8 need --photos")
logging.disable(logging.WARNING)
# pip byte-compiles the peers; a checkout may not be.
compileall.compile_dir(Path(convspec.__file__).parent, quiet=1)
print(f"{THREADS} threads;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))
for name in args.tables or TABLES:
    with tempfile.TemporaryDirectory() as own:
        folder = str(args.keep or shared.name) if name.startswith("int8") else own
        os.environ["CONVSPEC_CACHE"] = folder
        print()
        for index, row in enumerate(TABLES[name](Path(folder), args.only)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not index:
                print("|" + "---|" * len(row))
