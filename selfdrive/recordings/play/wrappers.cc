#include "selfdrive/recordings/play/wrappers.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "common/error.h"
#include "common/text.h"

namespace camwarp {
namespace {

// Passes everything on to another recording.
class RecordingWrapper : public Recording {
 public:
  explicit RecordingWrapper(std::unique_ptr<Recording> inner) : inner_(std::move(inner)) {}

  const Rig& rig() const override { return inner_->rig(); }
  std::vector<int> sources() const override { return inner_->sources(); }
  std::optional<int64_t> expected_frames() const override { return inner_->expected_frames(); }
  int64_t period_ns() const override { return inner_->period_ns(); }
  bool is_live() const override { return inner_->is_live(); }
  std::vector<std::filesystem::path> files() const override { return inner_->files(); }
  bool rig_may_change() const override { return inner_->rig_may_change(); }
  bool may_read_ahead() const override { return inner_->may_read_ahead(); }
  const Problems& problems() const override { return inner_->problems(); }
  void cancel() override { inner_->cancel(); }

 protected:
  Recording& inner() { return *inner_; }

 private:
  std::unique_ptr<Recording> inner_;
};

class UntilStop final : public RecordingWrapper {
 public:
  UntilStop(std::unique_ptr<Recording> recording, std::stop_token stop)
      : RecordingWrapper(std::move(recording)), stop_(std::move(stop)) {}

  std::optional<RecordedItem> next() override { return stop_.stop_requested() ? std::nullopt : inner().next(); }

 private:
  std::stop_token stop_;
};

RecordedFrame* frame_of(std::optional<RecordedItem>& item) {
  return item ? std::get_if<RecordedFrame>(&*item) : nullptr;
}

class FromStart final : public RecordingWrapper {
 public:
  FromStart(std::unique_ptr<Recording> recording, const RecordingOptions& options)
      : RecordingWrapper(std::move(recording)), finder_(options.start), stop_(options.stop) {}

  std::optional<int64_t> expected_frames() const override { return std::nullopt; }

  std::optional<RecordedItem> next() override {
    std::optional<RecordedItem> item = inner().next();
    if (RecordedFrame* frame = frame_of(item)) {
      started_ = finder_.reached(static_cast<size_t>(frame->source), frame->play_ns);
      frame->warm_up = !started_;
      if (frame->source == sources().front()) ++frames_;
    }
    if (!item && !started_ && !stop_.stop_requested()) {
      refuse("--start lies past the end, which comes after {}", counted(frames_, "frame"));
    }
    return item;
  }

 private:
  StartFinder finder_;
  std::stop_token stop_;
  bool started_ = false;
  int64_t frames_ = 0;
};

class FirstFrames final : public RecordingWrapper {
 public:
  FirstFrames(std::unique_ptr<Recording> recording, int64_t frames)
      : RecordingWrapper(std::move(recording)), frames_(frames) {
    follow(rig(), sources());
  }

  std::optional<int64_t> expected_frames() const override {
    const int64_t most = std::min(frames_, INT64_MAX / kMaxCameras) * std::ssize(sources());
    return std::min(RecordingWrapper::expected_frames().value_or(most), most);
  }

  std::optional<RecordedItem> next() override {
    if (ended_source_) return *std::exchange(ended_source_, std::nullopt);
    while (std::ranges::any_of(left_, [](const auto& entry) { return *entry.second > 0; })) {
      std::optional<RecordedItem> item = inner().next();
      if (!item) break;
      if (const auto* change = std::get_if<RigChange>(&*item)) follow(*change->rig, change->sources);
      if (const auto* end = std::get_if<SourceEnd>(&*item); end != nullptr && !end->resumes) *left_.at(end->source) = 0;
      const RecordedFrame* frame = frame_of(item);
      if (frame == nullptr || frame->warm_up) return item;
      int64_t& left = *left_.at(frame->source);
      if (left == 0) continue;
      if (--left == 0) ended_source_ = SourceEnd{frame->source};
      return item;
    }
    return std::nullopt;
  }

 private:
  void follow(const Rig& now, const std::vector<int>& fed) {
    left_.clear();
    for (const int source : fed) {
      left_[source] = &left_by_name_.try_emplace(now.sources[static_cast<size_t>(source)].name, frames_).first->second;
    }
  }

  int64_t frames_;
  std::map<std::string, int64_t> left_by_name_;
  std::map<int, int64_t*> left_;  // The same, by source of the present rig.
  std::optional<SourceEnd> ended_source_;
};

// The wrapped recording is the first pass. Later ones are opened anew or, if short, played from memory.
class Looped final : public RecordingWrapper {
 public:
  explicit Looped(std::function<std::unique_ptr<Recording>()> open)
      : RecordingWrapper(open()), open_(std::move(open)), ids_(rig().sources.size()) {
    if (is_live()) refuse("--loop cannot go back in a pipe, device or live stream");
  }

  std::optional<int64_t> expected_frames() const override { return std::nullopt; }

  std::optional<RecordedItem> next() override {
    while (true) {
      if (!before_pass_.empty()) {
        RecordedItem item = std::move(before_pass_.back());
        before_pass_.pop_back();
        return item;
      }
      std::optional<RecordedItem> item = pass_ == 0 ? next_of_first_pass() : next_of_later_pass();
      if (!item) {
        if (!std::exchange(pass_has_frames_, false)) break;
        if (pass_++ == 0) {
          for (const int source : sources()) {
            if (!ids_[static_cast<size_t>(source)].known) before_pass_.emplace_back(SourceEnd{source});
          }
        }
        for (const std::string& camera : calibrated_) before_pass_.emplace_back(Calibration{.camera = camera});
        position_ = 0;
        if (kept_bytes_ > kMaxKeptBytes) later_ = open_();
      } else if (RecordedFrame* frame = frame_of(item)) {
        if (frame->warm_up) continue;
        pass_has_frames_ = true;
        frame->frame.info.frame_id +=
            static_cast<uint64_t>(pass_) * (ids_[static_cast<size_t>(frame->source)].length() + 1);
        frame->frame.info.capture_ns += shift_ns(capture_);
        if (frame->frame.info.end_ns != 0) frame->frame.info.end_ns += shift_ns(capture_);
        frame->play_ns += shift_ns(play_);
        return item;
      } else if (auto* calibration = std::get_if<Calibration>(&*item)) {
        calibrated_.insert(calibration->camera);
        if (calibration->from_capture_ns != kAtOnce) calibration->from_capture_ns += shift_ns(capture_);
        return item;
      } else {
        std::get<SourceEnd>(*item).resumes = true;
        return item;
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kMaxKeptBytes = size_t{128} << 20;

  template <typename T>
  struct Range {
    bool known = false;
    T low = 0, high = 0;

    void include(T value) {
      *this = {true, known ? std::min(low, value) : value, known ? std::max(high, value) : value};
    }
    T length() const { return high - low; }
  };

  int64_t shift_ns(const Range<int64_t>& range) const { return pass_ * (range.length() + period_ns()); }

  std::optional<RecordedItem> next_of_first_pass() {
    std::optional<RecordedItem> item = inner().next();
    const RecordedFrame* frame = frame_of(item);
    if (!item || (frame != nullptr && frame->warm_up)) return item;
    if (frame != nullptr) {
      ids_[static_cast<size_t>(frame->source)].include(frame->frame.info.frame_id);
      capture_.include(frame->frame.info.capture_ns);
      play_.include(frame->play_ns);
      kept_bytes_ += frame->frame.buffer.bytes.size() + sizeof(RecordedItem);
    }
    kept_.push_back(*item);
    if (kept_bytes_ > kMaxKeptBytes) kept_.clear();
    return item;
  }

  std::optional<RecordedItem> next_of_later_pass() {
    if (later_) return later_->next();
    return position_ < kept_.size() ? std::optional(kept_[position_++]) : std::nullopt;
  }

  std::function<std::unique_ptr<Recording>()> open_;
  std::unique_ptr<Recording> later_;
  std::vector<RecordedItem> kept_;
  size_t kept_bytes_ = 0;
  size_t position_ = 0;
  int64_t pass_ = 0;
  bool pass_has_frames_ = false;
  std::vector<Range<uint64_t>> ids_;
  std::set<std::string> calibrated_;       // These cameras begin each pass with the rig's pose again.
  std::vector<RecordedItem> before_pass_;  // That, and the ends of sources that never have a frame.
  Range<int64_t> capture_, play_;
};

class ReadAhead final : public RecordingWrapper {
 public:
  explicit ReadAhead(std::unique_ptr<Recording> recording)
      : RecordingWrapper(std::move(recording)), reader_([this](const std::stop_token& stop) { read(stop); }) {}
  ~ReadAhead() override { inner().cancel(); }

  std::optional<RecordedItem> next() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !items_.empty() || ended_; });
    if (items_.empty()) {
      if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
      return std::nullopt;
    }
    RecordedItem item = std::move(items_.front());
    items_.pop_front();
    held_bytes_ -= weight(item);
    changed_.notify_all();
    return item;
  }

 private:
  static constexpr size_t kMaxItems = 32;
  static constexpr size_t kMaxHeldBytes = size_t{32} << 20;

  static size_t weight(const RecordedItem& item) {
    const auto* frame = std::get_if<RecordedFrame>(&item);
    return frame != nullptr ? frame->frame.buffer.bytes.size() : 0;
  }

  void read(const std::stop_token& stop) {
    std::exception_ptr error;
    try {
      while (std::optional<RecordedItem> item = inner().next()) {
        std::unique_lock lock(mutex_);
        held_bytes_ += weight(*item);
        items_.push_back(std::move(*item));
        changed_.notify_all();
        changed_.wait(lock, stop, [&] { return items_.size() < kMaxItems && held_bytes_ < kMaxHeldBytes; });
        if (stop.stop_requested()) break;
      }
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    error_ = error;
    ended_ = true;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<RecordedItem> items_;
  size_t held_bytes_ = 0;
  std::exception_ptr error_;
  bool ended_ = false;
  std::jthread reader_;
};

}  // namespace

std::unique_ptr<Recording> from_start(std::unique_ptr<Recording> recording, const RecordingOptions& options) {
  return std::make_unique<FromStart>(std::move(recording), options);
}

std::unique_ptr<Recording> first_frames(std::unique_ptr<Recording> recording, int64_t frames) {
  return std::make_unique<FirstFrames>(std::move(recording), frames);
}

std::unique_ptr<Recording> looped(std::function<std::unique_ptr<Recording>()> open) {
  return std::make_unique<Looped>(std::move(open));
}

std::unique_ptr<Recording> until_stop(std::unique_ptr<Recording> recording, std::stop_token stop) {
  return std::make_unique<UntilStop>(std::move(recording), std::move(stop));
}

std::unique_ptr<Recording> read_ahead(std::unique_ptr<Recording> recording) {
  if (!recording->may_read_ahead()) return recording;
  return std::make_unique<ReadAhead>(std::move(recording));
}

}  // namespace camwarp
