from pathlib import Path

import capnp

from tests.conftest import ROOT

wire = capnp.load(str(ROOT / "msgs/bus.capnp"), imports=[str(Path(capnp.__file__).parent.parent)])
