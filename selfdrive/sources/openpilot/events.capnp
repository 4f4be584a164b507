@0xd2b16c50019c3106;
# The few openpilot messages that camwarp reads. Cap'n Proto places fields in order, so the fields named skip* do
# nothing but bring the next one to the byte or pointer where openpilot stores it, which its comment gives.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("camwarp::openpilot::wire");

struct Event {
  logMonoTime @0 :UInt64;   # byte 0, nanoseconds
  tag @1 :UInt16;           # byte 8: which member of openpilot's union `payload` is
  valid @2 :Bool = true;    # byte 10
  payload @3 :AnyPointer;   # pointer 0
}

const initDataTag :UInt16 = 0;
const roadCameraStateTag :UInt16 = 1;
const deviceStateTag :UInt16 = 5;
const roadEncodeIndexTag :UInt16 = 14;
const liveCalibrationTag :UInt16 = 18;
const driverCameraStateTag :UInt16 = 68;
const wideCameraStateTag :UInt16 = 72;
const driverEncodeIndexTag :UInt16 = 74;
const wideEncodeIndexTag :UInt16 = 75;
const previewEncodeIndexTag :UInt16 = 88;

struct InitData {
  deviceType @0 :UInt16;    # byte 0
  skip1 @1 :AnyPointer; skip2 @2 :AnyPointer; skip3 @3 :AnyPointer;
  version @4 :Text;         # pointer 3
}

struct DeviceState {
  skip0 @0 :UInt64; skip1 @1 :UInt64; skip2 @2 :UInt64; skip3 @3 :UInt64; skip4 @4 :UInt64;
  skip5 @5 :UInt64; skip6 @6 :UInt64; skip7 @7 :UInt64; skip8 @8 :UInt64; skip9 @9 :UInt64;
  skip10 @10 :UInt16;
  deviceType @11 :UInt16;   # byte 82
}

struct LiveCalibration {
  oldStatus @0 :Int8;       # byte 0, in older logs
  status @1 :UInt16;        # byte 2
  skip2 @2 :AnyPointer; skip3 @3 :AnyPointer; skip4 @4 :AnyPointer; skip5 @5 :AnyPointer;
  rpy @6 :List(Float32);    # pointer 4, radians
}

struct CameraState {
  frameId @0 :UInt32;       # byte 0
  skip1 @1 :UInt32;
  timestampEof @2 :UInt64;  # byte 8
  skip3 @3 :UInt64; skip4 @4 :UInt64;
  timestampSof @5 :UInt64;  # byte 32
  skip6 @6 :UInt64; skip7 @7 :UInt64; skip8 @8 :UInt64; skip9 @9 :UInt64; skip10 @10 :UInt64;
  sensor @11 :UInt16;       # byte 80
}

struct EncodeIndex {
  frameId @0 :UInt32;       # byte 0
  skip1 @1 :UInt32; skip2 @2 :UInt32;
  segmentNum @3 :Int32;     # byte 12
  segmentId @4 :UInt32;     # byte 16: the frame's position in that segment's video
  timestampSof @5 :UInt64;  # byte 24
  timestampEof @6 :UInt64;  # byte 32
}
