"""Writes the schema, and the parts of the manual that come from the code."""

import argparse
import re
from importlib import import_module
from pathlib import Path

from convspec.cli import COMMANDS, module_name
from convspec.cli.arguments import ENDS
from convspec.diagnostics.codes import explanations
from convspec.language.kinds import KINDS
from convspec.language.nested import written_default
from convspec.language.schema import SCHEMA_FILE, description, schema_text

ROOT = Path(__file__).parent.parent
MARK = "<!-- `make generate` writes the rest of this page. -->\n"


def table(*rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def default_of(field):
    value = written_default(field)
    if value is None:
        return "required" if field.is_required() else ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"


def option_rows(layer):
    for key, field in layer.model_fields.items():
        words = layer.readers()[key].schema.get("enum", ())
        choices = (
            f" One of {', '.join(f'`{word}`' for word in words)}." if 0 < len(words) < 6 else ""
        )
        yield (
            f"`{key}`" + " (main value)" * (key == layer.main),
            default_of(field),
            field.description + choices,
        )


def layers():
    for layer in dict.fromkeys(KINDS.values()):
        yield f"## {', '.join(f'`{kind}`' for kind in layer.examples)}\n\n{description(layer)}"
        if layer.model_fields:
            yield table(("option", "default", "meaning"), *option_rows(layer))
        examples = [
            f"- {kind}{': ' * bool(value)}{value}  # {source} → {result}"
            for kind, (source, value, result) in list(layer.examples.items())[:4]
        ]
        yield "\n".join(["```yaml", *examples, "```"])


def commands():
    for name, purpose in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(module_name(name)).configure(parser)
        rows, usage = [], [name]
        shared = ("set", "input", "outputs") if parser.get_default("set") is not None else ()
        shared += tuple(ENDS)
        for action in parser._actions:
            value = action.metavar or "|".join(action.choices or [action.dest.upper()])
            flag = ", ".join(action.option_strings) + f" {value}" * (action.nargs != 0)
            if not action.option_strings:
                usage.append({"+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value))
            elif action.required:
                usage.append(f"{action.option_strings[0]} {value}")
            elif action.dest not in shared:
                rows.append((f"`{flag}`", action.help or ""))
        yield f"## `{' '.join(usage)}`\n\n{purpose[0].upper()}{purpose[1:]}."
        if rows:
            yield table(("option", "meaning"), *rows)


def diagnostics():
    summaries = {code: text.splitlines()[0] for code, text in explanations().items()}
    for title, warning in (("Errors", False), ("Warnings", True)):
        chosen = {
            code: text for code, text in summaries.items() if ("(a warning)" in text) == warning
        }
        rows = [(f"`{code}`", re.sub(r" \(a warning\)", "", text)) for code, text in chosen.items()]
        yield f"## {title}\n\n" + table(("code", "meaning"), *rows)


def files():
    """Each generated file with its text. A page keeps what is written above the mark."""
    generated = {ROOT / "schemas" / SCHEMA_FILE: schema_text()}
    for parts in (layers, commands, diagnostics):
        path = ROOT / "docs" / f"{parts.__name__}.md"
        opening = path.read_text("utf-8").split(MARK)[0]
        generated[path] = opening + MARK + "".join(f"\n{part}\n" for part in parts())
    return generated


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
