"""The tuner's guards and its cache. Timings are scripted here; real ones are in benchmarks/."""

import onnx
import pytest

from convspec.compiler.tuning import lowering, tuner
from convspec.compiler.tuning.channels_last import winograd
from convspec.compiler.tuning.report import form_name
from convspec.compiler.tuning.search import cache, racing, rounds
from convspec.compiler.tuning.search.planner import Planner
from convspec.compiler.tuning.transforms import Winograd
from convspec.diagnostics import error
from tests.compiler.tuning.support import conv, patches
from tests.support import network

LAYER = {"conv": {"repeat": 2, "channels": 64, "kernel": 3, "padding": 1, "activation": "relu"}}
NET = network([64, 12, 12], LAYER)


@pytest.fixture
def winograd_wins(monkeypatch, tmp_path):
    """Makes Winograd on rows twice as fast as anything else. Gives the cache's folder."""
    cheapest = Planner.cheapest

    def favour_rows(planner, form_price, conversion_price):
        def price(workload, form):
            handicap = {"Winograd 4×4 on rows": 0, "direct": 1}.get(form_name(form), 2)
            return form_price(workload, form) + (
                handicap if planner.workloads[workload].macs else 0
            )

        return cheapest(planner, price, conversion_price)

    def engine_for(model, **options):
        engine = original(model, **options)
        engine.seconds = (
            1e-3 if any(node.op_type == "Gather" for node in model.proto.graph.node) else 2e-3
        )
        return engine

    original = racing.engine_for
    monkeypatch.setenv("CONVSPEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Planner, "cheapest", favour_rows)
    monkeypatch.setattr(racing, "engine_for", engine_for)
    monkeypatch.setattr(racing, "timings", lambda engines, *_: [each.seconds for each in engines])
    return tmp_path / "cache"


def tune(folder, net=NET, **options):
    return net.compile(folder / "m.onnx", random_weights=True, target="cpu", **options).tuning


def test_it_says_what_it_chose_and_the_file_verifies(winograd_wins, tmp_path):
    tuning = tune(tmp_path)
    assert "Winograd 4×4 on rows: 0 and 1\n2.00× the portable model" in str(tuning)
    assert 0 < tuning.error < 2.5e-5
    assert NET.verify(random_weights=True, onnx=tmp_path / "m.onnx").differences["output"] < 1e-4
    NET.compile(tmp_path / "portable.onnx", random_weights=True)
    assert (tmp_path / "m.onnx").stat().st_size < 1.2 * (tmp_path / "portable.onnx").stat().st_size


def test_a_second_compile_comes_from_the_cache(winograd_wins, tmp_path, monkeypatch):
    first, written = tune(tmp_path), (tmp_path / "m.onnx").read_bytes()
    assert not tune(tmp_path, batch=2).cached
    monkeypatch.delattr(racing, "timings")
    second = tune(tmp_path)
    assert (second.cached, second.choices) == (True, first.choices)
    assert (tmp_path / "m.onnx").read_bytes() == written


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"Winograd", b"\xff"),
        lambda data: data * 2,
    ],
)
def test_a_damaged_cache_costs_only_time(damage, winograd_wins, tmp_path):
    choices = tune(tmp_path).choices
    (entry,) = winograd_wins.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    again = tune(tmp_path)
    assert (again.cached, again.choices) == (False, choices)


def test_a_cache_that_cannot_be_written(winograd_wins, tmp_path):
    winograd_wins.write_text("a file in the folder's place")
    assert tune(tmp_path).gain == 2


@pytest.mark.parametrize("cached", [False, True])
def test_a_form_that_gives_wrong_numbers_is_never_written(
    cached, winograd_wins, tmp_path, monkeypatch
):
    class Wrong(Winograd):
        @property
        def transforms(self):
            right = super().transforms
            return right._replace(out_of=right.out_of + 1e-3)

    if cached:
        tune(tmp_path)
    monkeypatch.setattr(winograd, "Winograd", Wrong)
    assert set(tune(tmp_path).choices.values()) == {"direct"}
    assert {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node} == {"Conv", "Relu"}


def test_a_dynamic_axis_stays_direct_and_the_report_says_so(tmp_path):
    assert "an axis is dynamic" in str(tune(tmp_path, network([64, "H=12", 12], LAYER)))


def test_with_real_timings(tmp_path):
    tune(tmp_path)
    assert NET.verify(random_weights=True, onnx=tmp_path / "m.onnx").differences["output"] < 1e-4


def test_a_rewritten_model_keeps_its_weights_in_float16(winograd_wins, tmp_path):
    tuning = tune(tmp_path, precision="float16")
    assert set(tuning.choices.values()) == {"Winograd 4×4 on rows"}
    model = onnx.load(tmp_path / "m.onnx")
    assert "Conv" not in {node.op_type for node in model.graph.node if "input" in node.input}
    kernels = [each for each in model.graph.initializer if each.dims == [64, 64, 3, 3]]
    assert [each.data_type for each in kernels] == [onnx.TensorProto.FLOAT16] * 2
    rounding = NET.verify(random_weights=True, onnx=tmp_path / "m.onnx").differences["output"]
    assert 2.5e-5 < rounding < 2e-3


def test_a_fault_in_the_tuners_own_lowering_is_caught(winograd_wins, tmp_path, monkeypatch):
    """The fault is in every plan, the direct one too, so only the portable model can show it."""
    first = lambda node: node.inputs[:1] * len(node.inputs)  # noqa: E731
    monkeypatch.setattr(lowering, "tensors_read", first)
    net = network([64, 12, 12], LAYER, {"add": "input"})
    assert tune(tmp_path, net).gain == 1
    assert net.verify(random_weights=True, onnx=tmp_path / "m.onnx").differences["output"] < 1e-4


def test_a_plan_that_the_runtime_refuses_is_passed_over(winograd_wins, tmp_path, monkeypatch):
    def refusing_rows(model, **options):
        if any(node.op_type == "Gather" for node in model.proto.graph.node):
            raise error("bad-model", "onnxruntime cannot load the model")
        return loading(model, **options)

    loading = racing.engine_for
    monkeypatch.setattr(racing, "engine_for", refusing_rows)
    assert set(tune(tmp_path).choices.values()) == {"direct"}


def test_the_usable_cores_are_part_of_the_cache_key(winograd_wins, tmp_path, monkeypatch):
    for cores, is_cached in [(2, False), (1, False), (2, True)]:
        for module in (tuner, cache):
            monkeypatch.setattr(module, "default_threads", lambda cores=cores: cores)
        assert tune(tmp_path).cached == is_cached


def test_an_alternative_that_makes_the_file_too_large_is_given_up(monkeypatch, tmp_path):
    """Merged groups double the weights, and here they look free."""
    net = network([32, 4, 4], conv(32, groups=8))
    monkeypatch.setenv("CONVSPEC_CACHE", str(tmp_path))
    monkeypatch.setattr(rounds, "_UNTRIED_FACTORS", (0,))
    assert tune(tmp_path, net).choices == {"0": "direct"}


def test_networks_with_other_alternatives_do_not_share_a_cache_entry(monkeypatch, tmp_path):
    monkeypatch.setenv("CONVSPEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(rounds, "_UNTRIED_FACTORS", ())
    up = patches(2, bias=False)
    last = {"conv": {"channels": 8, "kernel": 3}}
    assert not tune(tmp_path, network([8, 4, 4], up, "batch_norm", last)).cached
    assert not tune(tmp_path, network([8, 4, 4], up, last)).cached
    assert tune(tmp_path, network([8, 4, 4], up, last)).cached


@pytest.mark.parametrize(("seconds", "is_kept"), [(1.0, True), (1e-5, False)])
def test_a_gain_that_many_small_kernels_could_undo_must_last(
    seconds, is_kept, winograd_wins, tmp_path, monkeypatch
):
    races = []

    def timings(engines, feeds, duration):
        times = [each.seconds * 1000 * seconds for each in engines]
        if len(engines) > 1 and times[0] > times[1]:
            races.append(times)
        return times[::-1] if len(races) > 5 else times

    monkeypatch.setattr(racing, "timings", timings)
    assert tune(tmp_path).gain == (2 if is_kept else 1)
