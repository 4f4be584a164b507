import pytest

from tests.selfdrive.daemon.harness import World


@pytest.fixture
def world(bus, spawn, tmp_path):
    made = World(bus, spawn, tmp_path)
    yield made
    made.close()
