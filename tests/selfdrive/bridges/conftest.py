import functools

import pytest

from tests.selfdrive.bridges.dds_network import Network
from tests.selfdrive.bridges.harness import gst_launch
from tests.selfdrive.daemon.conftest import world

__all__ = ["world"]


@pytest.fixture
def gst(spawn, tmp_path_factory):
    """Starts gst-launch-1.0 on a pipeline."""
    return functools.partial(gst_launch, spawn, registry=tmp_path_factory.getbasetemp() / "gstreamer-registry")


@pytest.fixture
def network(spawn, tmp_path):
    try:
        made = Network(spawn, tmp_path)
    except PermissionError as error:
        pytest.skip(f"{error}, and DDS would multicast outside one")
    yield made
    made.close()
