"""Plans at made-up prices, and the layers that the tuner's tests are built from."""

import numpy as np
import onnx

from convspec.backends.numpy import Interpreter
from convspec.backends.onnx import saving
from convspec.compiler.options import Options
from convspec.compiler.passes import run_passes
from convspec.compiler.tuning.lowering import build
from convspec.compiler.tuning.report import form_name
from convspec.compiler.tuning.search.planner import Planner
from convspec.runtime.loading import engine_for
from convspec.weights.initialise import random_inputs, random_weights
from tests.support import relative_error


def planner_for(net, batch=1, weights=None):
    return Planner(*run_passes(net.graph, weights or random_weights(net.graph)), batch)


def cheapest(planner, price):
    return planner.cheapest(price, lambda *_: 0.01)


def lowered(net, price, **options):
    """The forms that these prices lead to, after checking their model against the reference."""
    options, weights = Options(**options), random_weights(net.graph)
    planner = planner_for(net, options.batch or 1, weights)
    plan = cheapest(planner, price)
    model = build(planner, plan, options).model
    onnx.checker.check_model(b"".join(saving.pieces(model)), full_check=True)
    assert {node.domain for node in model.proto.graph.node} == {""}
    feeds = random_inputs(net.graph, options.batch or 2, np.random.default_rng(7))
    actual = engine_for(model, threads=1)(feeds)
    for name, expected in Interpreter(net.graph, weights, np.float64)(feeds).items():
        assert relative_error(actual[name], expected) < 1e-4
    return [form_name(form) + slot.remark for slot, form in plan]


def favouring(*names):
    return lambda _, form: 0 if form_name(form) in names else 1


def conv(channels=32, **options):
    return {"conv": {"channels": channels, "kernel": 3, "padding": 1, **options}}


UP = {"conv_transpose": {"channels": 16, "kernel": 4, "stride": 2, "padding": 1}}


def patches(factors, **options):
    return {"conv_transpose": {"channels": 16, "kernel": factors, "stride": factors, **options}}


ENLARGEMENTS = [
    lambda factors: [patches(factors)],
    lambda factors: [patches(factors, bias=False)],
    lambda factors: [patches(factors, bias=False), "batch_norm"],
    lambda factors: [{"upsample": factors}],
]
JOINS = [["skip", "previous"], ["previous", "skip"], ["skip", "previous", "skip"], None]


def decoder(enlargement, factors, join, last):
    ((kind, options),) = enlargement[0].items()
    options = options if isinstance(options, dict) else {"scale": options}
    layers = [{kind: options | {"from": "input"}}, *enlargement[1:]]
    skip = [{"upsample": factors}, conv(16, name="skip")]
    return [*skip, *layers, {"concat": join}, last] if join else [*layers, last]
