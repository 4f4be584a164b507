#include "selfdrive/recordings/tensor_files.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "common/error.h"
#include "common/hash.h"
#include "common/json.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

Json tensor_json(const TensorInfo& info, std::span<const uint8_t> bytes) {
  Json sources = Json::array(), missing_sources = Json::array(), calibrations = Json::array();
  for (const TensorSource& source : info.sources) {
    sources.push_back({{"camera", source.camera},
                       {"history", source.history},
                       {"frame_id", source.frame_id},
                       {"capture_ns", source.capture_ns},
                       {"end_ns", source.end_ns},
                       {"publish_ns", source.publish_ns},
                       {"calibration_id", source.calibration_id},
                       {"frozen", source.frozen}});
  }
  for (const TensorSource& source : info.missing_sources) {
    missing_sources.push_back(
        {{"camera", source.camera}, {"history", source.history}, {"calibration_id", source.calibration_id}});
  }
  for (const Calibration& calibration : info.calibrations) {
    calibrations.push_back({{"camera", calibration.camera},
                            {"id", calibration.id},
                            {"rpy_rad", calibration.rpy_rad},
                            {"position_m", calibration.position_m ? Json(*calibration.position_m) : Json()}});
  }
  return {{"output", info.output},
          {"shape", info.shape},
          {"dtype", name_of(info.dtype)},
          {"layout", info.layout},
          {"hash", fmt::format("{:016x}", hash_bytes(bytes))},
          {"set", info.set},
          {"set_number", info.set_number},
          {"skew_ns", info.skew_ns},
          {"sequence", info.sequence},
          {"publish_ns", info.publish_ns},
          {"sources", std::move(sources)},
          {"missing_cameras", info.missing_cameras},
          {"missing_sources", std::move(missing_sources)},
          {"calibrations", std::move(calibrations)}};
}

fs::path jsonl_of(fs::path npy) { return npy.replace_extension(".jsonl"); }

// The first line of its metadata tells who wrote it.
FoundFile examine(const fs::path& npy) {
  constexpr std::streamsize kLongestLine = 4 << 20;
  // An output's name has no dot, so one can only come before a part's number.
  const std::string stem = npy.stem();
  const size_t dot = stem.find('.');
  const bool is_part = dot != stem.npos && stem.find_first_not_of("0123456789", dot + 1) == stem.npos;
  FoundFile found{npy, is_part ? stem.substr(0, dot) : stem};

  std::error_code error;
  if (!fs::is_regular_file(jsonl_of(npy), error)) return found;
  std::string line(std::min<uintmax_t>(fs::file_size(jsonl_of(npy), error), kLongestLine), '\0');
  std::ifstream(jsonl_of(npy), std::ios::binary).read(line.data(), std::ssize(line));
  Json first = Json::parse(line.substr(0, line.find('\n')), nullptr, false);
  if (!first.is_object() || !first.contains("hash") || !first.contains("sources")) return found;
  // Only tensors from a bus have been published, and of those, a log's name their recording.
  const bool can_be_made_again = first["recording"].is_string() || first["publish_ns"] == 0;
  found.origin = can_be_made_again ? FoundFile::Origin::kWarp : FoundFile::Origin::kCapture;
  if (first["recording"].is_string()) found.recording = first["recording"].get<std::string>();
  return found;
}

}  // namespace

TensorFiles::TensorFiles(fs::path folder, std::string name, std::string recording, bool closed_to_others)
    : folder_(std::move(folder)),
      name_(std::move(name)),
      recording_(std::move(recording)),
      options_{.closed_to_others = closed_to_others} {}

TensorFiles TensorFiles::capture(const fs::path& folder, const std::string& name) {
  make_folder(folder);
  if (::access(folder.c_str(), W_OK) != 0) refuse("cannot write in {}: {}", folder.string(), std::strerror(errno));
  for (const FoundFile& found : find_tensor_files(folder)) {
    if (found.output != name) continue;
    refuse("{} is there already, and a capture replaces nothing. Give --out another folder.", found.npy.string());
  }
  TensorFiles files(folder, name, "", true);
  files.options_.in_place = true;
  return files;
}

void TensorFiles::append(const TensorInfo& info, std::span<const uint8_t> bytes) {
  const TensorInfo* before = parts_.empty() ? nullptr : &parts_.back().first;
  if (!before || info.shape != before->shape || info.dtype != before->dtype || info.layout != before->layout) {
    const fs::path npy = folder_ / (before ? fmt::format("{}.{}.npy", name_, parts_.size()) : name_ + ".npy");
    parts_.push_back(
        {info, npy, NpyWriter(npy, name_of(info.dtype), info.shape, options_), AtomicFile(jsonl_of(npy), options_)});
  }
  Part& part = parts_.back();
  Json json = tensor_json(info, bytes);
  if (!options_.in_place) json["recording"] = recording_;
  const std::string line = json_text(json) + '\n';
  part.tensors.append(bytes);
  try {
    part.metadata.append(line);
  } catch (...) {
    part.tensors.drop_last();
    throw;
  }
  if (options_.in_place) part.tensors.update_header();
}

void TensorFiles::commit() {
  for (Part& part : parts_) {
    part.tensors.commit();
    part.metadata.commit();
  }
}

std::vector<SavedFile> TensorFiles::saved() const {
  std::vector<SavedFile> files;
  for (const Part& part : parts_) files.push_back({name_, part.npy, part.tensors.frames()});
  return files;
}

std::vector<FoundFile> find_tensor_files(const fs::path& folder) {
  std::set<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    fs::path file = entry->path();
    if (file.extension() == ".npy" || file.extension() == ".jsonl") names.insert(file.replace_extension(".npy"));
  }
  std::vector<FoundFile> found;
  for (const fs::path& npy : names) {
    FoundFile file = examine(npy);
    // Metadata of ours whose tensors have been deleted is in nobody's way.
    if (file.origin == FoundFile::Origin::kUnknown || fs::exists(npy, error)) found.push_back(std::move(file));
  }
  return found;
}

}  // namespace camwarp
