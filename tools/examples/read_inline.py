"""Reads an output's tensors with only ZeroMQ, Cap'n Proto and the schema, as any language can.

Usage: read_inline.py BUS OUTPUT [COUNT]
"""

import itertools
import sys
import zlib
from pathlib import Path

import capnp
import zmq

if len(sys.argv) < 3:
    sys.exit(__doc__)
bus, output = sys.argv[1:3]
schema = capnp.load(str(Path(__file__).resolve().parents[2] / "msgs/bus.capnp"), imports=sys.path)

socket = zmq.Context().socket(zmq.SUB)
socket.setsockopt(zmq.CONFLATE, 1)  # Keeps only the newest message.
socket.subscribe(b"")
socket.connect(f"ipc://{bus}/tensor.{output}.inline")

for _ in range(int(sys.argv[3])) if len(sys.argv) > 3 else itertools.count():
    with schema.Message.from_bytes(socket.recv(), traversal_limit_in_words=1 << 28) as message:
        if message.which() == "endOfStream":
            break
        if message.which() == "tensor":
            # With NumPy: np.frombuffer(message.data, str(tensor.dtype)).reshape(tensor.shape)
            tensor = message.tensor
            frame_id = max(tensor.sources, key=lambda source: source.history).frameId
            print(f"frame {frame_id}: {tensor.dtype} {list(tensor.shape)}, crc {zlib.crc32(message.data)}", flush=True)
