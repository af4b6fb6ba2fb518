"""Names, repeats, conditions, blocks and expressions."""

import numpy as np
import pytest

import convspec
from tests.support import errors_of, example, network


def paths(net):
    return [row.name for row in net.summary().layers]


def value_of(expression, **variables):
    net = network([1], "relu", vars={"n": 4, **variables, "result": expression})
    return net._checked.document.variables["result"]


def shift(amount, **options):
    return {"affine": {"shift": amount, **options}}


def run(net, *values):
    return net.session(backend="numpy")(*(np.array([each], np.float32) for each in values))


def test_paths_follow_names_positions_and_copies():
    net = network(
        [4],
        "relu",
        {"relu": {"name": "named", "repeat": 2}},
        {"relu": {"when": False}},
        {"relu": {"repeat": 2}},
        {"relu": {"repeat": 2, "name": "'layer' + str($i + 1)"}},
        {"relu": {"repeat": 0}},
        {"sequence": {"name": "inner", "layers": ["relu", {"tanh": {"name": "t"}}]}},
        {"sequence": ["relu"]},
    )
    assert paths(net) == [
        "0",
        "named.0",
        "named.1",
        "2",
        "3",
        "layer1",
        "layer2",
        "inner.0",
        "inner.t",
        "7.0",
    ]


def test_an_inline_block_takes_places_in_the_list_that_uses_it():
    pair = {"inline": True, "args": {"by": None}, "layers": [shift("$by"), {"add": "input"}]}
    net = network(
        [1], "relu", {"pair": {"repeat": 2, "by": "$i + 1"}}, {"add": "1"}, blocks={"pair": pair}
    )
    assert paths(net) == ["0", "1", "2", "3", "4", "5"]
    assert run(net, 10) == 44 + 11
    (error,) = errors_of(network, [1], {"pair": {"by": 1, "name": "p"}}, blocks={"pair": pair})
    assert error.code == "conflicting-options"


def test_from_feeds_the_first_copy_unless_it_uses_the_index():
    first = [shift(1, name="a"), shift(10, name="b")]
    assert run(network([1], *first, shift(100, repeat=2, **{"from": "a"})), 0) == 201
    each = shift(100, name="c", repeat=2, **{"from": "['a', 'b'][$i]"})
    assert run(network([1], *first, each, {"concat": "c.*"}), 0).tolist() == [101, 111]


def test_a_layer_that_is_left_out_stands_for_what_it_would_have_read():
    net = network(
        [1], shift(1), shift(10, name="gone", when=False, **{"from": "input"}), {"concat": "gone"}
    )
    assert run(net, 5).tolist() == [6, 5]


def test_a_sequence_sees_the_lists_around_it_and_a_block_does_not():
    body = [{"add": ["input", "early"]}]
    assert run(network([1], shift(1, name="early"), shift(1), {"sequence": body}), 0) == 3
    (error,) = errors_of(network, [1], shift(1, name="early"), "b", blocks={"b": {"layers": body}})
    assert (error.code, "sees only" in error.help) == ("unknown-name", True)


def test_block_args_have_defaults_and_a_main_value():
    blocks = {"My_Block": {"args": {"a": None, "b": "$a * 10"}, "layers": [shift("$a + $b")]}}
    assert (
        run(network([1], {"myblock": 2}, {"my-block": {"A": 1, "b": 100}}, blocks=blocks), 0) == 123
    )
    assert errors_of(network, [1], "myblock", blocks=blocks)[0].code == "missing-option"
    assert (
        errors_of(network, [1], "relu", blocks={"b": {"args": {"repeat": 1}, "layers": []}})[0].code
        == "duplicate-name"
    )


def test_a_block_shadows_a_built_in_kind():
    assert run(network([1], "relu", blocks={"relu": {"layers": [shift(1)]}}), -5) == -4


def test_previous_ignores_from_and_input_is_the_list_s():
    layers = [
        {"linear": 6},
        {"linear": {"from": "input", "features": "$previous.channels + $input.channels"}},
    ]
    assert network([4], *layers).summary().outputs == {"output": (10,)}


def test_several_inputs_and_outputs():
    layers = [shift(1, name="a"), {"sub": {"name": "b", "of": "y"}}, shift(1, name="c", when=False)]
    net = convspec.load(
        {"inputs": {"x": [1], "y": [1]}, "layers": layers, "outputs": ["b", "a", "c"]}
    )
    assert {name: value.item() for name, value in run(net, 5, 2).items()} == {"b": 4, "a": 6}


def test_overrides():
    net = example("resnet18", vars={"classes": 10}, input="3x64x96", outputs=["layer1", "fc"])
    assert net.summary().outputs == {"layer1": (64, 16, 24), "fc": (10,)}
    assert example("resnet18", outputs="conv1").summary().params == 9408
    assert errors_of(example, "resnet18", vars={"clases": 1})[0].help == "did you mean `classes`?"


def test_overriding_tokens_with_a_dynamic_axis_and_a_bad_batch():
    net = example("text_cnn", input={"L": "30"})
    assert (net.sizes().axes[0].dynamic, net.summary().inputs) == (True, {"input": (30,)})
    assert errors_of(net.summary, -1)[0].code == "bad-value"


def test_numpy_values_and_lists_as_arguments():
    net = example("lenet5", input=np.array([1, 32, 32]))
    session = net.session(random_weights=True, batch=np.int64(2), labels=list("0123456789"))
    assert session({"input": np.ones((2, 1, 32, 32))}).shape == (2, 10)
    assert np.int64(32) in net.sizes().axes[0]
    assert "will fit only some" in example("lenet5", input="1x4x32", check=False).sizes().note


def test_a_dynamic_axis_may_take_its_size_from_a_var():
    (axis,) = network([2, "L=$n * 2"], "relu", vars={"n": 8}).sizes().axes
    assert (axis.name, axis.declared, axis.dynamic) == ("L", 16, True)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$n * 2 + 1", 9),
        ("$n / 8", 0.5),
        ("-$n // 3 % 5", 3),
        ("2 ** $n", 16),
        ("1 < $n <= 4 and not false", True),
        ("$n > 9 or 7", 7),
        ("'a' if $n in [3, 4] else 1 / 0", "a"),
        ("[1, [2, $n]][-1][1]", 4),
        ("len([$n] * 3 + [1])", 4),
        ("[1, 2, 3, $n][1:3]", [2, 3]),
        ("min($n, 3) + max([1, $n]) + int(2.7) + round(2.5) + ceil(0.1)", 12),
        ("'$n' + str($n)", "$n4"),
        ("round_to($n * 4.5, 8)", 24),
        ("round_to($n * 8.75, 8)", 32),
    ],
)
def test_expressions(expression, expected):
    assert value_of(expression) == expected


def test_a_var_may_be_named_like_a_python_keyword_or_be_a_quoted_number():
    assert value_of("$lambda * $in", **{"lambda": 3, "in": "32"}) == 96


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os').getcwd() + $n",
        "$n.__class__",
        "(lambda: $n)()",
        "[x for x in [$n]]",
        "f'{$n}'",
        "$n / 0",
        "[1][$n]",
        "'%9d' % $n",
        "n + $n",
        "$n +",
        "${n}",
        "(-$n) ** 0.5",
        "$n # comment",
        "max($n, key=len)",
    ],
)
def test_what_is_not_an_expression(expression):
    assert [each.code for each in errors_of(value_of, expression)] == ["bad-expression"]


def test_budgets_and_expectations_that_hold():
    checks = {
        "expect": {"output": [2], "params": 10},
        "budget": {"params": 10, "macs": "1k", "memory": "1KiB"},
    }
    assert network([4], {"linear": 2}, **checks).summary().params == 10
    assert errors_of(network, [4], {"linear": 3}, **checks)[0].code == "expect-failed"


def test_a_later_format_is_refused():
    assert "upgrade" in errors_of(network, [4], "relu", convspec=2)[0].help
