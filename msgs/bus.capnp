@0x814768c3157a8afb;
# Everything that crosses a camwarp bus. Fields are only ever added. docs/bus.md describes the sockets.
#
# Capture times are nanoseconds on the producer's clock; publish times are the publishing host's CLOCK_BOOTTIME.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("camwarp::wire");

struct Message {
  # The root of every ZeroMQ message. Readers skip kinds that they do not know.
  union {
    unknown @0 :Void;
    frame @1 :Frame;
    tensor @2 :Tensor;
    endOfStream @3 :Void;
    calibration @4 :Calibration;
    status @5 :Status;
    rig @6 :Rig;
    nothingBeforeNs @13 :Int64;  # In a lossless stream of frames: none with an earlier capture time follows.
  }

  # Frames, tensors and their end of stream:
  streamId @7 :UInt64;  # Random and not 0; also the id of the ring. A new one means that the publisher restarted.
  sequence @8 :UInt64;  # From 1; also the slot's stamp. An end of stream or a promise repeats the last one.
  publishNs @9 :Int64;
  lossless @10 :Bool;   # The publisher waits for acknowledgements, and no age limit applies.
  slot @11 :UInt32;     # Where the bytes are in the ring, unless they are in `data`.
  data @12 :Data;
}

struct Ring {
  # Sent over a stream's .ring socket, with the descriptors: the control block's, then one for each slot.
  version @0 :UInt32;
  id @1 :UInt64;
  slotCount @2 :UInt32;
  slotBytes @3 :UInt64;
}

struct Acknowledgement {
  # From a reader that paces a lossless stream: it has finished with everything up to `sequence`.
  readerId @0 :UInt64;
  streamId @1 :UInt64;
  sequence @2 :UInt64;
  sawEnd @3 :Bool;
}

enum PixelFormat {
  nv12 @0;
  nv21 @1;
  i420 @2;
  uyvy @3;
  yuyv @4;
  rgb @5;
  bgr @6;
  rgba @7;
  bgra @8;
  mono @9;
}

enum ColorMatrix {
  unstated @0;
  bt601 @1;
  bt709 @2;
}

enum ColorRange {
  unstated @0;
  limited @1;
  full @2;
}

struct Plane {
  offset @0 :UInt64;
  stride @1 :UInt64;
}

struct FrameLayout {
  width @0 :UInt32;
  height @1 :UInt32;
  format @2 :PixelFormat;
  planes @3 :List(Plane);  # Empty: back to back, without padding.
  colorMatrix @4 :ColorMatrix;  # Unstated: as the rig says of the camera.
  colorRange @5 :ColorRange;
}

struct Frame {
  frameId @0 :UInt64;
  captureNs @1 :Int64;  # 0 in a live stream, after its first frame: there is none, and publishNs stands in.
  layout @2 :FrameLayout;
  incomplete @3 :Bool;                 # The producer knows that the picture is damaged.
  # State that travels with the frames, as in a replay. One with id 0 and no pose stands for the rig's own.
  # It holds only for the frames that carry it.
  calibrations @4 :List(Calibration);
  endNs @5 :Int64;    # When its last row was exposed, on the clock of captureNs; 0 if unknown.
  replayed @6 :Bool;  # From a recording: it can neither lag nor be frozen.
}

struct Vector3 {
  x @0 :Float64;
  y @1 :Float64;
  z @2 :Float64;
}

struct Calibration {
  camera @0 :Text;
  id @1 :UInt64;           # 0 in a tensor or status: none has come yet, and the rig's pose is in use.
  rpyRad @2 :Vector3;      # Roll, pitch, yaw: vehicle_from_body = Rz(yaw) Ry(pitch) Rx(roll); x forward, y left, z up.
  positionM @3 :Vector3;   # Absent: when sent, the camera's last; in a tensor, the rig's.
  fromCaptureNs @4 :Int64 = -9223372036854775808;  # Holds for frames captured at or after this time.
  publishNs @5 :Int64;
  fingerprint @6 :UInt64;  # Of the camera's entry in the rig that it was measured on; 0 if unknown.
  reset @7 :Bool;          # With id 0: back to the rig's pose.
}

struct KeptCalibration {
  # What a daemon leaves on the bus of each camera.
  inUse @0 :Calibration;     # The last good one, or id 0. Its fingerprint is that of the camera in the daemon's rig.
  lastSeen @1 :Calibration;  # The one in the camera's .state file, with the fingerprint that it was taken to have.
}

enum DType {
  uint8 @0;
  int8 @1;
  float16 @2;
  float32 @3;
}

struct Source {
  camera @0 :Text;
  history @1 :Int32;  # 0 for the newest frame, -4 for four frames earlier.
  streamId @2 :UInt64;
  sequence @3 :UInt64;
  frameId @4 :UInt64;
  captureNs @5 :Int64;
  publishNs @6 :Int64;
  calibrationId @7 :UInt64;
  endNs @8 :Int64;
  frozen @9 :Bool;  # The camera had shown this very picture for a while.
}

struct Tensor {
  output @0 :Text;
  shape @1 :List(Int64);  # Row-major, little-endian, without padding.
  dtype @2 :DType;
  layout @3 :Text;
  runId @4 :UInt64;       # The Rig message that describes it.
  set @5 :Text;
  setNumber @6 :UInt64;   # Equal in the tensors of one set that were made from paired frames.
  skewNs @7 :Int64;
  sources @8 :List(Source);
  missingCameras @9 :List(Text);
  calibrations @10 :List(Calibration);
  missingSources @11 :List(Source);  # Each camera missing from a history entry: camera, history and calibrationId.
}

struct Count {
  reason @0 :Text;
  count @1 :UInt64;
}

struct CameraStatus {
  name @0 :Text;
  state @1 :Text;
  problem @2 :Text;
  width @3 :UInt32;
  height @4 :UInt32;
  frames @5 :UInt64;
  restarts @6 :UInt64;
  rateHz @7 :Float64;
  ageNs @8 :Int64;  # -1: no frame yet.
  skewNs @9 :Int64;
  drops @10 :List(Count);
  calibrationState @11 :Text;
  calibration @12 :Calibration;
  lagNs @13 :Int64;
  frameIds @14 :List(Count);
}

struct OutputStatus {
  name @0 :Text;
  problem @1 :Text;
  tensors @2 :UInt64;
  rateHz @3 :Float64;
  ageNs @4 :Int64;  # -1: no tensor yet.
  latencyP50Ns @5 :Int64;
  latencyP99Ns @6 :Int64;
  latencyMaxNs @7 :Int64;
}

struct Status {
  runId @0 :UInt64;
  pid @1 :Int32;
  version @2 :Text;
  publishNs @3 :Int64;
  uptimeNs @4 :Int64;
  backend @5 :Text;
  backendNote @6 :Text;
  problems @7 :List(Text);
  warnings @8 :List(Text);
  rejected @9 :List(Count);
  cameras @10 :List(CameraStatus);
  outputs @11 :List(OutputStatus);
}

struct File {
  name @0 :Text;
  content @1 :Data;
}

struct Rig {
  runId @0 :UInt64;
  file @1 :File;
  calibrationFiles @2 :List(File);  # Named as the rig names them.
  frameStreams @3 :List(Text);
  tensorStreams @4 :List(Text);
  defaults @5 :UInt32;  # Which edition of the rig file's defaults it was read with; 0 is that of release 0.1.
}
