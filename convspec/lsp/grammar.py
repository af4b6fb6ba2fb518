"""What may be written at a place in a spec, according to the JSON Schema and the spec's blocks."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from convspec.language import fields
from convspec.language.expansion.blocks import Block
from convspec.language.fields import Schema
from convspec.language.models import CommonOptions, Ending
from convspec.language.nested import mapping_schema
from convspec.language.schema import schema
from convspec.language.tree import Scalar, Tree, fold
from convspec.lsp.cursor import Cursor

_schema = cache(schema)


class Expected(NamedTuple):
    """The forms that a value may take, with no `anyOf` or `$ref` left in them."""

    forms: list[Schema]
    blocks: list[Block]

    @classmethod
    def at(cls, cursor: Cursor) -> "Expected":
        """For the word if it is a value, and for its mapping if it is a key."""
        checked = cursor.buffer.checked
        blocks = list(checked.written.blocks.values()) if checked else []
        expected = cls(list(_forms(_schema())), blocks)
        for step in cursor.trail:
            if isinstance(step, int):
                expected = expected._of(*(form.get("items") for form in expected.forms))
            else:
                item = cursor.buffer.items.get(step.span)
                expected = expected.under(item.kind if item else step.text)
        return expected

    @property
    def is_layer(self) -> bool:
        """Whether this is an entry of a list of layers."""
        return bool(self.forms) and self.forms[0] is _schema()["$defs"]["layers"]["items"]

    @property
    def names_a_layer(self) -> bool:
        return any(form.get("format") == fields.LAYER["format"] for form in self.forms)

    @property
    def keys(self) -> dict[str, Schema]:
        keys = {
            key: each for form in self.forms for key, each in form.get("properties", {}).items()
        }
        if self.is_layer:
            keys |= {block.name: _block_schema(block) for block in self.blocks}
        return keys

    @property
    def words(self) -> list[str]:
        words = []
        for form in self.forms:
            words += form.get("enum", [])
            words += [form["const"]] if "const" in form else []
            words += ["true", "false"] if form.get("type") == "boolean" else []
        return list(dict.fromkeys(map(str, words)))

    @property
    def description(self) -> str:
        """What the value means, with its choices and its default."""
        sentences = [form["description"] for form in self.forms if "description" in form][:1]
        defaults = [form["default"] for form in self.forms if "default" in form]
        if len(words := self.words) > 1 and words != ["true", "false"]:
            sentences.append(f"Words: {', '.join(f'`{word}`' for word in words)}.")
        if defaults:
            sentences.append(f"Default: `{str(defaults[0]).lower()}`.")
        return " ".join(sentences)

    def under(self, key: str) -> "Expected":
        known = {fold(name): each for name, each in self.keys.items()}
        if fold(key) in known:
            return self._of(known[fold(key)])
        return self._of(*(form.get("additionalProperties") for form in self.forms))

    def _of(self, *schemas: object) -> "Expected":
        forms = [form for each in schemas if isinstance(each, dict) for form in _forms(each)]
        return Expected(forms, self.blocks)


def _forms(given: Schema) -> Iterator[Schema]:
    yield given
    if "$ref" in given:
        yield from _forms(_schema()["$defs"][given["$ref"].rpartition("/")[2]])
    for each in given.get("anyOf", ()):
        yield from _forms(each)


def _block_schema(block: Block) -> Schema:
    args = {name: {"description": _about_arg(default)} for name, default in block.args.items()}
    common = {key: {"$ref": f"#/$defs/{key}-option"} for key in CommonOptions.readers()}
    ending = mapping_schema(Ending)["properties"] if block.is_spec else {}
    about = "An included spec" if block.is_spec else "A block"
    if args:
        about += f", with the args {', '.join(f'`{name}`' for name in args)}"
    # An arg keeps its meaning if it has the name of another option.
    others = {key: each for key, each in (ending | common).items() if key not in args}
    return {"description": f"{about}.", "properties": args | others}


def _about_arg(default: Tree | None) -> str:
    if default is None:
        return "A required arg of this block."
    if isinstance(default, Scalar) and "`" not in default.text and default.text.isprintable():
        return f"An arg of this block. Default: `{default.text}`."
    return "An arg of this block."
