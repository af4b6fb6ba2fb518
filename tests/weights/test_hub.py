"""`hf://` addresses, through the real client and a mock of the Hub."""

import pytest

from convspec.weights import hub
from tests.support import errors_of


def weights_at(address):
    return hub.fetch_weights(hub.address_of(address)).read_bytes()


@pytest.mark.parametrize(
    ("address", "revision", "file"),
    [
        ("hf://me/net", "main", "model.safetensors"),
        ("hf://me/net/", "main", "pytorch_model.bin"),
        ("hf://me/net@v2/a/b.pth", "v2", "a/b.pth"),
        ("hf://me/net@refs%2Fpr%2F1", "refs/pr/1", "model.safetensors"),
        ("hf://me/net@refs/pr/1/w.npz", "refs/pr/1", "w.npz"),
        ("hf://mirror/net", "main", "pytorch_model.bin"),
    ],
)
def test_an_address_finds_its_file(address, revision, file, hub_files):
    hub_files[hub.address_of(address).repository, revision, file] = b"these"
    assert weights_at(address) == b"these"


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("hf://me/gated", "the repository is gated"),
        ("hf://me/gated", "the Hub says: Access is restricted."),
        ("hf://me/nett", "no such repository, or it is private"),
        ("hf://me/net@v9", "no revision `v9`"),
        ("hf://me/net/w.pth", "hf://me/net has no `w.pth`"),
        ("hf://me/net", "hf://me/net/FILE"),
        ("hf://net", "not the address of a model"),
    ],
)
def test_a_failure_gives_its_reason(address, reason, hub_files):
    hub_files["me/net", "main", "config.json"] = b"{}"
    assert reason in str(errors_of(weights_at, address)[0])


def test_another_file_comes_from_the_same_revision(hub_files):
    hub_files["me/net", "main", "config.json"] = b"old"
    hub_files["me/net", "v2", "config.json"] = b"new"
    address = hub.address_of("hf://me/net@v2/w.pth")
    assert hub.fetch(address, "config.json").read_bytes() == b"new"
    assert hub.fetch(address, "preprocessor_config.json") is None


def test_what_was_fetched_works_offline(hub_files, monkeypatch):
    hub_files["me/net", "main", "pytorch_model.bin"] = b"these"
    weights_at("hf://me/net")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert weights_at("hf://me/net") == b"these"
    assert "cannot be reached" in errors_of(weights_at, "hf://me/other")[0].message
