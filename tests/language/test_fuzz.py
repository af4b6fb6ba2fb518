"""Any text gives a result or a diagnostic. HYPOTHESIS_PROFILE=thorough runs it for longer."""

import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

import convspec
from convspec.diagnostics import Source
from convspec.language.document import Overrides
from convspec.language.expressions import Evaluator, TensorInfo
from convspec.language.kinds import KINDS
from convspec.language.models import CommonOptions, Header
from convspec.network import Network
from tests.support import EXAMPLES

SMALL = [
    "unet",
    "text_cnn",
    "siamese",
    "wavenet",
    "edge_filter",
    "dcgan",
    "autoencoder",
    "alexnet",
    "detector_backbone",
]
SEEDS = [re.findall(r"\w+|\W", (EXAMPLES / f"{name}.yaml").read_text("utf-8")) for name in SMALL]
KEYS = sorted({key for model in (*KINDS.values(), CommonOptions) for key in model.readers()})
WORDS = [
    *KINDS,
    *KEYS,
    *Header.readers(),
    "weights",
    "input",
    "previous",
    "same",
    "same_upper",
    "half",
    "causal",
    "depthwise",
    "reflect",
    "linear",
    "null",
    "true",
    "$i",
    "$input.channels",
    "a",
    "a.0",
    "a.*",
    "*",
    "<<",
    "&a",
    "*a",
    "H=4",
    "int64",
]
NUMBERS = [0, 1, 2, 3, 7, -1, 0.5, 1e-300, 1e30, 2**31 - 1, 2**70]
TOKENS = st.sampled_from(
    [*WORDS, *map(str, NUMBERS), *"[]{}():,-#'\"$.\n\t |>!?", "", "\n  - "]
) | st.text(max_size=3)
LEAVES = st.sampled_from([*WORDS, *NUMBERS, None, True]) | st.integers(1, 4)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2)
    ),
    max_leaves=5,
)
MORE = settings(max_examples=settings().max_examples * 4)


@st.composite
def layers(draw):
    kind = draw(st.sampled_from([*KINDS, "b"]))
    keys = [*(KINDS[kind].readers() if kind in KINDS else ["x"])] * 3 + [*CommonOptions.readers()]
    options = st.dictionaries(
        st.sampled_from(keys), st.integers(1, 4) | st.just("a") | VALUES, max_size=4
    )
    return {kind: draw(options | VALUES)}


def exercise(net):
    for diagnostic in net.diagnostics:
        assert str(diagnostic).startswith(f"{diagnostic.severity}[")
    with suppress(convspec.SpecError):
        str(net.sizes())
        str(net.summary())


@MORE
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.sampled_from(range(2000)), TOKENS), max_size=4),
)
def test_edited_specs(seed, edits):
    tokens = list(seed)
    for place, token in edits:
        tokens[place % len(tokens)] = token
    exercise(Network(Source("fuzz", "".join(tokens)), Overrides(), None))


@MORE
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4) | VALUES,
    st.lists(layers(), max_size=4),
    st.lists(layers(), max_size=2),
    st.dictionaries(
        st.sampled_from(["outputs", "expect", "budget", "vars", "inputs"]), VALUES, max_size=1
    ),
)
def test_random_structures(shape, body, block, others):
    blocks = {"b": {"args": {"x": 1}, "layers": block}}
    exercise(
        convspec.load(
            {
                "input": shape,
                "blocks": blocks,
                "layers": [{"relu": {"name": "a"}}, *body],
                **others,
            },
            check=False,
        )
    )


ATOMS = st.sampled_from(
    [
        "$n",
        "$items",
        "$word",
        "$input",
        "$input.channels",
        "'a'",
        "true",
        "1j",
        "1e999",
        "None",
        "...",
        *map(str, NUMBERS),
    ]
)
FORMS = [
    *(
        f"({{}} {operator} {{}})"
        for operator in [*"+-*/%<&@", "//", "**", "==", "in", "is", "and", "or"]
    ),
    *(
        f"{name}({arguments})"
        for name in ["min", "max", "int", "round", "ceil", "len", "str", "round_to"]
        for arguments in ("", "{}", "{}, {}")
    ),
    "-{}",
    "not {}",
    "[{}, {}]",
    "{}[{}]",
    "{}[{}:{}]",
    "{}[::{}]",
    "({} if {} else {})",
    "[*{}]",
    "({}, {})",
]
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=12,
)


@MORE
@given(EXPRESSIONS | st.lists(TOKENS | ATOMS, max_size=8).map("".join))
def test_expressions(text):
    with suppress(convspec.SpecError):
        value = Evaluator().evaluate(
            text, {"n": 3, "items": [1, [2.5]], "word": "ab", "input": TensorInfo(3)}
        )
        assert isinstance(value, int | float | str | list)
