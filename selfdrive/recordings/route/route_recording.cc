#include <algorithm>
#include <deque>
#include <future>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/recordings/route/route.h"
#include "selfdrive/recordings/route/route_rig.h"
#include "selfdrive/recordings/video/file_recording.h"

namespace camwarp {
namespace {

using openpilot::Video;

constexpr int64_t kPeriodNs = 50 * kNsPerMs;
constexpr int64_t kFramesPerSegment = 1200;

Rig route_rig(const RouteFiles& route, const RecordingOptions& options, Problems& problems) {
  const std::optional<OpenpilotRig> named = OpenpilotRig::from_name(options.config);
  if (options.rig || (!named && !options.config.empty())) return *options.given_rig();
  const OpenpilotRig fitted = fit_to_route(route, named);
  if (!fitted.big_img) {
    const std::string lack =
        fmt::format("route {} gives no big_img: its car had a wide camera, and ecamera.hevc is not there", route.name);
    if (std::ranges::count(options.outputs, "big_img") + std::ranges::count(options.outputs, "new_img") > 0) {
      refuse("{}. Download that too.", lack);
    }
    if (options.outputs.empty()) problems.report("{}", lack);
  }
  return parse_rig(fitted.text());
}

// Which of a route's videos a source of the rig reads: by its VisionIPC stream or its name. A lone one reads the road.
std::optional<Video> video_for(const Rig& rig, const RigSource& source, const RouteFiles& route) {
  const std::string_view name = source.visionipc ? kVisionStreamNames[static_cast<size_t>(source.visionipc->stream)]
                                                 : std::string_view(source.name);
  if (name == "wide") return Video::kWide;
  if (name == "driver") return Video::kDriver;
  return name == "road" || rig.sources.size() == 1 ? std::optional(road_video(route)) : std::nullopt;
}

// No frame earlier than this before a tensor's own can be in it: a longer gap would have cleared the history.
int64_t warm_up_ns(const Rig& rig) {
  double history_ms = 0, pairing_ms = 0;
  for (const RigOutput& output : rig.outputs) {
    if (!output.history.empty()) history_ms = std::max(history_ms, -output.history.front() * output.history_gap_ms);
  }
  for (const RigSet& set : rig.sets) pairing_ms = std::max(pairing_ms, set.tolerance_ms);
  return static_cast<int64_t>(std::min(history_ms + 2 * pairing_ms, 1e9) * kNsPerMs) + 4 * kPeriodNs;
}

// Holds one segment's index and decoders at a time, so memory does not grow with the route.
class RouteRecording final : public Recording {
 public:
  explicit RouteRecording(const RecordingOptions& options)
      : options_(options),
        route_(find_route(options.path)),
        rig_(route_rig(route_, options, problems_)),
        end_(route_.segments.size()) {
    choose_tracks();
    if (options.segment) {
      const auto found = std::ranges::find(route_.segments, *options.segment, &RouteSegment::number);
      if (found == route_.segments.end()) {
        refuse("route {} has no segment {}; its first is {} and its last {}", route_.name, *options.segment,
               route_.segments.front().number, route_.segments.back().number);
      }
      start_segment_ = static_cast<size_t>(found - route_.segments.begin());
      end_ = start_segment_ + 1;
    }
    if (options.start != Start{}) find_start(options.start);
    if (start_segment_ > 0 || start_ns_ != kAtOnce) find_warm_up();
    // Now, so that video of the wrong size is refused before anything has started.
    open_next_segment();
    find_first_calibration();
    expected_frames_ = count_frames();
  }

  const Rig& rig() const override { return rig_; }
  std::vector<int> sources() const override {
    std::vector<int> sources;
    for (const Track& track : tracks_) sources.push_back(track.source);
    return sources;
  }
  std::vector<std::filesystem::path> files() const override { return route_.files(); }
  std::optional<int64_t> expected_frames() const override { return expected_frames_; }
  int64_t period_ns() const override { return kPeriodNs; }
  const Problems& problems() const override { return problems_; }

  std::optional<RecordedItem> next() override {
    // Not in the constructor, after which the caller may still fork.
    if (!next_log_.valid() && next_segment_ < end_) read_next_log_ahead();
    while (ready_.empty()) {
      if (Track* track = earliest_track()) {
        queue_calibration(track->head->frame.info.capture_ns);
        any_frame_ = any_frame_ || !track->head->warm_up;
        ready_.emplace_back(*std::exchange(track->head, std::nullopt));
      } else if (next_segment_ < end_) {
        open_next_segment();
      } else if (!any_frame_) {
        refuse("route {} has no frame that can be played{}", route_.name,
               problems_.list().empty() ? "" : ": " + problems_.list().front());
      } else {
        return std::nullopt;
      }
    }
    RecordedItem item = std::move(ready_.front());
    ready_.pop_front();
    return item;
  }

 private:
  struct Track {
    int source;
    Video kind;
    std::unique_ptr<VideoReader> video;  // Null once this segment's is done.
    std::optional<Frame> ahead;
    std::optional<RecordedFrame> head;
    int64_t next_position = 0;
    int64_t unindexed = 0;
  };

  void choose_tracks() {
    for (int source = 0; source < std::ssize(rig_.sources); ++source) {
      const std::optional<Video> kind = video_for(rig_, rig_.sources[static_cast<size_t>(source)], route_);
      if (kind && route_.has(*kind)) tracks_.push_back({source, *kind});
    }
    if (!tracks_.empty()) return;
    refuse(
        "route {} has no video for the rig's cameras: `road` reads fcamera.hevc or qcamera.ts, `wide` ecamera.hevc "
        "and `driver` dcamera.hevc",
        route_.name);
  }

  // Segments whose logs have not been read are taken for whole minutes.
  int64_t count_frames() const {
    int64_t frames = static_cast<int64_t>((end_ - start_segment_) * tracks_.size()) * kFramesPerSegment;
    if (segment_ != start_segment_) return frames;
    for (const Track& track : tracks_) {
      const auto is_played = [&](const auto& entry) { return entry.capture_ns >= start_ns_; };
      frames += std::ranges::count_if(log_.index(track.kind), is_played) - kFramesPerSegment;
    }
    return frames;
  }

  void find_start(Start start) {
    StartFinder finder(start);
    int64_t frames = 0;
    for (; start_segment_ < end_; ++start_segment_) {
      const RouteSegment& segment = route_.segments[start_segment_];
      if (segment.video(tracks_.front().kind).empty()) continue;
      const OpenpilotLog log = read_segment_log(segment);
      for (const openpilot::EncodeIndex& entry : log.index(tracks_.front().kind)) {
        if (finder.reached(0, entry.capture_ns)) {
          start_ns_ = entry.capture_ns - kPeriodNs / 4;  // Its partners may be a little earlier.
          return;
        }
        ++frames;
      }
    }
    refuse("--start lies past the end, which comes after {}", counted(frames, "frame"));
  }

  // Goes back to the segment in which the warm-up begins, and on from there to the calibration then in force.
  void find_warm_up() {
    next_segment_ = start_segment_;
    OpenpilotLog log = read_segment_log(route_.segments[next_segment_]);
    const std::optional<int64_t> start_ns = start_ns_ != kAtOnce ? start_ns_ : first_capture_ns(log);
    if (!start_ns) return;
    skip_before_ns_ = *start_ns - warm_up_ns(rig_);
    while (next_segment_ > 0 && first_capture_ns(log).value_or(INT64_MAX) > skip_before_ns_) {
      log = read_segment_log(route_.segments[--next_segment_]);
    }
    for (size_t segment = next_segment_; segment > 0; --segment) {
      if (!log.calibrations.empty() && log.calibrations.front().log_ns <= skip_before_ns_) break;
      log = read_segment_log(route_.segments[segment - 1]);
      pending_.insert(pending_.begin(), log.calibrations.begin(), log.calibrations.end());
    }
  }

  void find_first_calibration() {
    for (size_t segment = next_segment_; pending_.empty() && segment < route_.segments.size(); ++segment) {
      const OpenpilotLog log = read_segment_log(route_.segments[segment]);
      if (!log.calibrations.empty()) pending_.push_back(log.calibrations.front());
    }
  }

  std::optional<int64_t> first_capture_ns(const OpenpilotLog& log) const {
    std::optional<int64_t> first;
    for (const Track& track : tracks_) {
      const auto& index = log.index(track.kind);
      if (!index.empty()) first = std::min(first.value_or(INT64_MAX), index.front().capture_ns);
    }
    return first;
  }

  // Unpacking a bzip2 rlog takes seconds.
  void read_next_log_ahead() {
    next_log_ = std::async(std::launch::async, read_segment_log, route_.segments[next_segment_]);
  }

  void open_next_segment() {
    segment_ = next_segment_++;
    const RouteSegment& segment = route_.segments[segment_];
    log_ = next_log_.valid() ? next_log_.get() : read_segment_log(segment);
    pending_.insert(pending_.end(), log_.calibrations.begin(), log_.calibrations.end());

    if (const int expected = segment_ > 0 ? route_.segments[segment_ - 1].number + 1 : segment.number;
        expected < segment.number) {
      problems_.report("route {}: {}", route_.name, missing_segments(expected, segment.number - 1));
    }
    if (!log_.damage.empty()) problems_.report("{}", log_.damage);
    for (Track& track : tracks_) {
      track = {track.source, track.kind, open_track(segment, track)};
      if (!track.video) end_unless_resumed(track);
    }
  }

  // A mere gap is not announced: consumers would take it for the end, and the frame after it would miss its partner.
  void end_unless_resumed(const Track& track) {
    const auto later = std::span(route_.segments).first(end_).subspan(next_segment_);
    if (std::ranges::all_of(later, [&](const RouteSegment& segment) { return segment.video(track.kind).empty(); })) {
      ready_.emplace_back(SourceEnd{track.source});
    }
  }

  std::unique_ptr<VideoReader> open_track(const RouteSegment& segment, const Track& track) {
    const std::string file = segment.video(track.kind);
    const auto& index = log_.index(track.kind);
    if (file.empty()) {
      problems_.report("segment {} has no {}", segment.number, kRouteVideoFiles[static_cast<size_t>(track.kind)]);
      return nullptr;
    }
    if (index.empty()) {
      problems_.report("{} is left out: no log gives the times of its frames", file);
      return nullptr;
    }
    check_ids(file, index);
    const auto first =
        std::ranges::find_if(index, [&](const auto& entry) { return entry.capture_ns >= skip_before_ns_; });
    if (first == index.end()) return nullptr;

    VideoOptions options = video_options(rig_, track.source, options_);
    options.ignore_color_tags = true;  // The encoder was given the very bytes that the model saw, whatever it tags.
    try {
      std::unique_ptr<VideoReader> video = open_video(file, options, problems_);
      if (first != index.begin()) video->skip_to(first->position);
      return video;
    } catch (const DamagedVideo& error) {
      problems_.report("{}", error.what());
      return nullptr;
    }
  }

  void check_ids(const std::string& file, const std::vector<openpilot::EncodeIndex>& index) {
    StreamSummary ids;
    for (const openpilot::EncodeIndex& entry : index) ids.add(kOnlyStream, entry.frame_id, entry.capture_ns);
    if (!ids.id_faults().empty()) problems_.report("{}: its logged frame ids have {}", file, ids.id_faults());
  }

  std::optional<Frame> decode(Track& track) {
    try {
      return track.video->next();
    } catch (const DamagedVideo& error) {
      problems_.report("{}", error.what());
      return std::nullopt;
    }
  }

  static int64_t position_of(const Frame& decoded) { return static_cast<int64_t>(decoded.info.frame_id); }

  // A frame that is cut off decodes without complaint, so the last one of a video that ends early is not trusted.
  std::optional<Frame> next_whole_frame(Track& track) {
    std::optional<Frame> frame = track.ahead ? std::move(track.ahead) : decode(track);
    track.ahead = frame ? decode(track) : std::nullopt;
    if (frame && !track.ahead && position_of(*frame) < log_.index(track.kind).back().position) return std::nullopt;
    return frame;
  }

  // Fills `head` with the next frame that the log has an entry for, unless the video is done.
  void advance(Track& track) {
    const auto& index = log_.index(track.kind);
    while (track.video && !track.head) {
      std::optional<Frame> frame = next_whole_frame(track);
      if (!frame) return close(track);
      track.next_position = position_of(*frame) + 1;
      const auto entry = std::ranges::lower_bound(index, position_of(*frame), {}, &openpilot::EncodeIndex::position);
      if (entry == index.end() || entry->position != position_of(*frame)) {
        ++track.unindexed;
      } else if (entry->capture_ns >= skip_before_ns_) {
        const bool warm_up = segment_ < start_segment_ || (segment_ == start_segment_ && entry->capture_ns < start_ns_);
        frame->info = {.frame_id = entry->frame_id,
                       .capture_ns = entry->capture_ns,
                       .end_ns = entry->end_ns,
                       .stream_id = kOnlyStream};
        track.head = RecordedFrame{track.source, entry->capture_ns, warm_up, std::move(*frame)};
      }
    }
  }

  void close(Track& track) {
    track.video.reset();
    const std::string file = route_.segments[segment_].video(track.kind);
    if (track.unindexed > 0) {
      problems_.report("{}: left out {}, to which the log gives no time", file, counted(track.unindexed, "frame"));
    }
    if (const int64_t logged = int64_t{log_.index(track.kind).back().position} + 1; track.next_position < logged) {
      problems_.report("{} ends after {} of the {} frames that the log lists", file, track.next_position, logged);
      end_unless_resumed(track);
    }
  }

  Track* earliest_track() {
    Track* earliest = nullptr;
    for (Track& track : tracks_) {
      advance(track);
      if (track.head &&
          (earliest == nullptr || track.head->frame.info.capture_ns < earliest->head->frame.info.capture_ns))
        earliest = &track;
    }
    return earliest;
  }

  // The latest calibration logged by `capture_ns`, if it is new. As in openpilot, it turns the wide camera too.
  void queue_calibration(int64_t capture_ns) {
    // One logged between the two frames of a pair must wait for the next pair.
    if (capture_ns - group_start_ns_ < kPeriodNs / 4 && capture_ns >= group_start_ns_) return;
    group_start_ns_ = capture_ns;
    std::optional<TimedCalibration> latest;
    for (; !pending_.empty() && pending_.front().log_ns <= capture_ns; pending_.pop_front()) latest = pending_.front();
    // The camera was mounted no differently before the first was logged.
    const bool is_first = !std::exchange(calibrated_, true);
    if (!latest && is_first && !pending_.empty()) latest = pending_.front();
    if (!latest) return;
    for (const Track& track : tracks_) {
      const RigSource& source = rig_.sources[static_cast<size_t>(track.source)];
      if (track.kind == Video::kDriver || (source.visionipc && !source.visionipc->calibration)) continue;
      for (const int camera : source.cameras) {
        Calibration calibration =
            openpilot_calibration(rig_.cameras[static_cast<size_t>(camera)].name, latest->calibration.rpy_rad);
        // In microseconds, so that it stays exact as a JSON number.
        calibration.id = static_cast<uint64_t>(std::max<int64_t>(latest->log_ns / 1000, 1));
        calibration.from_capture_ns = is_first ? kAtOnce : latest->log_ns;
        ready_.emplace_back(std::move(calibration));
      }
    }
  }

  RecordingOptions options_;
  RouteFiles route_;
  Problems problems_;
  Rig rig_;
  std::vector<Track> tracks_;

  // Places in route_.segments.
  size_t start_segment_ = 0;
  size_t segment_ = 0;
  size_t next_segment_ = 0;
  size_t end_;
  int64_t skip_before_ns_ = kAtOnce;
  int64_t start_ns_ = kAtOnce;
  int64_t group_start_ns_ = -kPeriodNs;  // Of the frames, one of each camera, that were taken together.
  int64_t expected_frames_ = 0;
  bool any_frame_ = false;
  bool calibrated_ = false;

  OpenpilotLog log_;
  std::future<OpenpilotLog> next_log_;
  std::deque<TimedCalibration> pending_;
  std::deque<RecordedItem> ready_;
};

}  // namespace

std::unique_ptr<Recording> open_route_recording(const RecordingOptions& options) {
  return std::make_unique<RouteRecording>(options);
}

}  // namespace camwarp
