#include "selfdrive/recordings/save_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "common/error.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"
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

// Holds a set's tensors back until all have come, so that row N of each of its files is of the same frames. A log lacks
// some where its recorder began, ended or fell behind, and stores the others a little out of step.
class SetRows {
 public:
  explicit SetRows(size_t members) : members_(members) {}

  int64_t left_out() const {
    int64_t count = left_out_;
    for (const auto& [number, row] : waiting_) count += std::ssize(row);
    return count;
  }

  template <typename Write>
  void take(const Tensor& tensor, Write write) {
    const auto row = waiting_.try_emplace(tensor.info.set_number).first;
    if (row->second.size() + 1 < members_) {
      row->second.push_back(tensor);
      if (waiting_.size() > kMostWaiting) give_up_before(std::next(waiting_.begin()));
      return;
    }
    for (const Tensor& partner : row->second) write(partner);
    write(tensor);
    give_up_before(waiting_.erase(row));
  }

 private:
  using Rows = std::map<uint64_t, std::vector<Tensor>>;  // By set number.
  static constexpr size_t kMostWaiting = kMaxSlots;      // No reader gets further behind than a ring is long.

  void give_up_before(Rows::iterator end) {
    while (waiting_.begin() != end) left_out_ += std::ssize(waiting_.extract(waiting_.begin()).mapped());
  }

  size_t members_;
  Rows waiting_;
  int64_t left_out_ = 0;
};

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
    if (reader.rig().text != rig_text_) note(reader.rig());
    // A log's tensor names a file only if its rig, which has been checked, has that name too.
    if (!known_.contains(name) || !is_wanted(name)) return;
    if (files_.empty()) {
      // Now as well as at the end, so that a long run is not wasted. A later rig may bring any output.
      check_folder([&](const FoundFile& file) {
        const bool may_come = reader.rig_may_change() && file.origin == FoundFile::Origin::kWarp;
        return is_wanted(file.output) && (known_.contains(file.output) || may_come);
      });
    }
    const auto write = [&](const Tensor& row) {
      files_.try_emplace(row.info.output, folder_, row.info.output, recording_, closed_to_others_)
          .first->second.append(row.info, row.bytes);
    };
    const size_t members = members_.count(tensor.info.set);
    if (members < 2) return write(tensor);
    sets_.try_emplace({tensor.info.run_id, tensor.info.set}, members).first->second.take(tensor, write);
  }

  std::vector<SavedFile> commit() {
    check_names();
    int64_t left_out = 0;
    for (const auto& [key, rows] : sets_) left_out += rows.left_out();
    if (left_out > 0) {
      log_info("left out {} whose set is not whole, to keep the files' rows in step; one --output alone has them all",
               counted(left_out, "tensor"));
    }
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
    rig_text_ = rig.text;
    members_.clear();
    std::erase_if(sets_, [](const auto& entry) { return entry.second.left_out() == 0; });
    for (const TensorInfo& tensor : describe_tensors(rig)) {
      known_.insert(tensor.output);
      if (!tensor.set.empty() && is_wanted(tensor.output)) members_.insert(tensor.set);
    }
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
  RigText rig_text_;
  std::multiset<std::string> members_;  // A set's name, once for each of its wanted tensors in that rig.
  std::map<std::pair<uint64_t, std::string>, SetRows> sets_;  // By run and set.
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
