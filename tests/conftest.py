import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from convspec import cli

# Hypothesis also draws the numbers that it finds in whichever of our modules are loaded, so seeded
# examples would change with the order of the tests.
providers.is_local_module_file = lambda path: False
_SEEDED = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=100, derandomize=True, **_SEEDED)
settings.register_profile("thorough", max_examples=10_000, **_SEEDED)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True, scope="session")
def private_tuning_cache(tmp_path_factory):
    os.environ["CONVSPEC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def convspec_cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = cli.execute([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
