#include "selfdrive/recordings/tensor_files.h"

#include "common/error.h"
#include "common/hash.h"
#include "common/json.h"

namespace camwarp {
namespace {

std::string source_json(const TensorSource& source) {
  return fmt::format(
      R"({{"camera":{},"history":{},"frame_id":{},"capture_ns":{},"publish_ns":{},"calibration_id":{}}})",
      json_string(source.camera), source.history, source.frame_id, source.capture_ns, source.publish_ns,
      source.calibration_id);
}

std::string calibration_json(const Calibration& calibration) {
  return fmt::format(R"({{"camera":{},"id":{},"rpy_rad":{},"position_m":{}}})", json_string(calibration.camera),
                     calibration.id, json_array(calibration.rpy_rad, json_number),
                     calibration.position_m ? json_array(*calibration.position_m, json_number) : "null");
}

std::string shape_json(std::span<const int64_t> shape) {
  return json_array(shape, [](int64_t extent) { return std::to_string(extent); });
}

}  // namespace

std::string tensor_json(const TensorInfo& info, std::span<const uint8_t> bytes) {
  return fmt::format(R"({{"output":{},"shape":{},"dtype":"{}","layout":{},"hash":"{:016x}","set":{},"set_number":{},)"
                     R"("skew_ns":{},"sequence":{},"publish_ns":{},"sources":{},"missing_cameras":{},)"
                     R"("calibrations":{}}})",
                     json_string(info.output), shape_json(info.shape), name_of(info.dtype), json_string(info.layout),
                     hash_bytes(bytes), json_string(info.set), info.set_number, info.skew_ns, info.sequence,
                     info.publish_ns, json_array(info.sources, source_json),
                     json_array(info.missing_cameras, json_string), json_array(info.calibrations, calibration_json));
}

TensorFiles::TensorFiles(const std::filesystem::path& folder, const std::string& name)
    : npy_path_(folder / (name + ".npy")), metadata_(folder / (name + ".jsonl")) {}

bool TensorFiles::accepts(const TensorInfo& info) const {
  return !tensors_ || (info.shape == shape_ && info.dtype == dtype_);
}

void TensorFiles::append(const TensorInfo& info, std::span<const uint8_t> bytes) {
  if (!accepts(info)) {
    refuse("output \"{}\" changed from {} {} to {} {} after {} tensors, and one .npy file cannot hold both",
           info.output, name_of(dtype_), shape_json(shape_), name_of(info.dtype), shape_json(info.shape), count());
  }
  if (!tensors_) {
    tensors_.emplace(npy_path_, name_of(info.dtype), info.shape);
    shape_ = info.shape;
    dtype_ = info.dtype;
  }
  const size_t whole_lines = metadata_.size();
  metadata_.append(tensor_json(info, bytes) + '\n');
  try {
    tensors_->append(bytes);
  } catch (...) {
    metadata_.cut_to(whole_lines);
    throw;
  }
}

void TensorFiles::commit() {
  if (count() == 0) return;
  tensors_->commit();
  metadata_.commit();
}

}  // namespace camwarp
