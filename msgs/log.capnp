@0xfe5b4ca9336b894d;
# The index of one chunk of a log. docs/logs.md describes the file around it. Fields are only ever added.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("camwarp::wire");
using Bus = import "bus.capnp";

struct LogChunk {
  records @0 :List(LogRecord);
}

struct LogRecord {
  # Readers skip kinds that they do not know.
  union {
    unknown @0 :Void;
    rig @1 :Bus.Rig;
    calibration @2 :Bus.Calibration;
    frame @3 :Bus.Frame;
    tensor @4 :Bus.Tensor;
    gap @5 :LogGap;
  }

  storedBytes @6 :UInt64;  # This record's share of the chunk's payload: its bytes as one zstd frame, or nothing.

  # Frames and tensors, as on the bus:
  streamId @7 :UInt64;
  sequence @8 :UInt64;  # 0 for a frame from VisionIPC: tensors name it by its id and capture time.
  publishNs @9 :Int64;

  source @10 :Text;  # Of a frame.
  hash @11 :UInt64;  # Of a tensor's bytes: XXH3, 64 bits, seed 0.
}

struct LogGap {
  # What was published shortly before this record and is not in the log.
  stream @0 :Text;
  ofFrames @1 :Bool;  # Otherwise tensors.
  count @2 :UInt64;
  reason @3 :Text;
}
