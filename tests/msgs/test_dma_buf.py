"""Real dma-bufs as slots. Few test machines can make one, so this boots Debian's kernel under qemu and loads vgem."""

import re
import subprocess

import pytest

from tests.conftest import BIN
from tests.virtual_machine import GPU_MODULES, machine_command, needs_x86_64

FRAMES = 12
SCRIPT = f"""
echo 'cameras: {{cam: {{size: [64, 32]}}}}
outputs: {{copy: {{camera: cam, size: [64, 32], view: {{type: resize}}, layout: nv12}}}}' >/rig.yaml
export CAMWARP_BUS=/bus
camwarpd --config /rig.yaml --backend cpu &
daemon=$!
for how in begin slots; do
  dma_buf_camera /dev/dri/card0 {FRAMES} $how
  echo "$how ended with $?, and the daemon maps $(grep -c /dmabuf /proc/$daemon/maps) dma-bufs"
done
"""


@pytest.mark.full
@pytest.mark.timeout(900)
@needs_x86_64
def test_frames_in_dma_bufs_become_the_right_tensors(tmp_path):
    machine = machine_command(tmp_path, GPU_MODULES, [BIN / "camwarpd", BIN / "dma_buf_camera", "grep"], SCRIPT)
    console = subprocess.run(machine, stdin=subprocess.DEVNULL, capture_output=True, timeout=600).stdout.decode()
    print(console)
    for how in ("begin", "slots"):
        assert f"{how} ended with 0, and the daemon maps 3 dma-bufs" in console
    tensors = [tuple(map(int, found)) for found in re.findall(r"frame (\d+) has bytes (\d+) to (\d+)", console)]
    assert tensors == [(frame_id, frame_id, frame_id) for frame_id in range(FRAMES)] * 2
