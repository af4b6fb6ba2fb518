"""Random networks: layers against the oracle, and their nesting against the NumPy back end."""

import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import convspec
from tests.backends.torch_support import (
    Nesting,
    assert_all_get_gradients,
    assert_faithful,
    by_name,
    saved_keys,
)
from tests.oracle.comparing import assert_close
from tests.oracle.growing import branching_networks, single_layers
from tests.oracle.layers import RejectedError
from tests.oracle.reference import Reference


def assert_matches_oracle(spec, other_sizes=()):
    reference = Reference(spec)
    inputs = reference.sample()
    try:
        assume(reference.is_stable(inputs))
    except RejectedError:
        assume(False)
    net = convspec.load(spec)
    module = net.to_torch(reference.weights or None).eval()
    assert saved_keys(module) == set(reference.weights)
    assert max(map(len, net.torch().splitlines())) < 100
    for batch in (inputs, *(reference.sample(3, **sizes) for sizes in other_sizes)):
        try:
            expected = reference(batch)
        except RejectedError:
            continue
        if not reference.is_stable(batch):
            continue
        with torch.no_grad():
            results = by_name(net, module(*batch.values()))
        assert_close({name: y.numpy() for name, y in results.items()}, expected)
    assert_all_get_gradients(net, module, inputs.values())


_SIZES = st.lists(
    st.fixed_dictionaries(dict.fromkeys("DHWL", st.integers(1, 12))), min_size=2, max_size=2
)


@settings(max_examples=3 * settings().max_examples)
@given(single_layers())
def test_a_layer_matches_the_oracle(spec):
    assert_matches_oracle(spec)


@given(single_layers(dynamic=True), _SIZES)
def test_a_layer_bakes_in_no_size(spec, sizes):
    assert_matches_oracle(spec, sizes)


@given(branching_networks(dynamic=True), _SIZES)
def test_a_branching_network_matches_the_oracle(spec, sizes):
    assert_matches_oracle(spec, sizes)


@given(st.integers(0, 2**48))
def test_nested_lists_with_any_names_sharing_and_cuts(seed):
    assert_faithful(Nesting(seed).network())
