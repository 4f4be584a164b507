#include "msgs/codec.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "msgs/internal/endpoint.h"
#include "msgs/internal/wire.h"

namespace camwarp {
namespace {

constexpr size_t kMaxListLength = 16384;
constexpr size_t kMaxAxes = 8;
constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 40;

capnp::Text::Reader text(const std::string& value) { return {value.c_str(), value.size()}; }
void assign(std::string& value, capnp::Text::Reader in) { value.assign(in.begin(), in.size()); }

void encode(const std::array<double, 3>& vector, wire::Vector3::Builder out) {
  out.setX(vector[0]);
  out.setY(vector[1]);
  out.setZ(vector[2]);
}

std::array<double, 3> vector_from(wire::Vector3::Reader in) { return {in.getX(), in.getY(), in.getZ()}; }

void encode(const TensorSource& source, wire::Source::Builder out) {
  out.setCamera(text(source.camera));
  out.setHistory(source.history);
  out.setStreamId(source.stream_id);
  out.setSequence(source.sequence);
  out.setFrameId(source.frame_id);
  out.setCaptureNs(source.capture_ns);
  out.setPublishNs(source.publish_ns);
  out.setCalibrationId(source.calibration_id);
  out.setEndNs(source.end_ns);
  out.setFrozen(source.frozen);
}

void decode(wire::Source::Reader in, TensorSource& source) {
  assign(source.camera, in.getCamera());
  source.history = in.getHistory();
  source.stream_id = in.getStreamId();
  source.sequence = in.getSequence();
  source.frame_id = in.getFrameId();
  source.capture_ns = in.getCaptureNs();
  source.publish_ns = in.getPublishNs();
  source.calibration_id = in.getCalibrationId();
  source.end_ns = in.getEndNs();
  source.frozen = in.getFrozen();
}

void encode(const Count& count, wire::Count::Builder out) {
  out.setReason(text(count.reason));
  out.setCount(count.count);
}

void decode(wire::Count::Reader in, Count& count) {
  assign(count.reason, in.getReason());
  count.count = in.getCount();
}

void encode(const NamedFile& file, wire::File::Builder out) {
  out.setName(text(file.name));
  out.setContent({reinterpret_cast<const uint8_t*>(file.content.data()), file.content.size()});
}

void decode(wire::File::Reader in, NamedFile& file) {
  assign(file.name, in.getName());
  const auto content = in.getContent().asChars();
  file.content.assign(content.begin(), content.end());
}

void decode(capnp::Text::Reader in, std::string& value) { assign(value, in); }

void encode(const CameraStatus& camera, wire::CameraStatus::Builder out);
void decode(wire::CameraStatus::Reader in, CameraStatus& camera);
void encode(const OutputStatus& output, wire::OutputStatus::Builder out);
void decode(wire::OutputStatus::Reader in, OutputStatus& output);

template <typename Item, typename Builder>
void encode_list(const std::vector<Item>& items, Builder out) {
  for (unsigned i = 0; i < out.size(); ++i) {
    if constexpr (std::is_same_v<Item, std::string>) {
      out.set(i, text(items[i]));
    } else {
      encode(items[i], out[i]);
    }
  }
}

template <typename Reader, typename Item>
void decode_list(Reader in, std::vector<Item>& items) {
  if (in.size() > kMaxListLength) refuse("a list of {} items is past the limit of {}", in.size(), kMaxListLength);
  items.resize(in.size());
  for (unsigned i = 0; i < in.size(); ++i) decode(in[i], items[i]);
}

void encode(const CameraStatus& camera, wire::CameraStatus::Builder out) {
  out.setName(text(camera.name));
  out.setState(text(camera.state));
  out.setProblem(text(camera.problem));
  out.setWidth(camera.width);
  out.setHeight(camera.height);
  out.setFrames(camera.frames);
  out.setRestarts(camera.restarts);
  out.setRateHz(camera.rate_hz);
  out.setAgeNs(camera.age_ns);
  out.setSkewNs(camera.skew_ns);
  encode_list(camera.drops, out.initDrops(camera.drops.size()));
  out.setCalibrationState(text(camera.calibration_state));
  encode(camera.calibration, out.initCalibration());
  out.setLagNs(camera.lag_ns);
  encode_list(camera.frame_ids, out.initFrameIds(camera.frame_ids.size()));
}

void decode(wire::CameraStatus::Reader in, CameraStatus& camera) {
  assign(camera.name, in.getName());
  assign(camera.state, in.getState());
  assign(camera.problem, in.getProblem());
  camera.width = static_cast<int>(in.getWidth());
  camera.height = static_cast<int>(in.getHeight());
  camera.frames = in.getFrames();
  camera.restarts = in.getRestarts();
  camera.rate_hz = in.getRateHz();
  camera.age_ns = in.getAgeNs();
  camera.skew_ns = in.getSkewNs();
  decode_list(in.getDrops(), camera.drops);
  assign(camera.calibration_state, in.getCalibrationState());
  decode(in.getCalibration(), camera.calibration);
  camera.lag_ns = in.getLagNs();
  decode_list(in.getFrameIds(), camera.frame_ids);
}

void encode(const OutputStatus& output, wire::OutputStatus::Builder out) {
  out.setName(text(output.name));
  out.setProblem(text(output.problem));
  out.setTensors(output.tensors);
  out.setRateHz(output.rate_hz);
  out.setAgeNs(output.age_ns);
  out.setLatencyP50Ns(output.latency_p50_ns);
  out.setLatencyP99Ns(output.latency_p99_ns);
  out.setLatencyMaxNs(output.latency_max_ns);
}

void decode(wire::OutputStatus::Reader in, OutputStatus& output) {
  assign(output.name, in.getName());
  assign(output.problem, in.getProblem());
  output.tensors = in.getTensors();
  output.rate_hz = in.getRateHz();
  output.age_ns = in.getAgeNs();
  output.latency_p50_ns = in.getLatencyP50Ns();
  output.latency_p99_ns = in.getLatencyP99Ns();
  output.latency_max_ns = in.getLatencyMaxNs();
}

// The schema's colour enums are ours, after "unstated".
template <typename Wire, typename Enum>
Wire stated(std::optional<Enum> value) {
  return static_cast<Wire>(value ? static_cast<int>(*value) + 1 : 0);
}

template <typename Wire, typename Enum>
std::optional<Enum> if_stated(Wire in, Enum last, std::string_view what) {
  const auto number = static_cast<int>(in);
  if (number - 1 > static_cast<int>(last)) refuse("{} {} is unknown to this version", what, number);
  return number == 0 ? std::nullopt : std::optional(static_cast<Enum>(number - 1));
}

void check_finite(const Calibration& calibration) {
  const auto finite = [](const std::array<double, 3>& vector) {
    return std::ranges::all_of(vector, [](double value) { return std::isfinite(value); });
  };
  if (!finite(calibration.rpy_rad) || (calibration.position_m && !finite(*calibration.position_m))) {
    refuse("the pose for camera \"{:.80}\" has a value that is not a finite number", calibration.camera);
  }
}

void decode_shape(capnp::List<int64_t>::Reader in, TensorInfo& info) {
  if (in.size() < 1 || in.size() > kMaxAxes) refuse("a tensor has {} axes; it must have 1 to {}", in.size(), kMaxAxes);
  info.shape.clear();
  uint64_t bytes = element_bytes(info.dtype);
  for (const int64_t extent : in) {
    if (extent < 1 || static_cast<uint64_t>(extent) > kMaxTensorBytes / bytes) {
      refuse("a tensor cannot have an axis of length {}", extent);
    }
    bytes *= static_cast<uint64_t>(extent);
    info.shape.push_back(extent);
  }
}

}  // namespace

void check(const Calibration& calibration) {
  check_name("camera", calibration.camera);
  check_finite(calibration);
}

void encode(const FrameInfo& info, wire::Frame::Builder out) {
  out.setFrameId(info.frame_id);
  out.setCaptureNs(info.capture_ns);
  out.setEndNs(info.end_ns);
  out.setIncomplete(info.incomplete);
  out.setReplayed(info.replayed);
}

void decode(wire::Frame::Reader in, FrameInfo& info) {
  info.frame_id = in.getFrameId();
  info.capture_ns = in.getCaptureNs();
  info.end_ns = in.getEndNs();
  info.incomplete = in.getIncomplete();
  info.replayed = in.getReplayed();
}

void encode(const FrameLayout& layout, wire::FrameLayout::Builder out) {
  out.setWidth(layout.size.width);
  out.setHeight(layout.size.height);
  out.setFormat(static_cast<wire::PixelFormat>(layout.format));
  out.setColorMatrix(stated<wire::ColorMatrix>(layout.color_matrix));
  out.setColorRange(stated<wire::ColorRange>(layout.color_range));
  auto planes = out.initPlanes(layout.plane_count());
  for (unsigned i = 0; i < planes.size(); ++i) {
    planes[i].setOffset(layout.planes[i].offset);
    planes[i].setStride(layout.planes[i].stride);
  }
}

void decode(wire::FrameLayout::Reader in, FrameLayout& layout) {
  const auto format = static_cast<size_t>(in.getFormat());
  if (format >= kPixelFormatNames.size()) refuse("pixel format {} is unknown to this version", format);
  if (std::max(in.getWidth(), in.getHeight()) > kMaxSidePx) {
    refuse("a frame of {}x{} is past the limit of {} pixels a side", in.getWidth(), in.getHeight(), kMaxSidePx);
  }
  layout = FrameLayout::packed({static_cast<int>(in.getWidth()), static_cast<int>(in.getHeight())},
                               static_cast<PixelFormat>(format));
  const auto planes = in.getPlanes();
  if (planes.size() != 0 && planes.size() != static_cast<unsigned>(layout.plane_count())) {
    refuse("an {} frame has {} planes, not {}", kPixelFormatNames[format], layout.plane_count(), planes.size());
  }
  for (unsigned i = 0; i < planes.size(); ++i) layout.planes[i] = {planes[i].getOffset(), planes[i].getStride()};
  layout.color_matrix = if_stated(in.getColorMatrix(), ColorMatrix::kBt709, "colour matrix");
  layout.color_range = if_stated(in.getColorRange(), ColorRange::kFull, "colour range");
  layout.check(kMaxFrameBytes);
}

void encode(const Calibration& calibration, wire::Calibration::Builder out) {
  out.setCamera(text(calibration.camera));
  out.setId(calibration.id);
  encode(calibration.rpy_rad, out.initRpyRad());
  if (calibration.position_m) encode(*calibration.position_m, out.initPositionM());
  out.setFromCaptureNs(calibration.from_capture_ns);
  out.setPublishNs(calibration.publish_ns);
  out.setFingerprint(calibration.fingerprint);
  out.setReset(calibration.id == 0);
}

void decode(wire::Calibration::Reader in, Calibration& calibration) {
  assign(calibration.camera, in.getCamera());
  calibration.id = in.getId();
  calibration.rpy_rad = vector_from(in.getRpyRad());
  calibration.position_m = in.hasPositionM() ? std::optional(vector_from(in.getPositionM())) : std::nullopt;
  calibration.from_capture_ns = in.getFromCaptureNs();
  calibration.publish_ns = in.getPublishNs();
  calibration.fingerprint = in.getFingerprint();
  check_finite(calibration);
}

void encode(const TensorInfo& info, wire::Tensor::Builder out) {
  out.setOutput(text(info.output));
  out.setShape(kj::arrayPtr(info.shape.data(), info.shape.size()));
  out.setDtype(static_cast<wire::DType>(info.dtype));
  out.setLayout(text(info.layout));
  out.setRunId(info.run_id);
  out.setSet(text(info.set));
  out.setSetNumber(info.set_number);
  out.setSkewNs(info.skew_ns);
  encode_list(info.sources, out.initSources(info.sources.size()));
  encode_list(info.missing_cameras, out.initMissingCameras(info.missing_cameras.size()));
  encode_list(info.missing_sources, out.initMissingSources(info.missing_sources.size()));
  encode_list(info.calibrations, out.initCalibrations(info.calibrations.size()));
}

void decode(wire::Tensor::Reader in, TensorInfo& info) {
  assign(info.output, in.getOutput());
  const auto dtype = static_cast<size_t>(in.getDtype());
  if (dtype >= kDTypeNames.size()) refuse("element type {} is unknown to this version", dtype);
  info.dtype = static_cast<DType>(dtype);
  decode_shape(in.getShape(), info);
  assign(info.layout, in.getLayout());
  info.run_id = in.getRunId();
  assign(info.set, in.getSet());
  info.set_number = in.getSetNumber();
  info.skew_ns = in.getSkewNs();
  decode_list(in.getSources(), info.sources);
  decode_list(in.getMissingCameras(), info.missing_cameras);
  decode_list(in.getMissingSources(), info.missing_sources);
  decode_list(in.getCalibrations(), info.calibrations);
}

void encode(const Status& status, wire::Status::Builder out) {
  out.setRunId(status.run_id);
  out.setPid(status.pid);
  out.setVersion(text(status.version));
  out.setPublishNs(status.publish_ns);
  out.setUptimeNs(status.uptime_ns);
  out.setBackend(text(status.backend));
  out.setBackendNote(text(status.backend_note));
  encode_list(status.problems, out.initProblems(status.problems.size()));
  encode_list(status.warnings, out.initWarnings(status.warnings.size()));
  encode_list(status.rejected, out.initRejected(status.rejected.size()));
  encode_list(status.cameras, out.initCameras(status.cameras.size()));
  encode_list(status.outputs, out.initOutputs(status.outputs.size()));
}

void decode(wire::Status::Reader in, Status& status) {
  status.run_id = in.getRunId();
  status.pid = in.getPid();
  assign(status.version, in.getVersion());
  status.publish_ns = in.getPublishNs();
  status.uptime_ns = in.getUptimeNs();
  assign(status.backend, in.getBackend());
  assign(status.backend_note, in.getBackendNote());
  decode_list(in.getProblems(), status.problems);
  decode_list(in.getWarnings(), status.warnings);
  decode_list(in.getRejected(), status.rejected);
  decode_list(in.getCameras(), status.cameras);
  decode_list(in.getOutputs(), status.outputs);
}

void encode(const RunningRig& rig, wire::Rig::Builder out) {
  out.setRunId(rig.run_id);
  encode(rig.file, out.initFile());
  encode_list(rig.calibration_files, out.initCalibrationFiles(rig.calibration_files.size()));
  encode_list(rig.frame_streams, out.initFrameStreams(rig.frame_streams.size()));
  encode_list(rig.tensor_streams, out.initTensorStreams(rig.tensor_streams.size()));
  out.setDefaults(rig.defaults);
}

void decode(wire::Rig::Reader in, RunningRig& rig) {
  rig.run_id = in.getRunId();
  decode(in.getFile(), rig.file);
  decode_list(in.getCalibrationFiles(), rig.calibration_files);
  decode_list(in.getFrameStreams(), rig.frame_streams);
  decode_list(in.getTensorStreams(), rig.tensor_streams);
  rig.defaults = in.getDefaults();
}

}  // namespace camwarp
