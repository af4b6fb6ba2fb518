"""Text that is no spec at all, or one spoilt by pasting. Its true cause replaces its symptoms."""

import re

from convspec.diagnostics import Diagnostic, Source, Span

_EXPORT = "export the model to ONNX, and `convspec import MODEL.onnx -o SPEC` writes its spec"
#: Each format has lines that match all of its patterns.
_FORMATS = {
    "a Darknet configuration": (r"\[net(work)?\]", r"\[\w+\]", r"\w+ ?="),
    "a Caffe prototxt": (r"layers? *\{", r" *type *:"),
    "an Ultralytics model file": (r"backbone:", r"head:", r" *- *\[ *-1 *,"),
    "a Keras configuration": (r'.*"class_name": *"', r'.*"config": *\{'),
    "a Hugging Face configuration": (r'.*"(architectures?|model_type)": ',),
    "Python code": (r"(import|from) (torch|keras|tensorflow)\b",),
}
_FENCE = re.compile(r"^ {0,3}(```|~~~)\w*\s*$")
_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_SPACE_NAMES = {"\xa0": "a no-break space", "\u202f": "a no-break space"}


def with_true_causes(errors: list[Diagnostic]) -> list[Diagnostic]:
    by_source: dict[Source | None, list[Diagnostic]] = {}
    for each in errors:
        by_source.setdefault(each.span and each.span.source, []).append(each)
    told = []
    for source, own in by_source.items():
        cause = source and (_other_format(source) or _fence(source, own) or _odd_space(source, own))
        told += [cause] if cause else own
    return told


def _other_format(source: Source) -> Diagnostic | None:
    if re.search(r"""(?m)(^|[{,"' ])inputs?["']?:""", source.text) and re.search(
        r"""(?m)(^|[{,"' ])layers["']?:""", source.text
    ):
        return None
    for name, patterns in _FORMATS.items():
        if all(re.search(f"(?m)^(?:{pattern})", source.text) for pattern in patterns):
            message = f"{source.name} is {name}, not a spec"
            return Diagnostic("unreadable-file", message, _EXPORT, Span(source, 1, 1, 1, 1))
    return None


def _fence(source: Source, errors: list[Diagnostic]) -> Diagnostic | None:
    if any(each.code == "yaml-syntax" for each in errors):
        for number, line in enumerate(source.lines, 1):
            if _FENCE.match(line):
                span = Span(source, number, 1, number, len(line) + 1)
                help = "keep only what is between the two fences"
                return Diagnostic("yaml-syntax", "this is a Markdown code fence", help, span)
    return None


def _odd_space(source: Source, errors: list[Diagnostic]) -> Diagnostic | None:
    """One in a description does no harm, so it must stand where YAML needs a space, or in a word
    that an error is about."""
    if source.text.isascii():
        return None
    faulty = {each.line for each in errors if re.search(_ODD_SPACE, each.message)}
    unreadable = any(
        each.code in ("yaml-syntax", "bad-structure", "unknown-key") for each in errors
    )
    for number, line in enumerate(source.lines, 1):
        start = "" if number in faulty else r"^ *(?:- *)?(?:\w+:)?"
        found = re.search(f"{start}({_ODD_SPACE})", line)
        if found and (unreadable or number in faulty):
            name = _SPACE_NAMES.get(found[1], "an unusual space")
            message = f"this is {name} (U+{ord(found[1]):04X}), which YAML reads as a letter"
            help = "it comes from copying a web page or a document: replace each with a plain space"
            span = Span(source, number, found.end(), number, found.end() + 1)
            return Diagnostic("yaml-syntax", message, help, span)
    return None
