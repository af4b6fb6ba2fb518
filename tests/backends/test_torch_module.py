"""How the live module trains, shares, loads and travels."""

import copy
import inspect
import os
import pickle
import socket
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.backends.torch_support import assert_faithful, loss_of, sample, saved_keys
from tests.support import ROOT, errors_of, example, network

CONV = {"channels": 2, "kernel": 3, "padding": 1}


def test_it_starts_and_trains_as_the_hand_written_module_does():
    net = network(
        [3, 8, 6],
        {"conv": {"channels": 4, "kernel": 3}},
        {"batch_norm": {"momentum": 0.3}},
        "prelu",
        {"dropout": {"p": 0.25, "mode": "channel"}},
        "flatten",
        {"dropout": 0.4},
        {"linear": 5},
    )

    def by_hand():
        return nn.Sequential(
            nn.Conv2d(3, 4, 3),
            nn.BatchNorm2d(4, momentum=0.3),
            nn.PReLU(4),
            nn.Dropout2d(0.25),
            nn.Flatten(),
            nn.Dropout(0.4),
            nn.Linear(96, 5),
        )

    results = []
    for build in (net.to_torch, by_hand):
        torch.manual_seed(0)
        module = build()
        results.append((module(*sample(net, 4)), module.state_dict()))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(("p", "values"), [(0.75, {0, 4}), (0, {1}), (1, {0})])
def test_stochastic_depth_drops_whole_samples(p, values):
    module = network([2, 3], {"dropout": {"p": p, "mode": "sample"}}).to_torch()
    torch.manual_seed(0)
    y = module(torch.ones(64, 2, 3)).flatten(1)
    assert set(y[:, 0].tolist()) == values and (y == y[:, :1]).all()
    assert (module.eval()(torch.ones(64, 2, 3)) == 1).all()


def test_fixed_numbers_are_neither_learned_nor_saved_and_follow_the_dtype():
    net = network({"shape": [1, 4], "mean": 1, "std": 2}, {"conv": {"weight": [1, -1]}})
    module = net.to_torch().double()
    assert not module.state_dict() and not list(module.parameters())
    assert module(torch.tensor([[[1.0, 3, 7, 15]]]).double()).tolist() == [[[-1, -2, -4]]]


def test_a_transposed_convolution_tied_to_a_convolution():
    window = {"kernel": 3, "stride": 2, "bias": False}
    net = network(
        [3, 9, 7],
        {"conv": {"name": "encode", "channels": 5, **window}},
        {"conv_transpose": {"channels": 3, "share": "encode", **window}},
    )
    module, (x,) = net.to_torch(), sample(net)
    assert list(module.state_dict()) == ["encode.weight"]
    weight = module.encode.weight
    expected = F.conv_transpose2d(F.conv2d(x, weight, stride=2), weight, stride=2)
    torch.testing.assert_close(module(x), expected)
    gradients = (torch.autograd.grad(y.square().sum(), weight) for y in (module(x), expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("owner", "sharer"),
    [
        ({"conv": CONV}, {"conv": CONV | {"dilation": 2, "padding_mode": "reflect"}}),
        ({"conv": CONV}, {"conv": CONV | {"stride": 2, "padding": "same_upper"}}),
        ({"conv": CONV}, {"conv_transpose": CONV | {"like": "input"}}),
        ({"conv": {"weight": [[1]], "bias": True}}, {"conv": {"weight": [[1, 2]], "bias": True}}),
        ({"batch_norm": {}}, {"batch_norm": {"eps": 0.5}}),
        ({"batch_norm": {"affine": False}}, {"batch_norm": {"affine": False, "eps": 0.5}}),
        ({"layer_norm": {}}, {"group_norm": {"groups": 1}}),
        ({"instance_norm": {"affine": True}}, {"layer_norm": {"eps": 0.5}}),
        ({"scale": {}}, {"prelu": {}}),
        ({"prelu": {}}, {"scale": {}}),
    ],
)
def test_sharing_with_a_layer_that_differs(owner, sharer):
    first = {kind: options | {"name": "first"} for kind, options in owner.items()}
    second = {kind: options | {"share": "first"} for kind, options in sharer.items()}
    assert_faithful(network([2, 5, 6], first, second))


def test_a_classifier_tied_to_its_embedding():
    assert_faithful(
        network(
            {"shape": [4], "dtype": "int64"},
            {"embedding": {"name": "table", "tokens": 7, "channels": 3}},
            "global_avg_pool",
            "flatten",
            {"linear": {"features": 7, "bias": False, "share": "table"}},
        )
    )


def test_shared_statistics_move_in_training():
    layers = [
        {"batch_norm": {"name": "bn", "momentum": 0}},
        {"batch_norm": {"share": "bn", "momentum": 1, "from": "input"}},
    ]
    module = network([1], *layers).to_torch().double()
    module(torch.tensor([[1.0], [5.0]]).double())
    assert module.bn.running_mean.tolist() == [3]


def test_a_cut_keeps_the_names_of_the_weights_that_it_shares():
    shapes = {"left": "1x65x65", "right": "1x65x65"}
    module = assert_faithful(example("siamese", input=shapes, outputs="second.stages.0"))
    assert saved_keys(module) == {"first.stages.0.0.weight", "first.stages.0.0.bias"}


def test_channels_that_follow_the_input_are_not_baked_in():
    module = network([2, "L=3"], "flatten", {"layer_norm": {"affine": False}}).to_torch()
    x = torch.randn(2, 2, 5)
    torch.testing.assert_close(module(x), F.layer_norm(x.flatten(1), [10]))


def test_nearest_cells_do_not_depend_on_the_order_in_memory():
    module, x = network([8, 2, 3, 3], {"upsample": 2.2}).to_torch(), torch.randn(1, 8, 2, 3, 3)
    assert torch.equal(module(x.contiguous(memory_format=torch.channels_last_3d)), module(x))


def test_fine_tuning_starts_with_a_new_head():
    small = {"depths": [1, 1, 1, 1]}
    trained = example("resnet18", vars=small).to_torch().state_dict()
    net = example("resnet18", vars=small | {"classes": 3})
    assert "skip=['fc']" in errors_of(net.to_torch, trained)[0].help
    state = net.to_torch(weights=trained, skip=["fc"]).state_dict()
    head = state.pop("fc.weight"), state.pop("fc.bias")
    assert head[0].shape == (3, 512) and 0.04 < head[0].abs().max() <= 512**-0.5
    assert len(state) == len(trained) - 2
    assert all(torch.equal(tensor, trained[name]) for name, tensor in state.items())
    state["conv1.weight"].zero_()
    assert trained["conv1.weight"].any()


def test_a_module_too_large_for_memory_is_refused():
    (problem,) = errors_of(network([10**6], {"linear": 10**7}).to_torch)
    assert problem.code == "out-of-memory"


def awkward_network():
    """Shared weights, a layer that feeds nothing, one that lends only its size, a taken name."""
    unit = {"layers": [{"conv": CONV | {"name": "training"}}, {"group_norm": 1}, "tanh"]}
    return network(
        {"shape": [2, 6, 6], "mean": 0.5},
        {"unit": {"name": "first"}},
        {"unit": {"name": "unused"}},
        {"conv": {"name": "ruler", "from": "input", "channels": 1, "kernel": 3}},
        {"unit": {"from": "first", "share": "first"}},
        {"conv_transpose": CONV | {"share": "first.training"}},
        {"crop": {"like": "ruler"}},
        blocks={"unit": unit},
    )


def test_the_live_module_is_the_written_one():
    net = awkward_network()
    module = assert_faithful(net)
    assert inspect.getsource(type(module).forward) in net.torch()
    assert {"unused.training.weight", "ruler.weight"} < saved_keys(module)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_and_apart(duplicate):
    net = awkward_network()
    module, (x,) = net.to_torch(), sample(net)
    twin = duplicate(module)
    assert torch.equal(twin(x), module(x)) and saved_keys(twin) == saved_keys(module)
    twin.state_dict()["first.training.weight"].mul_(-1)
    assert not torch.allclose(twin(x), module(x))


_TRAINER = """
import pickle, sys, torch, torch.distributed as dist
folder, rank = sys.argv[1], int(sys.argv[2])
with open(f"{folder}/job.pickle", "rb") as file:
    module, x = pickle.load(file)
dist.init_process_group("gloo", store=dist.FileStore(f"{folder}/store", 2), rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(module)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    (model(x[rank::2]) - 0.5).square().mean().backward()
    optimizer.step()
torch.save(model.state_dict(), f"{folder}/{rank}.pt")
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_two_processes_train_it_as_one_does(tmp_path):
    net = awkward_network()
    module, (x,) = net.to_torch(), sample(net, 8)
    before = copy.deepcopy(module.state_dict())
    (tmp_path / "job.pickle").write_bytes(pickle.dumps((module, x)))
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    commands = ([sys.executable, "-c", _TRAINER, tmp_path, rank] for rank in "01")
    trainers = [subprocess.Popen(each, cwd=ROOT, env=environment) for each in commands]
    try:
        assert [each.wait(300) for each in trainers] == [0, 0]
    finally:
        for each in trainers:
            each.kill()
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(net, module(x)).backward()
        optimizer.step()
    assert (module.state_dict()["first.1.weight"] - before["first.1.weight"]).abs().max() > 1e-3
    for rank in "01":
        trained = net.to_torch(weights=tmp_path / f"{rank}.pt")
        torch.testing.assert_close(trained.state_dict(), module.state_dict())
