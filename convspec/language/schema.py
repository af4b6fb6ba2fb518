"""The JSON Schema of a spec, generated from the models. It serves completion in editors, and
spells each name one way; `check` is the judge."""

import inspect
import json
from typing import Any

from convspec.language.checkpoint import CheckpointOptions
from convspec.language.fields import Schema
from convspec.language.kinds import KINDS
from convspec.language.kinds.base import Layer
from convspec.language.models import Budget, CommonOptions, Expect, Header, InputOptions
from convspec.language.nested import mapping_schema
from convspec.language.options import OptionsModel

SCHEMA_FILE = "convspec.schema.json"
_LAYERS: Schema = {"$ref": "#/$defs/layers", "description": "The layers, in order."}
_INPUT: Schema = {"$ref": "#/$defs/input"}


def schema() -> dict[str, Any]:
    placement = _properties(CommonOptions)
    common = {key: {"$ref": f"#/$defs/{key}-option"} for key in placement}
    classes = {layer.__name__: _layer(layer, common) for layer in KINDS.values()}
    kinds = {kind: {"$ref": f"#/$defs/{layer.__name__}"} for kind, layer in KINDS.items()}
    bare = [kind for kind, layer in KINDS.items() if not layer.examples[kind][1]]
    item = {
        "anyOf": [
            {"enum": bare},
            {"type": "string", "description": "A block, or a kind with all its defaults."},
            {"type": "object", "minProperties": 1, "maxProperties": 1, "properties": kinds},
        ]
    }
    block = {
        "args": {"type": "object", "description": "Each arg's default; `null` makes it required."},
        "inputs": {
            "type": "array",
            "description": "The names of the tensors that the block reads.",
        },
        "inline": {
            "type": "boolean",
            "description": "Give its layers their places in the list that uses it.",
        },
        "layers": _LAYERS,
    }
    structure = {
        "input": _INPUT,
        "inputs": {
            "type": "object",
            "additionalProperties": _INPUT,
            "description": "Several inputs, by name.",
        },
        "include": {
            "type": "object",
            "additionalProperties": {
                "type": "string",
                "description": "A `.yaml` file in or below this spec's folder, or `zoo:NAME`.",
            },
            "description": "Other specs, by name. Each becomes a block whose args are its vars, "
            "which `until: LAYER` ends early. Its own blocks are `NAME.BLOCK`.",
        },
        "vars": {"type": "object", "description": "Values for `$name`; `--set` overrides them."},
        "blocks": {
            "type": "object",
            "additionalProperties": _closed(block) | {"required": ["layers"]},
            "description": "Lists of layers, by name, that are used as kinds are.",
        },
        "layers": _LAYERS,
        "weights": {
            "description": "A weights file or `hf://OWNER/REPO`, alone or with how to read it.",
            "anyOf": [{"type": "string"}, _model(CheckpointOptions)],
        },
        "expect": _model(Expect),
        "budget": _model(Budget),
    }
    definitions = {
        "layers": {"type": "array", "items": item},
        "input": {"anyOf": [_model(InputOptions), _properties(InputOptions)["shape"]]},
        **{f"{key}-option": value for key, value in placement.items()},
        **classes,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "convspec",
        **_closed(_properties(Header) | structure),
        "required": ["layers"],
        "$defs": definitions,
    }


def schema_text() -> str:
    return json.dumps(schema(), indent=1) + "\n"


def description(model: type[OptionsModel]) -> str:
    return " ".join((inspect.getdoc(model) or "").split())


def _layer(layer: type[Layer], common: Schema) -> Schema:
    own = _properties(layer)
    own |= {"layers": _LAYERS} if "layers" in own else {}
    forms = [_closed(own | common), {"type": "null"}, *([own[layer.main]] if layer.main else [])]
    return {"description": description(layer), "anyOf": forms}


def _model(model: type[OptionsModel]) -> Schema:
    return _closed(_properties(model)) | {"description": description(model)}


def _properties(model: type[OptionsModel]) -> Schema:
    properties: Schema = mapping_schema(model)["properties"]
    return properties


def _closed(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}
