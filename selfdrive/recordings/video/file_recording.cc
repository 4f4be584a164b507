#include "selfdrive/recordings/video/file_recording.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <map>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "selfdrive/recordings/video/live_clock.h"

namespace camwarp {
namespace {

int source_of(const Rig& rig, const Input& input) {
  const std::string &name = input.camera, &file = input.files.front();
  if (name.empty()) {
    if (rig.sources.size() == 1) return 0;
    refuse("--input {} does not say whose frames these are. Write it as {}={}.", file, rig.sources.front().name, file);
  }
  if (const int camera = rig.find_camera(name); camera >= 0 && rig.find_source(name) < 0) {
    const std::string& source = rig.sources[static_cast<size_t>(rig.cameras[static_cast<size_t>(camera)].source)].name;
    refuse("camera \"{}\" is a tile of \"{}\". Give the whole frames, as --input {}=FILE.", name, source, source);
  }
  return rig.source_index(name);
}

// By source, since the order of the flags must not decide the order of frames with equal times.
std::map<int, Input> inputs_by_source(const Rig& rig, const RecordingOptions& options) {
  std::map<int, Input> inputs;
  for (const Input& input : options.inputs) {
    const int source = source_of(rig, input);
    if (!inputs.emplace(source, input).second) {
      refuse("camera \"{}\" has two inputs; give one", rig.sources[static_cast<size_t>(source)].name);
    }
  }
  if (std::ranges::count_if(options.inputs, [](const Input& input) { return input.files.front() == "-"; }) > 1) {
    refuse("only one camera can read standard input; use named pipes");
  }
  return inputs;
}

struct Track {
  int source;
  std::string name;
  VideoKeys::Start start;
  std::unique_ptr<VideoReader> video;
  std::optional<int64_t> offset_ns = 0;  // Added to its times. None for a device.
  std::optional<Frame> head;
  bool ended = false;
};

// Stamps that overlap by chance are those of files whose clocks each began with the file.
bool share_a_clock(const Track& earlier, const Track& later) {
  const StampedSpan first = *earlier.video->span(), second = *later.video->span();
  if ((first.clock == StampedSpan::kFrameNumbers) != (second.clock == StampedSpan::kFrameNumbers)) return false;
  if (earlier.name == later.name ||
      std::ranges::count(std::array{earlier.start, later.start}, VideoKeys::Start::kStamped) > 0) {
    return true;
  }
  if (earlier.video->is_live() || later.video->is_live()) return false;
  if (second.begins_with_clock || (first.begins_with_clock && first.clock != second.clock)) return false;
  constexpr int64_t kUnknownLengthNs = 10 * kNsPerSecond;
  return second.first_ns - first.first_ns < first.length_ns.value_or(kUnknownLengthNs);
}

// Inputs on one clock keep their distance, and the first on each clock begins at 0.
void align(std::vector<Track>& tracks) {
  std::vector<Track*> stamped;
  for (Track& track : tracks) {
    if (track.video->span() && track.start != VideoKeys::Start::kZero) stamped.push_back(&track);
  }
  const auto first_ns = [](const Track* track) { return track->video->span()->first_ns; };
  std::ranges::stable_sort(stamped, {}, first_ns);
  size_t clocks = tracks.size() - stamped.size();
  for (auto later = stamped.begin(); later != stamped.end(); ++later) {
    Track& track = **later;
    const auto earlier =
        std::find_if(stamped.begin(), later, [&](Track* other) { return share_a_clock(*other, track); });
    if (earlier == later) {
      ++clocks;
      continue;
    }
    const int64_t delay_ns = first_ns(&track) - first_ns(*earlier);
    track.offset_ns = *(*earlier)->offset_ns + delay_ns;
    if (delay_ns > 0 && track.start == VideoKeys::Start::kAuto && !track.video->span()->is_absolute) {
      log_info("{} begins {:.3f} s after {} by their {}; `video: {{start: zero}}` starts them together", track.name,
               static_cast<double>(delay_ns) / kNsPerSecond, (*earlier)->name,
               track.video->span()->clock == StampedSpan::kFrameNumbers ? StampedSpan::kFrameNumbers : "stamps");
    }
  }
  if (clocks == 1 && std::ranges::all_of(tracks, [](const Track& track) {
        return track.start != VideoKeys::Start::kZero && track.video->span().value_or(StampedSpan{}).is_absolute;
      })) {
    for (Track& track : tracks) track.offset_ns = first_ns(&track);
  }
}

// One input for each source, merged by time.
class FileRecording final : public Recording {
 public:
  FileRecording(Rig rig, const RecordingOptions& options, OpenDevice open_device) : rig_(std::move(rig)) {
    for (const auto& [source, input] : inputs_by_source(rig_, options)) add_track(source, input, options, open_device);
    align(tracks_);
  }

  const Rig& rig() const override { return rig_; }
  std::vector<int> sources() const override {
    std::vector<int> sources;
    for (const Track& track : tracks_) sources.push_back(track.source);
    return sources;
  }
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::optional<int64_t> expected_frames() const override { return expected_frames_; }
  int64_t period_ns() const override { return tracks_.front().video->period_ns(); }
  bool is_live() const override {
    return std::ranges::any_of(tracks_, [](const Track& track) { return track.video->is_live(); });
  }
  const Problems& problems() const override { return problems_; }
  void cancel() override { cancelled_ = true; }

  std::optional<RecordedItem> next() override {
    Track* earliest = nullptr;
    for (Track& track : tracks_) {
      if (track.ended) continue;
      if (!track.head && !read_head(track)) {
        track.ended = true;
        return SourceEnd{track.source};
      }
      if (earliest == nullptr || track.head->info.capture_ns < earliest->head->info.capture_ns) earliest = &track;
    }
    if (earliest == nullptr) return std::nullopt;
    Frame frame = *std::exchange(earliest->head, std::nullopt);
    return RecordedFrame{.source = earliest->source, .play_ns = frame.info.capture_ns, .frame = std::move(frame)};
  }

 private:
  void add_track(int source, const Input& input, const RecordingOptions& options, OpenDevice open_device) {
    VideoOptions video = video_options(rig_, source, options);
    video.stopped = [this, stop = options.stop] { return cancelled_ || stop.stop_requested(); };
    if (input.track) video.keys.track = input.track;
    Track& track = tracks_.emplace_back(Track{source, input.files.front(), video.keys.start});
    std::error_code error;
    if (open_device != nullptr && input.files.size() == 1 && std::filesystem::is_character_file(track.name, error)) {
      track.video = open_device(track.name, video, problems_);
      if (!options.real_time) track.offset_ns.reset();
    } else {
      const int64_t opened_ns = boottime_ns();
      track.video = open_video(input.files, video, problems_);
      if (options.real_time && track.video->is_live()) {
        const int camera = rig_.sources[static_cast<size_t>(source)].cameras.front();
        const double max_age_ms = rig_.cameras[static_cast<size_t>(camera)].max_age_ms;
        track.video = on_host_clock(std::move(track.video), track.name == "-" ? "standard input" : track.name,
                                    opened_ns, static_cast<int64_t>(max_age_ms * kNsPerMs), video, problems_);
      }
    }
    files_.emplace_back(track.name == "-" ? "/dev/stdin" : track.name);
    std::ranges::move(track.video->other_files(), std::back_inserter(files_));
    const std::optional<int64_t> count = track.video->frame_count();
    expected_frames_ = count && expected_frames_ ? std::optional(*expected_frames_ + *count) : std::nullopt;
  }

  bool read_head(Track& track) {
    track.head = track.video->next();
    if (!track.head) return false;
    FrameInfo& info = track.head->info;
    if (!track.offset_ns && !device_offset_ns_) device_offset_ns_ = -info.capture_ns;
    const int64_t offset_ns = track.offset_ns ? *track.offset_ns : *device_offset_ns_;
    info.capture_ns += offset_ns;
    if (info.end_ns != 0) info.end_ns += offset_ns;
    info.stream_id = kOnlyStream;
    return true;
  }

  Rig rig_;
  std::vector<std::filesystem::path> files_;
  Problems problems_;
  std::atomic<bool> cancelled_ = false;
  std::optional<int64_t> expected_frames_ = 0;
  std::optional<int64_t> device_offset_ns_;  // Devices share this host's clock, which begins with their first frame.
  std::vector<Track> tracks_;
};

}  // namespace

VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options) {
  const RigSource& stream = rig.sources[static_cast<size_t>(source)];
  const RigCamera& camera = rig.cameras[static_cast<size_t>(stream.cameras.front())];
  const std::optional<Lens>& lens = camera.model.lens;
  return {.camera = stream.name,
          .size = stream.size,
          .format = stream.format,
          .stride = stream.stride,
          .color = camera.color,
          .chroma_siting = camera.model.chroma_siting,
          .keys = stream.video,
          .pixel_aspect = lens ? lens->focal_px[1] / lens->focal_px[0] : 1,
          .scale = options.scale,
          .rate_hz = options.rate_hz};
}

std::unique_ptr<Recording> open_file_recording(const RecordingOptions& options, OpenDevice open_device) {
  std::optional<Rig> rig = options.given_rig();
  if (!rig) refuse("--input needs a rig that describes the camera. Add --config RIG.");
  return std::make_unique<FileRecording>(std::move(*rig), options, open_device);
}

}  // namespace camwarp
