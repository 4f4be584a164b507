#include "selfdrive/recordings/video/file_recording.h"

#include <algorithm>
#include <atomic>

#include "common/error.h"

namespace camwarp {
namespace {

struct NamedInput {
  int source;
  std::string file;
};

NamedInput parse_input(const Rig& rig, const Input& input) {
  const std::string &name = input.camera, &text = input.files.front();
  if (input.files.size() > 1) refuse("camera \"{}\" has two inputs; give one", name);
  if (name.empty()) {
    if (rig.sources.size() == 1) return {0, text};
    refuse("--input {} does not say whose frames these are. Write it as {}={}.", text, rig.sources.front().name, text);
  }
  if (const int camera = rig.find_camera(name); camera >= 0 && rig.find_source(name) < 0) {
    const std::string& source = rig.sources[static_cast<size_t>(rig.cameras[static_cast<size_t>(camera)].source)].name;
    refuse("camera \"{}\" is a tile of \"{}\". Give the whole frames, as --input {}=FILE.", name, source, source);
  }
  return {rig.source_index(name), text};
}

// One file for each source, all beginning at time 0, merged by time.
class FileRecording final : public Recording {
 public:
  FileRecording(Rig rig, const RecordingOptions& options) : rig_(std::move(rig)) {
    std::vector<NamedInput> inputs;
    for (const Input& text : options.inputs) {
      NamedInput input = parse_input(rig_, text);
      for (const NamedInput& earlier : inputs) {
        if (earlier.source == input.source) {
          refuse("camera \"{}\" has two inputs; give one", rig_.sources[static_cast<size_t>(input.source)].name);
        }
        if (earlier.file == "-" && input.file == "-")
          refuse("only one camera can read standard input; use named pipes");
      }
      inputs.push_back(std::move(input));
    }
    // The order of the flags must not decide the order of frames with equal times.
    std::ranges::sort(inputs, {}, &NamedInput::source);
    for (const NamedInput& input : inputs) {
      VideoOptions video = video_options(rig_, input.source, options);
      video.stopped = [this, stop = options.stop] { return cancelled_ || stop.stop_requested(); };
      files_.emplace_back(input.file == "-" ? "/dev/stdin" : input.file);
      Track& track = tracks_.emplace_back(Track{input.source, open_video(input.file, video, problems_)});
      const std::optional<int64_t> count = track.video->frame_count();
      expected_frames_ = count && expected_frames_ ? std::optional(*expected_frames_ + *count) : std::nullopt;
    }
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
      if (!track.head) track.head = track.video->next();
      if (!track.head) {
        track.ended = true;
        return SourceEnd{track.source};
      }
      if (earliest == nullptr || track.head->info.capture_ns < earliest->head->info.capture_ns) earliest = &track;
    }
    if (earliest == nullptr) return std::nullopt;
    Frame frame = *std::exchange(earliest->head, std::nullopt);
    frame.info.stream_id = kOnlyStream;
    return RecordedFrame{.source = earliest->source, .play_ns = frame.info.capture_ns, .frame = std::move(frame)};
  }

 private:
  struct Track {
    int source;
    std::unique_ptr<VideoReader> video;
    std::optional<Frame> head;
    bool ended = false;
  };

  Rig rig_;
  std::vector<std::filesystem::path> files_;
  Problems problems_;
  std::atomic<bool> cancelled_ = false;
  std::optional<int64_t> expected_frames_ = 0;
  std::vector<Track> tracks_;
};

}  // namespace

VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options) {
  const RigSource& stream = rig.sources[static_cast<size_t>(source)];
  const RigCamera& camera = rig.cameras[static_cast<size_t>(stream.cameras.front())];
  return {.camera = stream.name,
          .size = stream.size,
          .raw_format = stream.format,
          .color = camera.color,
          .chroma_siting = camera.model.chroma_siting,
          .scale = options.scale,
          .rate_hz = options.rate_hz};
}

std::unique_ptr<Recording> open_file_recording(const RecordingOptions& options) {
  std::optional<Rig> rig = options.given_rig();
  if (!rig) refuse("--input needs a rig that describes the camera. Add --config RIG.");
  return std::make_unique<FileRecording>(std::move(*rig), options);
}

}  // namespace camwarp
