import argparse
import compileall
import logging
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import convspec
from benchmarks import editor, merging, models, tools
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
    )
}
PACKAGES = ["onnxruntime", "openvino", "torch", "onnx", "numpy", "ml_dtypes", "pydantic"]

parser = argparse.ArgumentParser("python -m benchmarks", description="Prints Markdown tables.")
parser.add_argument(
    "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all)"
)
parser.add_argument("--only", nargs="+", metavar="ROW", help="only these networks or commands")
args = parser.parse_args()
logging.disable(logging.WARNING)
# pip byte-compiles the peers; a checkout may not be.
compileall.compile_dir(Path(convspec.__file__).parent, quiet=1)
print(f"{THREADS} threads;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))
for name in args.tables or TABLES:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CONVSPEC_CACHE"] = folder
        print()
        for index, row in enumerate(TABLES[name](Path(folder), args.only)):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not index:
                print("|" + "---|" * len(row))
