import pytest


@pytest.fixture
def spec(tmp_path):
    return tmp_path / "net.yaml"
