#include "selfdrive/recordings/ros/bag_recording.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "common/clock.h"
#include "selfdrive/recordings/ros/camera_info.h"
#include "selfdrive/recordings/ros/pictures.h"
#include "selfdrive/recordings/video/file_recording.h"

namespace camwarp::ros {
namespace {

// How far one camera's messages may run ahead of another's, and still be put in order.
constexpr size_t kMostWaiting = 16;
constexpr int64_t kLatestSecondStampNs = 60 * kNsPerSecond;

class BagRecording final : public Recording {
 public:
  BagRecording(std::unique_ptr<Bag> bag, Rig rig, const RecordingOptions& options)
      : bag_(std::move(bag)), rig_(std::move(rig)) {
    std::vector<std::string> offered, selected;
    for (const auto& [topic, type] : bag_->topics()) {
      if (is_picture(type)) offered.push_back(topic);
    }
    if (offered.empty()) refuse("{} has no Image or CompressedImage", bag_->name());
    std::vector<std::string> absent;
    for (int index = 0; index < std::ssize(rig_.sources); ++index) {
      const RigSource& source = rig_.sources[static_cast<size_t>(index)];
      const bool is_obvious = rig_.sources.size() == 1 && offered.size() == 1;
      const std::string topic = source.ros ? absolute_topic(source.ros->topic) : is_obvious ? offered[0] : "";
      if (std::ranges::count(offered, topic) == 0) {
        absent.push_back(source.ros ? fmt::format("camera \"{}\" has the topic {}", source.name, topic)
                                    : fmt::format("camera \"{}\" has no `ros: {{topic: ...}}`", source.name));
        continue;
      }
      const Track& track =
          tracks_.emplace_back(index, topic, info_topic_of(source, topic), video_options(rig_, index, options));
      selected.insert(selected.end(), {track.topic, track.info_topic});
    }
    if (!absent.empty()) {
      const std::string text = fmt::format("{}, and the pictures in {} are on {}", fmt::join(absent, ", "),
                                           bag_->name(), fmt::join(offered, ", "));
      if (tracks_.empty()) refuse("{}. `python -m camwarp.bags rig BAG` writes a rig that fits.", text);
      problems_.report("{}", text);
    }
    bag_->select(selected);

    fill_to(2);
    const std::deque<Waiting>& first = tracks_.front().waiting;
    if (first.size() >= 2 && first[1].stamp_ns > first[0].stamp_ns) period_ns_ = first[1].stamp_ns - first[0].stamp_ns;
  }

  const Rig& rig() const override { return rig_; }
  std::vector<int> sources() const override {
    std::vector<int> sources;
    for (const Track& track : tracks_) sources.push_back(track.source);
    return sources;
  }
  std::vector<std::filesystem::path> files() const override { return bag_->files(); }
  int64_t period_ns() const override { return period_ns_; }
  bool may_read_ahead() const override { return false; }
  const Problems& problems() const override { return problems_; }

  std::optional<RecordedItem> next() override {
    while (true) {
      fill_to(2);
      Track* earliest = nullptr;
      for (Track& track : tracks_) {
        if (track.waiting.empty() && ended_ && !std::exchange(track.ended, true)) return SourceEnd{track.source};
        if (track.waiting.empty()) continue;
        if (earliest == nullptr || track.waiting.front().stamp_ns < earliest->waiting.front().stamp_ns)
          earliest = &track;
      }
      if (earliest == nullptr) return std::nullopt;
      if (std::optional<RecordedFrame> frame = take(*earliest)) return *std::move(frame);
    }
  }

 private:
  struct Waiting {
    std::shared_ptr<const BagMessage> message;
    uint64_t index;
    int64_t stamp_ns;
  };

  struct Track {
    Track(int source_index, const std::string& image_topic, std::string lens_topic, const VideoOptions& options)
        : source(source_index), topic(image_topic), info_topic(std::move(lens_topic)), pictures(options, image_topic) {}

    int source;
    std::string topic;
    std::string info_topic;
    PictureReader pictures;
    std::deque<Waiting> waiting;
    uint64_t count = 0;
    std::optional<CameraInfo> info;
    bool told_of_stamps = false;
    bool told_of_lens = false;
    bool ended = false;
  };

  // Reads until each camera has that many messages waiting, or one has too many.
  void fill_to(size_t count) {
    const auto waiting = [](const Track& track) { return track.waiting.size(); };
    while (!ended_ && waiting(*std::ranges::min_element(tracks_, {}, waiting)) < count &&
           waiting(*std::ranges::max_element(tracks_, {}, waiting)) < kMostWaiting) {
      read();
    }
  }

  void read() {
    std::optional<BagMessage> taken = bag_->next(problems_);
    ended_ = !taken;
    if (ended_) return;
    const auto message = std::make_shared<const BagMessage>(*std::move(taken));
    for (Track& track : tracks_) {
      try {
        if (is_picture(message->type) && message->topic == track.topic) queue(track, message);
        if (message->type == Type::kCameraInfo && message->topic == track.info_topic) compare_lens(track, *message);
      } catch (const BadMessage& damage) {
        problems_.report("a message on {} is left out: {}", message->topic, damage.what());
      }
    }
  }

  void queue(Track& track, const std::shared_ptr<const BagMessage>& message) {
    const uint64_t index = track.count++;
    const int64_t stamp_ns = parse_header(message->serialized()).stamp_ns;
    // A first stamp of 0 may be true, as at the start of a simulation. The second message shows whether it is.
    if (index == 1 && !track.waiting.empty() && track.waiting.front().stamp_ns == 0 &&
        (stamp_ns == 0 || stamp_ns > kLatestSecondStampNs)) {
      track.waiting.front().stamp_ns = time_of_unstamped(track, *track.waiting.front().message);
    }
    track.waiting.push_back(
        {message, index, stamp_ns == 0 && index > 0 ? time_of_unstamped(track, *message) : stamp_ns});
  }

  int64_t time_of_unstamped(Track& track, const BagMessage& message) {
    if (!std::exchange(track.told_of_stamps, true)) {
      problems_.report("messages on {} have no stamps, and get the times at which they were logged", track.topic);
    }
    return message.logged_ns;
  }

  void compare_lens(Track& track, const BagMessage& message) {
    const RigSource& source = rig_.sources[static_cast<size_t>(track.source)];
    const CameraModel& camera = rig_.cameras[static_cast<size_t>(source.cameras.front())].model;
    CameraInfo info = parse_camera_info(message.serialized());
    if (camera.size != source.size || track.told_of_lens || track.info == info) return;
    const std::string difference = disagreement(camera, info, is_rectified(track.topic));
    track.told_of_lens = !difference.empty();
    if (track.told_of_lens) log_warning("camera \"{}\": {}", source.name, difference);
    track.info = std::move(info);
  }

  std::optional<RecordedFrame> take(Track& track) {
    const Waiting head = std::move(track.waiting.front());
    track.waiting.pop_front();
    try {
      Frame frame = track.pictures.read(parse_picture(head.message->serialized()));
      if (!frame.buffer.owner) frame.buffer.owner = head.message;
      frame.info = {.frame_id = head.index, .capture_ns = head.stamp_ns, .stream_id = kOnlyStream};
      play_ns_ = std::max(play_ns_, head.message->logged_ns);
      return RecordedFrame{.source = track.source, .play_ns = play_ns_, .frame = std::move(frame)};
    } catch (const BadMessage& damage) {
      problems_.report("frame {} on {} is left out: {}", head.index, track.topic, damage.what());
      return std::nullopt;
    } catch (const InputError& error) {
      refuse("frame {} on {}: {}", head.index, track.topic, error.what());
    }
  }

  std::unique_ptr<Bag> bag_;
  Rig rig_;
  Problems problems_;
  std::deque<Track> tracks_;
  int64_t period_ns_ = static_cast<int64_t>(kNsPerSecond / kDefaultRateHz);
  int64_t play_ns_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Recording> open_bag_recording(std::unique_ptr<Bag> bag, const RecordingOptions& options) {
  std::optional<Rig> rig = options.given_rig();
  if (!rig) refuse("a bag needs a rig. `python -m camwarp.bags rig {}` writes one.", bag->name());
  return std::make_unique<BagRecording>(std::move(bag), *std::move(rig), options);
}

}  // namespace camwarp::ros
