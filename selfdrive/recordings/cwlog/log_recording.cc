#include <algorithm>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/recordings/cwlog/log_window.h"
#include "selfdrive/recordings/recording_kinds.h"

namespace camwarp {
namespace {

struct Waiting {
  LoggedFrame frame;
  bool follows_restart = false;
  std::vector<Calibration> calibrations;
};

// By capture time, unless the two cameras' clocks are plainly not the same one, or one has just begun again.
bool is_earlier(const Waiting& one, const Waiting& other) {
  const FrameInfo &a = one.frame.info, &b = other.frame.info;
  const int64_t captured_ns = a.capture_ns - b.capture_ns, published_ns = a.publish_ns - b.publish_ns;
  const bool one_clock = std::abs(static_cast<double>(captured_ns) - static_cast<double>(published_ns)) < kNsPerSecond;
  return (one_clock && !one.follows_restart && !other.follows_restart ? captured_ns : published_ns) < 0;
}

bool same_pose(const Calibration& a, const Calibration& b) {
  return a.id == b.id && (a.id == 0 || (a.rpy_rad == b.rpy_rad && a.position_m == b.position_m));
}

// A log's frames, each with the calibration that the daemon used for it.
class LogRecording final : public Recording {
 public:
  explicit LogRecording(const RecordingOptions& options)
      : log_(std::make_unique<LogReader>(options.path)),
        waiting_(kMaxCameras),
        last_capture_ns_(kMaxCameras, INT64_MIN) {
    const std::optional<Rig> given = given_rig(options);
    rig_is_given_ = given.has_value();
    rig_ = given ? *given : parse_rig(rig_text(log_.first_rig()));
    in_force_.resize(rig_.cameras.size());
    announced_.resize(rig_.cameras.size());

    const Rig& recorded = given ? parse_rig(rig_text(log_.first_rig())) : rig_;
    for (const std::string& name : log_.first_rig().frame_streams) {
      const int source = rig_.find_source(name);
      if (source < 0) continue;
      const Size size = rig_.sources[static_cast<size_t>(source)].size;
      const Size logged = recorded.sources[static_cast<size_t>(recorded.source_index(name))].size;
      if (size != logged) {
        refuse("camera \"{}\" is {}x{} but was recorded at {}x{}. A log is not scaled: give the camera that size.",
               name, size.width, size.height, logged.width, logged.height);
      }
      sources_.push_back(source);
    }
    if (std::ranges::none_of(log_.upcoming(),
                             [](const LogRecord& r) { return std::holds_alternative<LoggedFrame>(r); })) {
      refuse("{} holds no camera frames. Record with --with-frames to have them, or use its tensors with --tensors.",
             options.path);
    }
    if (sources_.empty()) refuse("the rig has none of the cameras in {}. `camwarp info` lists them.", options.path);
    measure_period();
  }

  const Rig& rig() const override { return rig_; }
  std::vector<int> sources() const override { return sources_; }
  int64_t period_ns() const override { return period_ns_; }
  const Problems& problems() const override { return log_.reader().problems(); }

  std::optional<RecordedItem> next() override {
    while (ready_.empty()) {
      while (!ended_ && !can_choose()) take_record();
      std::deque<Waiting>* earliest = nullptr;
      for (std::deque<Waiting>& queue : waiting_) {
        if (!queue.empty() && (earliest == nullptr || is_earlier(queue.front(), earliest->front()))) {
          earliest = &queue;
        }
      }
      if (earliest == nullptr) {
        report_gaps();
        return std::nullopt;
      }
      play(static_cast<int>(earliest - waiting_.data()), earliest->front());
      earliest->pop_front();
    }
    RecordedItem item = std::move(ready_.front());
    ready_.pop_front();
    return item;
  }

 private:
  // The recorder may have stored one camera this many frames late.
  static constexpr size_t kMaxWaiting = 64;

  void measure_period() {
    std::vector<int64_t> steps_ns;
    const LoggedFrame* last = nullptr;
    for (const LogRecord& record : log_.upcoming()) {
      const auto* frame = std::get_if<LoggedFrame>(&record);
      if (frame == nullptr || rig_.find_source(frame->source) != sources_.front()) continue;
      if (last != nullptr) steps_ns.push_back(frame->info.publish_ns - last->info.publish_ns);
      last = frame;
    }
    std::ranges::sort(steps_ns);
    if (!steps_ns.empty()) period_ns_ = std::clamp<int64_t>(steps_ns[steps_ns.size() / 2], 1, 3600 * kNsPerSecond);
  }

  bool can_choose() const {
    const auto count = [&](int source) { return waiting_[static_cast<size_t>(source)].size(); };
    return count(std::ranges::min(sources_, {}, count)) > 0 ||
           count(std::ranges::max(sources_, {}, count)) >= kMaxWaiting;
  }

  void take_record() {
    const std::optional<LogRecord> record = log_.next();
    ended_ = !record;
    if (ended_) return;
    if (const auto* frame = std::get_if<LoggedFrame>(&*record)) {
      take_frame(*frame);
    } else if (const auto* calibration = std::get_if<Calibration>(&*record)) {
      // One that a tensor names takes over at that tensor's frame instead.
      const int camera = rig_.find_camera(calibration->camera);
      if (camera >= 0 && !log_.was_used(*calibration)) announced_[static_cast<size_t>(camera)] = *calibration;
    } else if (const auto* rig = std::get_if<RunningRig>(&*record)) {
      if (rig_is_given_ || rig_changed_ || rig_text(*rig) == rig_.text) return;
      rig_changed_ = true;
      log_.reader().problems().report(
          "the daemon's rig changed during {}, and its first is used throughout. Name a "
          "later segment file to use that one's.",
          log_.reader().name());
    } else if (const auto* gap = std::get_if<LogGap>(&*record); gap != nullptr && gap->of_frames) {
      unrecorded_ += gap->count;
    }
  }

  void take_frame(const LoggedFrame& frame) {
    const int index = rig_.find_source(frame.source);
    if (std::ranges::find(sources_, index) == sources_.end()) return;
    const RigSource& source = rig_.sources[static_cast<size_t>(index)];
    if (frame.info.incomplete || frame.layout.size != source.size) {
      ++unusable_;
      return;
    }
    const bool steps_back =
        frame.info.capture_ns < std::exchange(last_capture_ns_[static_cast<size_t>(index)], frame.info.capture_ns);
    Waiting& waiting = waiting_[static_cast<size_t>(index)].emplace_back(Waiting{frame, steps_back});
    for (const int camera : source.cameras) {
      std::optional<Calibration>& announced = announced_[static_cast<size_t>(camera)];
      const Calibration* used = log_.calibration_used(rig_.cameras[static_cast<size_t>(camera)].name, frame.info);
      const std::optional<Calibration> wanted = used != nullptr ? *used : announced;
      announced.reset();
      if (!wanted || same_pose(*wanted, in_force_[static_cast<size_t>(camera)])) continue;
      in_force_[static_cast<size_t>(camera)] = *wanted;
      waiting.calibrations.emplace_back(*wanted).from_capture_ns = frame.info.capture_ns;
    }
  }

  void play(int source, const Waiting& waiting) {
    ready_.insert(ready_.end(), waiting.calibrations.begin(), waiting.calibrations.end());
    const FrameInfo& info = waiting.frame.info;
    if (std::optional<Frame> picture = log_.reader().read(waiting.frame)) {
      picture->info = {
          .frame_id = info.frame_id, .capture_ns = info.capture_ns, .end_ns = info.end_ns, .stream_id = info.stream_id};
      ready_.emplace_back(RecordedFrame{.source = source, .play_ns = info.publish_ns, .frame = std::move(*picture)});
    }
  }

  void report_gaps() {
    LogReader& reader = log_.reader();
    if (unrecorded_ > 0)
      reader.problems().report("{} lacks {} frames that were not recorded", reader.name(), unrecorded_);
    if (unusable_ > 0) {
      reader.problems().report("{}: {} frames are left out, being incomplete or not of the rig's size", reader.name(),
                               unusable_);
    }
    unrecorded_ = unusable_ = 0;
  }

  LogWindow log_;
  Rig rig_;
  bool rig_is_given_ = false;
  bool rig_changed_ = false;
  std::vector<int> sources_;
  int64_t period_ns_ = 50 * kNsPerMs;

  std::vector<std::deque<Waiting>> waiting_;           // By source.
  std::vector<int64_t> last_capture_ns_;               // By source.
  std::vector<Calibration> in_force_;                  // By camera.
  std::vector<std::optional<Calibration>> announced_;  // By camera, since its last frame.
  std::deque<RecordedItem> ready_;
  uint64_t unrecorded_ = 0;
  uint64_t unusable_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Recording> open_log_recording(const RecordingOptions& options) {
  return std::make_unique<LogRecording>(options);
}

}  // namespace camwarp
