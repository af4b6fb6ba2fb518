"""Runs the code blocks of a page of the manual, in order and in one folder.

`yaml` blocks that start with `# NAME.yaml` are saved, `python` and `sh` blocks must succeed, and a
`console` block's command must print exactly what follows it. Other blocks are only shown.
"""

import io
import re
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from convspec import cli


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def _execute(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "convspec"
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        return arguments[0], cli.execute(arguments), printed.getvalue()


def run_page(page, folder):
    """The page's Python variables, with what each command last `printed`."""
    variables = {"printed": {}}
    with chdir(folder):
        for language, code in blocks(page):
            if language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", code)):
                Path(name[1]).write_text(code, "utf-8")
            elif language == "python":
                exec(code, variables)
            elif language == "sh":
                for line in filter(None, code.replace("\\\n", "").splitlines()):
                    command, status, variables["printed"][command] = _execute(line)
                    assert status == 0, variables["printed"][command]
            elif language == "console":
                for example in re.split(r"(?m)^\$ ", code)[1:]:
                    line, shown = example.split("\n", 1)
                    assert _execute(line)[2].strip() == shown.strip()
    return variables
