#include "selfdrive/recordings/save_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "common/error.h"
#include "common/hash.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

// Tells recordings apart by samples of their bytes, so that a copy is the same one. Empty for a pipe or a stream.
std::string fingerprint(const std::vector<fs::path>& files, const RecordingOptions& input) {
  constexpr uint64_t kSamples = 16, kSampleBytes = 1024;
  if (files.empty()) return "";
  std::string digest = fmt::format("{} {} {}", input.segment.value_or(-1), input.start.frame, input.start.time_ns);
  for (const Input& one : input.inputs) digest += one.track ? fmt::format(" {}", *one.track) : "";
  for (const fs::path& file : files) {
    std::error_code error;
    const uint64_t size = fs::file_size(file, error);
    if (error) return "";
    std::string samples = fmt::format("{} {}", digest, size), sample(std::min(size, kSampleBytes), '\0');
    std::ifstream stream(file, std::ios::binary);
    for (uint64_t i = 0; i < kSamples; ++i) {
      stream.seekg(static_cast<std::streamoff>((size - sample.size()) * i / (kSamples - 1)));
      stream.read(sample.data(), std::ssize(sample));
      samples += sample;
    }
    digest = fmt::format("{:016x}", hash_bytes({reinterpret_cast<const uint8_t*>(samples.data()), samples.size()}));
  }
  return digest;
}

bool is_closed_to_others(const fs::path& file) {
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  return is_regular_file(status) && (status.permissions() & fs::perms::others_read) == fs::perms::none;
}

class Saver {
 public:
  Saver(const TensorReader& tensors, const RecordingOptions& input, const fs::path& folder)
      : wanted_(input.outputs), folder_(folder), inputs_(tensors.files()), recording_(fingerprint(inputs_, input)) {
    // Tensors show what their frames do.
    closed_to_others_ = std::ranges::any_of(inputs_, is_closed_to_others);
    for (const fs::path& file : rig_files(input.config, tensors.rig())) inputs_.push_back(file);
    note(tensors.rig());
    if (!tensors.rig_may_change()) check_names();
  }

  void save(const Tensor& tensor, const TensorReader& reader) {
    const std::string& name = tensor.info.output;
    if (!known_.contains(name)) note(reader.rig());
    // A log's tensor names a file only if its rig, which has been checked, has that name too.
    if (!known_.contains(name) || !is_wanted(name)) return;
    if (files_.empty()) {
      // Now as well as at the end, so that a long run is not wasted. A later rig may bring any output.
      check_folder([&](const FoundFile& file) {
        const bool may_come = reader.rig_may_change() && file.origin == FoundFile::Origin::kWarp;
        return is_wanted(file.output) && (known_.contains(file.output) || may_come);
      });
    }
    files_.try_emplace(name, folder_, name, recording_, closed_to_others_)
        .first->second.append(tensor.info, tensor.bytes);
  }

  std::vector<SavedFile> commit() {
    check_names();
    std::vector<FoundFile> older;
    if (!files_.empty()) older = check_folder([&](const FoundFile& file) { return files_.contains(file.output); });
    std::vector<SavedFile> saved;
    for (const std::string& name : known_) {
      if (const auto files = files_.find(name); files != files_.end()) {
        files->second.commit();
        for (const SavedFile& file : files->second.saved()) saved.push_back(file);
      } else if (is_wanted(name)) {
        saved.push_back({name, folder_ / (name + ".npy")});
      }
    }
    // An earlier run may have had more parts.
    for (FoundFile file : older) {
      if (std::ranges::count(saved, file.npy, &SavedFile::npy) > 0) continue;
      fs::remove(file.npy);
      fs::remove(file.npy.replace_extension(".jsonl"));
    }
    return saved;
  }

 private:
  bool is_wanted(const std::string& name) const { return wanted_.empty() || std::ranges::count(wanted_, name) > 0; }

  void note(const Rig& rig) {
    for (const TensorInfo& tensor : describe_tensors(rig)) known_.insert(tensor.output);
  }

  void check_names() const {
    for (const std::string& name : wanted_) {
      if (!known_.contains(name)) refuse("the rig has no output \"{}\"; it has {}", name, fmt::join(known_, ", "));
    }
  }

  // Returns the earlier files that are to be replaced.
  template <typename IsWritten>
  std::vector<FoundFile> check_folder(IsWritten is_written) const {
    std::vector<FoundFile> replaced;
    for (const FoundFile& file : find_tensor_files(folder_)) {
      const std::string path = file.npy.string();
      if (file.origin == FoundFile::Origin::kCapture) {
        refuse("{} is a capture, which cannot be made again. Give --out another folder.", path);
      }
      if (is_written(file)) {
        refuse_to_replace(file.npy, inputs_);
        refuse_to_replace(fs::path(file.npy).replace_extension(".jsonl"), inputs_);
        if (file.origin == FoundFile::Origin::kUnknown) {
          refuse(
              "{} or its .jsonl is in the way, and is not of an earlier warp. Move it, or give --out another folder.",
              path);
        }
        replaced.push_back(file);
      } else if (file.origin == FoundFile::Origin::kWarp && (recording_.empty() || file.recording != recording_)) {
        refuse(
            "{} is of another recording, and would be left beside this one's tensors. Delete it, or give --out "
            "another folder.",
            path);
      }
    }
    return replaced;
  }

  const std::vector<std::string>& wanted_;
  fs::path folder_;
  std::vector<fs::path> inputs_;
  std::string recording_;
  bool closed_to_others_ = false;
  std::set<std::string> known_;  // The tensors of every rig so far.
  std::map<std::string, TensorFiles> files_;
};

}  // namespace

std::vector<SavedFile> save_tensors(TensorReader& tensors, const RecordingOptions& input, const fs::path& folder,
                                    const OnHeadway& on_headway) {
  Saver saver(tensors, input, folder);
  for (Tensor tensor; tensors.next(tensor);) {
    saver.save(tensor, tensors);
    if (on_headway) on_headway(tensors.headway());
  }
  // The caller may know of a stop that the token does not show yet.
  if (on_headway) on_headway(tensors.headway());
  if (input.stop.stop_requested()) throw std::runtime_error("interrupted; nothing was written");
  return saver.commit();
}

}  // namespace camwarp
