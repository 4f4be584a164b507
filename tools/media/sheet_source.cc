#include "tools/media/sheet_source.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "selfdrive/pipeline/recolor.h"
#include "selfdrive/recordings/play/open.h"
#include "selfdrive/recordings/play/warped_tensors.h"
#include "selfdrive/rig/running_rig.h"
#include "tools/media/sheet.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

Frame stamped(Frame sheet, const TensorInfo& info) {
  const auto newest = std::ranges::max_element(info.sources, {}, &TensorSource::history);
  if (newest != info.sources.end()) sheet.info.capture_ns = newest->capture_ns;
  return sheet;
}

// The same cameras, with only this output or stack, without history, and not waiting for cameras that have no input.
Rig showing_only(const Rig& whole, const std::string& name) {
  Rig rig = whole;
  rig.outputs.clear();
  rig.sets.clear();
  const bool is_stack = whole.find_output(name) < 0;
  for (const int index : whole.output_indices(name)) {
    RigOutput& output = rig.outputs.emplace_back(whole.outputs[index]);
    if (output.set >= 0) output.tolerance_ms = whole.sets[output.set].tolerance_ms;
    if (is_stack) {
      if (rig.sets.empty()) rig.sets.push_back({whole.sets[output.set].name, {}, output.tolerance_ms, name});
      rig.sets[0].outputs.push_back(static_cast<int>(rig.outputs.size()) - 1);
      rig.sets[0].on_missing = OnMissing::kBlank;
    }
    output.set = is_stack ? 0 : -1;
    output.history.clear();
    output.side.clear();
  }
  return rig;
}

// A recording whose every rig is cut down by showing_only(). It ends at one that lacks the name.
class ShownRecording final : public Recording {
 public:
  ShownRecording(std::unique_ptr<Recording> whole, std::string name)
      : whole_(std::move(whole)), name_(std::move(name)), rig_(showing_only(whole_->rig(), name_)) {}

  const Rig& rig() const override { return rig_; }
  std::vector<int> sources() const override { return whole_->sources(); }
  std::vector<fs::path> files() const override { return whole_->files(); }
  int64_t period_ns() const override { return whole_->period_ns(); }
  bool is_live() const override { return whole_->is_live(); }
  bool may_read_ahead() const override { return whole_->may_read_ahead(); }
  const Problems& problems() const override { return whole_->problems(); }
  void cancel() override { whole_->cancel(); }

  std::optional<RecordedItem> next() override {
    std::optional<RecordedItem> item = whole_->next();
    if (auto* change = item ? std::get_if<RigChange>(&*item) : nullptr) {
      if (change->rig->find_output(name_) < 0 && std::ranges::count(change->rig->sets, name_, &RigSet::stack) == 0) {
        log_warning("the video ends where the log's rig was changed to one without \"{}\"", name_);
        return std::nullopt;
      }
      change->rig = std::make_shared<const Rig>(showing_only(*change->rig, name_));
    }
    return item;
  }

 private:
  std::unique_ptr<Recording> whole_;
  std::string name_;
  Rig rig_;
};

std::string first_fed_output(const Recording& recording) {
  const Rig& rig = recording.rig();
  const auto fed = std::ranges::find_if(rig.outputs, [&](const RigOutput& output) {
    return std::ranges::count(recording.sources(), rig.cameras[output.cameras[0]].source) > 0;
  });
  return (fed == rig.outputs.end() ? rig.outputs.front() : *fed).name;
}

class RecordedSheets final : public SheetSource {
 public:
  RecordedSheets(std::unique_ptr<Recording> recording, const RecordingOptions& options, const std::string& name)
      : name_(name.empty() ? first_fed_output(*recording) : name),
        stop_(options.stop),
        run_(std::make_unique<ShownRecording>(std::move(recording), name_)),
        files_(rig_files(options.config, run_.rig())) {
    for (const std::string& warning : run_.rig().warnings) log_warning("{}", warning);
    for (fs::path& file : run_.files()) files_.push_back(std::move(file));
  }

  std::optional<Frame> next() override {
    while (run_.next(tensor_)) {
      if (tensor_.info.output != name_) continue;
      if (!sheet_ || run_.rig().text != drawn_rig_) sheet_.emplace(run_.rig(), name_);
      drawn_rig_ = run_.rig().text;
      return stamped(sheet_->draw(tensor_, [&](const TensorSource& source) { return run_.frame_of(source); }),
                     tensor_.info);
    }
    if (sheet_ || stop_.stop_requested()) return std::nullopt;
    const Rig& rig = run_.rig();
    refuse("there is no frame here for the output \"{}\"; check --start, or give one with --input {}=FILE", name_,
           rig.sources[rig.cameras[rig.outputs[0].cameras[0]].source].name);
  }

  int64_t period_ns() const override { return run_.recording().period_ns(); }
  std::vector<fs::path> files() const override { return files_; }
  bool is_closed_to_others() const override {
    return std::ranges::any_of(run_.files(), [](const fs::path& file) {
      std::error_code error;
      const fs::file_status status = fs::status(file, error);
      return is_regular_file(status) && (status.permissions() & fs::perms::others_read) == fs::perms::none;
    });
  }
  bool is_live() const override { return run_.recording().is_live(); }

 private:
  std::string name_;
  std::stop_token stop_;
  WarpedTensors run_;
  std::vector<fs::path> files_;
  Tensor tensor_;
  std::optional<Sheet> sheet_;
  RigText drawn_rig_;
};

// Copies of one source's latest frames, kept until their tensors come. It never holds up the publisher.
struct RecentFrames {
  FrameSubscriber subscriber;
  std::deque<Frame> frames;

  void take_newest(const Rig& rig, int source) {
    constexpr size_t kMostKept = 10;  // A lossless replay runs a ring ahead of the daemon.
    const std::optional<Frame> frame = subscriber.next();
    if (!frame) return;
    const DmaBufRead reading(frame->buffer.dma_buf_fd);
    Frame copy = Frame::owning({frame->buffer.bytes.begin(), frame->buffer.bytes.end()}, frame->layout, frame->info);
    if (frame->intact()) frames.push_back(in_rig_colors(std::move(copy), rig, source));
    if (frames.size() > kMostKept) frames.pop_front();
  }

  const Frame* find(const TensorSource& source) const {
    const auto found = std::ranges::find_if(frames, [&](const Frame& frame) {
      return frame.info.stream_id == source.stream_id && frame.info.sequence == source.sequence;
    });
    return found == frames.end() ? nullptr : &*found;
  }
};

class LiveSheets final : public SheetSource {
 public:
  LiveSheets(const Bus& bus, std::string name, double timeout_s, std::stop_token stop)
      : bus_(bus), name_(std::move(name)), timeout_s_(timeout_s), stop_(std::move(stop)), status_(bus) {
    if (!bus.has_daemon()) log_info("waiting for a daemon on {}", bus.directory().string());
  }

  std::optional<Frame> next() override {
    const int64_t deadline_ns = boottime_ns() + static_cast<int64_t>(timeout_s_ * kNsPerSecond);
    while (!stop_.stop_requested()) {
      const RunningRig* running = status_.wait_for_rig(tensors_ ? Timeout(0) : kSlice);
      if (running != nullptr && (!tensors_ || running->run_id != run_id_)) follow(*running);
      const bool has_tensor = tensors_ && tensors_->receive(tensor_, kSlice) && tensor_.info.run_id == run_id_;
      for (auto& [source, recent] : cameras_) recent.take_newest(rig_, source);
      if (has_tensor) {
        if (std::optional<Frame> sheet = draw()) return sheet;
      } else if (has_drawn_ && tensors_->ended()) {
        break;
      }
      if (boottime_ns() < deadline_ns) continue;
      throw std::runtime_error(
          tensors_ ? fmt::format("no tensor \"{}\" with its frames within {:g} s; `camwarp status` says why", name_,
                                 timeout_s_)
                   : fmt::format("no daemon on {}; start camwarpd, or view files with --config and --input",
                                 bus_.directory().string()));
    }
    return std::nullopt;
  }

  int64_t period_ns() const override { return 50 * kNsPerMs; }  // Only a hint, since each picture has its time.
  std::vector<fs::path> files() const override { return {}; }
  bool is_closed_to_others() const override { return true; }
  bool is_live() const override { return true; }

 private:
  static constexpr Timeout kSlice{5};

  void follow(const RunningRig& running) {
    rig_ = rig_of(running);
    run_id_ = running.run_id;
    if (name_.empty()) name_ = rig_.outputs.front().name;
    sheet_.emplace(rig_, name_);
    cameras_.clear();
    for (const int output : rig_.output_indices(name_)) {
      for (const int camera : rig_.outputs[output].cameras) {
        const RigSource& source = rig_.sources[rig_.cameras[camera].source];
        if (!source.is_on_bus() || cameras_.contains(rig_.cameras[camera].source)) continue;
        cameras_.emplace(rig_.cameras[camera].source, RecentFrames{FrameSubscriber(bus_, source.name)});
      }
    }
    if (cameras_.empty()) log_info("VisionIPC frames are not on the bus, so the footprint is drawn on black");
    if (!tensors_) tensors_.emplace(bus_, name_);
  }

  // Nothing if one of the tensor's frames is gone.
  std::optional<Frame> draw() {
    bool has_all = true;
    const auto frame_of = [&](const TensorSource& source) -> const Frame* {
      const int index = rig_.cameras[rig_.camera_index(source.camera)].source;
      if (source.history != 0 || !cameras_.contains(index)) return nullptr;
      const Frame* frame = cameras_.at(index).find(source);
      has_all = has_all && frame != nullptr && frame->layout.size == rig_.sources[index].size;
      return frame;
    };
    std::ranges::for_each(tensor_.info.sources, frame_of);
    if (!has_all) return std::nullopt;
    has_drawn_ = true;
    return stamped(sheet_->draw(tensor_, frame_of), tensor_.info);
  }

  Bus bus_;
  std::string name_;
  double timeout_s_;
  std::stop_token stop_;
  StatusSubscriber status_;
  Rig rig_;
  uint64_t run_id_ = 0;
  std::optional<Sheet> sheet_;
  std::map<int, RecentFrames> cameras_;  // By source.
  std::optional<TensorSubscriber> tensors_;
  Tensor tensor_;
  bool has_drawn_ = false;
};

}  // namespace

std::unique_ptr<SheetSource> sheets_of_recording(const RecordingOptions& options, const std::string& name) {
  return std::make_unique<RecordedSheets>(open_recording(options), options, name);
}

std::unique_ptr<SheetSource> sheets_of_bus(const Bus& bus, const std::string& name, double timeout_s,
                                           std::stop_token stop) {
  return std::make_unique<LiveSheets>(bus, name, timeout_s, std::move(stop));
}

}  // namespace camwarp
