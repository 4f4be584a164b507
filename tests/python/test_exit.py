import numpy as np
import pytest

from tests.tools.recordings import copying_rig

# Python lingers at its end, as with a large library loaded, so the thread is sure to want the GIL meanwhile.
PROGRAM = """
import camwarp, numpy, sys, threading, time
call, rig, clip, bus = sys.argv[1:]
inside = threading.Event()
subscriber = camwarp.Subscriber("copy", bus)
def receive():
    inside.set()
    subscriber.receive()
def read():
    while True:
        for _ in camwarp.read(clip, rig): inside.set()
def save():
    inside.set()
    while True: camwarp.read(clip, rig).save(clip + "-tensors")
def process():
    pipeline, frame = camwarp.Pipeline(rig), numpy.zeros((1080, 1280), numpy.uint8)
    while pipeline.process({"road": frame}): inside.set()
class Slow:
    def __del__(self, sleep=time.sleep, close=subscriber.close):
        sleep(0.2)
        close()
sys.slow = Slow()
threading.Thread(target=globals()[call], daemon=True).start()
assert inside.wait(60)
time.sleep(0.05)
"""


@pytest.mark.parametrize("call", ["receive", "read", "save", "process"])
def test_python_ends_cleanly_with_a_thread_inside(call, tmp_path, bus, python):
    np.zeros((8, 1080, 1280), np.uint8).tofile(tmp_path / "clip.nv12")
    assert not python("-c", PROGRAM, call, copying_rig(tmp_path, size=(1280, 720)), tmp_path / "clip.nv12", bus).stderr
