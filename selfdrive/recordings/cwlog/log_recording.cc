#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "selfdrive/recordings/cwlog/log.h"
#include "selfdrive/recordings/cwlog/log_window.h"

namespace camwarp {
namespace {

// A stretch of the log that has one rig.
struct Stretch : RigChange {
  int number = 0;  // Rises through the log.

  // The index of the frame's source, or -1 if the rig does not read it.
  int source_of(const LoggedFrame& frame) const {
    const int source = rig->find_source(frame.source);
    return std::ranges::count(sources, source) > 0 ? source : -1;
  }
  bool takes(const LoggedFrame& frame) const {
    const int source = source_of(frame);
    return source >= 0 && rig->sources[static_cast<size_t>(source)].size == frame.layout.size;
  }
};

struct Waiting {
  LoggedFrame frame;
  std::shared_ptr<const Stretch> stretch;
  bool follows_restart = false;
  std::vector<Calibration> calibrations;
};

// By capture time, unless the two cameras' clocks are plainly not the same one, or one has just begun again.
bool is_earlier(const Waiting& one, const Waiting& other) {
  if (one.stretch != other.stretch) return one.stretch->number < other.stretch->number;
  const FrameInfo &a = one.frame.info, &b = other.frame.info;
  const int64_t captured_ns = a.capture_ns - b.capture_ns, published_ns = a.publish_ns - b.publish_ns;
  const bool one_clock = std::abs(static_cast<double>(captured_ns) - static_cast<double>(published_ns)) < kNsPerSecond;
  return (one_clock && !one.follows_restart && !other.follows_restart ? captured_ns : published_ns) < 0;
}

bool same_pose(const Calibration& a, const Calibration& b) {
  return a.id == b.id && (a.id == 0 || (a.rpy_rad == b.rpy_rad && a.position_m == b.position_m));
}

std::vector<int> recorded_sources(const Rig& rig, const RunningRig& running) {
  std::vector<int> sources;
  for (const std::string& name : running.frame_streams) {
    if (const int source = rig.find_source(name); source >= 0) sources.push_back(source);
  }
  return sources;
}

// A log's frames, each with the rig and the calibration that the daemon used for it.
class LogRecording final : public Recording {
 public:
  explicit LogRecording(const RecordingOptions& options)
      : log_(std::make_unique<LogReader>(options.path)), latest_run_(log_.first_rig()) {
    const std::optional<Rig> given = options.given_rig();
    const Rig recorded = rig_of(log_.first_rig());
    follows_rigs_ = !given && !options.keep_first_rig && !options.loop;
    reports_change_ = !given && !follows_rigs_;
    const auto rig = std::make_shared<const Rig>(given.value_or(recorded));
    first_ = newest_ = playing_ = std::make_shared<Stretch>(Stretch{{rig, recorded_sources(*rig, log_.first_rig())}});
    stretches_[latest_run_.run_id] = first_;

    for (const int index : first_->sources) {
      const RigSource& source = rig->sources[static_cast<size_t>(index)];
      const Size logged = recorded.sources[static_cast<size_t>(recorded.source_index(source.name))].size;
      if (source.size != logged) {
        refuse("camera \"{}\" is {}x{} but was recorded at {}x{}. A log is not scaled: give the camera that size.",
               source.name, source.size.width, source.size.height, logged.width, logged.height);
      }
    }
    if (std::ranges::none_of(log_.upcoming(),
                             [](const LogRecord& r) { return std::holds_alternative<LoggedFrame>(r); })) {
      refuse("{} holds no camera frames. Record with --with-frames to have them, or use its tensors with --tensors.",
             options.path);
    }
    if (first_->sources.empty()) {
      refuse("the rig has none of the cameras in {}. `camwarp info` lists them.", options.path);
    }
    measure_period();
  }

  const Rig& rig() const override { return *first_->rig; }
  std::vector<int> sources() const override { return first_->sources; }
  std::vector<std::filesystem::path> files() const override { return log_.reader().files(); }
  int64_t period_ns() const override { return period_ns_; }
  bool rig_may_change() const override { return follows_rigs_; }
  const Problems& problems() const override { return log_.reader().problems(); }

  std::optional<RecordedItem> next() override {
    while (ready_.empty()) {
      while (!ended_ && !can_choose()) take_record();
      std::deque<Waiting>* earliest = nullptr;
      for (auto& [name, source] : sources_) {
        if (!source.waiting.empty() && (earliest == nullptr || is_earlier(source.waiting.front(), earliest->front()))) {
          earliest = &source.waiting;
        }
      }
      if (earliest == nullptr) {
        report_gaps();
        return std::nullopt;
      }
      queue(earliest->front());
      earliest->pop_front();
    }
    RecordedItem item = std::move(ready_.front());
    ready_.pop_front();
    return item;
  }

 private:
  // The recorder may have stored one camera this many frames late.
  static constexpr size_t kMaxWaiting = 64;

  struct Source {
    std::deque<Waiting> waiting;
    int64_t last_capture_ns = INT64_MIN;
  };

  void measure_period() {
    std::vector<int64_t> steps_ns;
    const LoggedFrame* last = nullptr;
    for (const LogRecord& record : log_.upcoming()) {
      const auto* frame = std::get_if<LoggedFrame>(&record);
      if (frame == nullptr || first_->source_of(*frame) != first_->sources.front()) continue;
      if (last != nullptr) steps_ns.push_back(frame->info.publish_ns - last->info.publish_ns);
      last = frame;
    }
    std::ranges::sort(steps_ns);
    if (!steps_ns.empty()) period_ns_ = std::clamp<int64_t>(steps_ns[steps_ns.size() / 2], 1, 3600 * kNsPerSecond);
  }

  bool can_choose() {
    const auto count = [&](const std::string& name) { return sources_[name].waiting.size(); };
    return std::ranges::any_of(sources_,
                               [](const auto& entry) { return entry.second.waiting.size() >= kMaxWaiting; }) ||
           std::ranges::all_of(newest_->sources, [&](int source) {
             return count(newest_->rig->sources[static_cast<size_t>(source)].name) > 0;
           });
  }

  void take_record() {
    const std::optional<LogRecord> record = log_.next();
    ended_ = !record;
    if (ended_) return;
    if (const auto* frame = std::get_if<LoggedFrame>(&*record)) {
      take_frame(*frame);
    } else if (const auto* calibration = std::get_if<Calibration>(&*record)) {
      // One that a tensor names takes over at that tensor's frame instead.
      if (!log_.was_used(*calibration) && announced_.size() < kMaxCameras)
        announced_[calibration->camera] = *calibration;
    } else if (const auto* running = std::get_if<RunningRig>(&*record)) {
      latest_run_ = *running;
      if (reports_change_ && text_of(*running) != rig().text) {
        reports_change_ = false;
        log_.reader().problems().report(
            "the daemon's rig changed during {}, which a replay cannot do to its daemon. Replay a later segment file "
            "to a daemon with that file's rig.",
            log_.reader().name());
      }
    } else if (const auto* gap = std::get_if<LogGap>(&*record); gap != nullptr && gap->of_frames) {
      unrecorded_ += gap->count;
    }
  }

  std::shared_ptr<const Stretch> stretch_of(const RunningRig& running) {
    std::shared_ptr<const Stretch>& stretch = stretches_[running.run_id];
    if (stretch) return stretch;
    if (running.frame_streams.empty() || text_of(running) == newest_->rig->text) return stretch = newest_;
    const auto rig = std::make_shared<const Rig>(rig_of(running));
    return stretch = std::make_shared<Stretch>(Stretch{{rig, recorded_sources(*rig, running)}, ++last_number_});
  }

  // The recorder hears of a reload a little before or after the frame at which it took place, so tensors decide.
  std::shared_ptr<const Stretch> stretch_of(const LoggedFrame& frame) {
    if (!follows_rigs_) return first_;
    const RunningRig* running = nullptr;
    for (const Rig* rig : {newest_->rig.get(), stretch_of(latest_run_)->rig.get()}) {
      for (const RigCamera& camera : rig->cameras) {
        if (rig->sources[static_cast<size_t>(camera.source)].name != frame.source) continue;
        if (const FrameUse* use = log_.use_of(camera.name, frame.info)) running = log_.find_rig(use->run_id);
      }
    }
    if (running == nullptr && (!log_.was_used(latest_run_) || !newest_->takes(frame))) running = &latest_run_;
    std::shared_ptr<const Stretch> stretch = running != nullptr ? stretch_of(*running) : newest_;
    if (stretch->number > newest_->number) newest_ = stretch;
    return stretch;
  }

  void take_frame(const LoggedFrame& frame) {
    const std::shared_ptr<const Stretch> stretch = stretch_of(frame);
    const int index = stretch->source_of(frame);
    if (index < 0) return;
    Source& source = sources_[frame.source];
    const bool steps_back = frame.info.capture_ns < std::exchange(source.last_capture_ns, frame.info.capture_ns);
    Waiting& waiting = source.waiting.emplace_back(Waiting{frame, stretch, steps_back});
    for (const int camera : stretch->rig->sources[static_cast<size_t>(index)].cameras) {
      const std::string& name = stretch->rig->cameras[static_cast<size_t>(camera)].name;
      const auto announced = announced_.extract(name);
      if (const FrameUse* use = log_.use_of(name, frame.info)) {
        waiting.calibrations.push_back(use->calibration);
        std::ranges::copy(use->of_missing, std::back_inserter(waiting.calibrations));
      } else if (announced) {
        waiting.calibrations.push_back(announced.mapped());
      }
    }
  }

  void queue(const Waiting& waiting) {
    if (waiting.stretch->number > playing_->number) {
      playing_ = waiting.stretch;
      in_force_.clear();
      ready_.emplace_back(static_cast<const RigChange&>(*playing_));
    }
    const FrameInfo& info = waiting.frame.info;
    for (Calibration calibration : waiting.calibrations) {
      Calibration& in_force = in_force_[calibration.camera];
      if (waiting.stretch != playing_ || same_pose(calibration, in_force)) continue;
      calibration.from_capture_ns = info.capture_ns;
      ready_.emplace_back(in_force = calibration);
    }
    if (info.incomplete || waiting.stretch != playing_ || !playing_->takes(waiting.frame)) {
      ++unusable_;
    } else if (std::optional<Frame> picture = log_.reader().read(waiting.frame)) {
      picture->info = {
          .frame_id = info.frame_id, .capture_ns = info.capture_ns, .end_ns = info.end_ns, .stream_id = info.stream_id};
      ready_.emplace_back(RecordedFrame{
          .source = playing_->source_of(waiting.frame), .play_ns = info.publish_ns, .frame = std::move(*picture)});
    }
  }

  void report_gaps() {
    LogReader& reader = log_.reader();
    if (unrecorded_ > 0) {
      reader.problems().report("{} lacks {}, not recorded", reader.name(), counted(unrecorded_, "frame"));
    }
    if (unusable_ > 0) {
      reader.problems().report("{}: left out {}, being incomplete or not for the rig then in use", reader.name(),
                               counted(unusable_, "frame"));
    }
    unrecorded_ = unusable_ = 0;
  }

  LogWindow log_;
  bool follows_rigs_ = false;
  bool reports_change_ = false;
  int64_t period_ns_ = 50 * kNsPerMs;

  RunningRig latest_run_;                                         // As far as the records have been taken.
  std::map<uint64_t, std::shared_ptr<const Stretch>> stretches_;  // By run.
  int last_number_ = 0;
  std::shared_ptr<const Stretch> first_;
  std::shared_ptr<const Stretch> newest_;   // That any frame taken belongs to.
  std::shared_ptr<const Stretch> playing_;  // That of the items in `ready_`.

  std::map<std::string, Source> sources_;
  std::map<std::string, Calibration> in_force_;   // By camera.
  std::map<std::string, Calibration> announced_;  // By camera, since its last frame.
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
