#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <set>

#include "common/clock.h"
#include "common/error.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "selfdrive/pipeline/group_shape.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/play/open.h"
#include "selfdrive/recordings/play/replay_waits.h"
#include "selfdrive/recordings/play/wrappers.h"
#include "selfdrive/rig/running_rig.h"

namespace camwarp {
namespace {

constexpr std::string_view kReadersToTake = "the daemon and its readers to take a frame";

// Where the capture times that are published come from.
enum class Timing : uint8_t {
  kRecorded,
  kLive,        // A camera's, which its reader has put on this host's clock.
  kBesideLive,  // A file that is played beside cameras gets this host's time too, so that they can be paired.
};

// Plays one recording into the streams that the daemon reads.
class FramePlayer final : public RecordingSink {
 public:
  FramePlayer(const Bus& bus, const ReplayOptions& options, std::unique_ptr<Recording> recording, Timing timing)
      : bus_(bus),
        options_(options),
        timing_(timing),
        // A live frame that waited in a queue would be old.
        recording_(timing == Timing::kLive ? std::move(recording) : read_ahead(std::move(recording))),
        rig_(recording_->rig()),
        pacer_(speed(), recording_->period_ns(), options.input.stop),
        streams_(rig_.sources.size()) {}

  std::optional<int64_t> expected_frames() const { return recording_->expected_frames(); }

  // Returns how many of its sources the daemon reads.
  int connect(const RunningRig& daemon, const Rig& daemon_rig) {
    int count = 0;
    for (const int index : recording_->sources()) {
      const RigSource& source = rig_.sources[static_cast<size_t>(index)];
      if (std::ranges::count(daemon.frame_streams, source.name) == 0) {
        log_warning("the daemon does not read a camera \"{}\" from the bus, so it is left out", source.name);
        continue;
      }
      if (const Size size = daemon_rig.sources[static_cast<size_t>(daemon_rig.source_index(source.name))].size;
          size != source.size) {
        refuse(
            "camera \"{}\" is {}x{} here but {}x{} in the daemon's rig. Start the daemon with this rig (`camwarp info "
            "LOG_OR_ROUTE --rig` prints it), or replay with the daemon's rig file as --config, and --scale.",
            source.name, source.size.width, source.size.height, size.width, size.height);
      }
      Stream& stream = streams_[static_cast<size_t>(index)];
      stream.layout = FrameLayout::packed(source.size, source.format);
      stream.publisher.emplace(
          bus_, source.name, stream.layout,
          FramePublisherOptions{.lossless = options_.lossless, .replayed = timing_ != Timing::kLive});
      ++count;
    }
    find_partners(daemon_rig);
    return count;
  }

  void run(std::function<void()> on_frame) {
    on_frame_ = std::move(on_frame);
    for (Stream& stream : streams_) {
      if (!stream.publisher) continue;
      wait_for("the daemon to subscribe", options_,
               [&](Timeout wait) { return stream.publisher->wait_for_daemon(wait); });
    }
    // A log or route brings its own calibrations, so the daemon's last one must not hold until the first of them.
    if (!options_.input.path.empty()) {
      for (const RigCamera& camera : rig_.cameras) take(Calibration{.camera = camera.name});
    }
    play(*recording_, *this);
    for (int source = 0; source < std::ssize(streams_); ++source) take(SourceEnd{source});
    for (Stream& stream : streams_) wait_until_finished(stream);
  }

  void cancel() {
    cancelled_ = true;
    recording_->cancel();
  }

 private:
  struct Stream {
    std::optional<FramePublisher> publisher;
    FrameLayout layout;
    std::optional<FrameInfo> last;  // As recorded.
    std::set<Stream*> partners;     // Those whose frames the daemon pairs with this one's.
    bool ended = false;
  };

  std::optional<double> speed() const {
    if (timing_ == Timing::kLive) return std::nullopt;
    if (const std::optional<double> rate_hz = options_.input.rate_hz) {
      return *rate_hz * static_cast<double>(recording_->period_ns()) / kNsPerSecond;
    }
    return options_.lossless ? options_.speed : options_.speed.value_or(1);
  }

  void find_partners(const Rig& daemon_rig) {
    for (const GroupShape& group : group_shapes(daemon_rig)) {
      std::vector<Stream*> members;
      for (const int source : group.sources) {
        const int own = rig_.find_source(daemon_rig.sources[static_cast<size_t>(source)].name);
        if (own >= 0 && streams_[static_cast<size_t>(own)].publisher)
          members.push_back(&streams_[static_cast<size_t>(own)]);
      }
      for (Stream* member : members) {
        member->partners.insert(members.begin(), members.end());
        member->partners.erase(member);
      }
    }
  }

  bool has_enough() const override { return cancelled_ || options_.input.stop.stop_requested(); }

  void take(const Calibration& calibration) override {
    const RigCamera& camera = rig_.cameras[static_cast<size_t>(rig_.camera_index(calibration.camera))];
    std::optional<FramePublisher>& publisher = streams_[static_cast<size_t>(camera.source)].publisher;
    if (!publisher) return;
    if (calibration.id == 0) return publisher->attach_rig_pose(calibration.camera);
    publisher->attach_calibration(calibration);
  }

  // Partners stop waiting for it. In a loop it will be back, and a consumer must not take this for the end.
  void take(const SourceEnd& end) override {
    Stream& stream = streams_[static_cast<size_t>(end.source)];
    if (!stream.publisher || end.resumes) return;
    stream.ended = true;
    static_cast<void>(stream.publisher->finish({}));
  }

  void take(const RigChange& /*change*/) override { throw std::logic_error("a replay keeps its first rig"); }

  void take(const RecordedFrame& recorded) override {
    Stream& stream = streams_[static_cast<size_t>(recorded.source)];
    if (recorded.warm_up || !stream.publisher) return;
    FramePublisher& publisher = *stream.publisher;
    const Frame& frame = recorded.frame;
    FrameInfo info = frame.info;

    // Where the camera restarted, so does its stream. That sends no end, at which consumers would stop.
    const FrameLayout layout = without_padding(frame.layout);
    const FrameInfo last = std::exchange(stream.last, info).value_or(info);
    if (layout != stream.layout || info.stream_id != last.stream_id || info.capture_ns < last.capture_ns) {
      if (last != info) promise_to_partners(stream, kNever);
      if (!wait_if_lossless([&](Timeout wait) { return publisher.wait_until_read(wait); })) return;
      publisher.restart(stream.layout = layout);
    }
    promise_to_partners(stream, info.capture_ns);
    if (!wait_if_lossless([&](Timeout wait) { return publisher.wait_for_room(wait); })) return;

    copy_frame(frame.layout, frame.buffer.bytes, stream.layout, publisher.begin());
    pacer_.wait_until(recorded.play_ns);
    if (timing_ == Timing::kBesideLive) info = {.frame_id = info.frame_id, .capture_ns = boottime_ns()};
    publisher.publish(info);
    on_frame_();
  }

  static void promise_to_partners(const Stream& stream, int64_t nothing_before_ns) {
    for (Stream* partner : stream.partners) {
      if (!partner->ended) partner->publisher->promise_nothing_before(nothing_before_ns);
    }
  }

  bool wait_if_lossless(const std::function<bool(Timeout)>& ready) const {
    return !options_.lossless || wait_for(kReadersToTake, options_, ready);
  }

  // The last frame's ring must outlive its reading.
  void wait_until_finished(Stream& stream) const {
    if (!stream.publisher) return;
    if (options_.lossless) {
      wait_for("the daemon and its readers to finish", options_,
               [&](Timeout wait) { return stream.publisher->finish(wait); });
    } else if (bus_.has_daemon()) {
      static_cast<void>(stream.publisher->finish(kPatienceWithWatchers));
    }
  }

  const Bus& bus_;
  const ReplayOptions& options_;
  Timing timing_;
  std::unique_ptr<Recording> recording_;
  const Rig& rig_;
  Pacer pacer_;
  std::vector<Stream> streams_;  // By source.
  std::function<void()> on_frame_;
  std::atomic<bool> cancelled_ = false;
};

bool is_standard_input(const Input& input) { return input.files.front() == "-"; }

bool is_pipe(const Input& input) {
  std::error_code error;
  return is_standard_input(input) || std::filesystem::is_fifo(input.files.front(), error);
}

bool may_be_live(const Input& input) {
  const std::string& file = input.files.front();
  std::error_code error;
  return is_standard_input(input) || file.find("://") != std::string::npos || std::filesystem::is_other(file, error);
}

// One player for all inputs; or, where some are live, one for each, so that a stalled camera holds up no other.
std::deque<FramePlayer> open_players(const Bus& bus, const ReplayOptions& options) {
  options.input.check();
  const std::vector<Input>& inputs = options.input.inputs;
  if (std::ranges::count_if(inputs, is_standard_input) > 1) {
    refuse("only one camera can read standard input; use named pipes");
  }
  // A lone pipe that is given a pace has a file behind it, and no camera.
  const bool is_paced_pipe = inputs.size() == 1 && is_pipe(inputs.front()) && (options.input.rate_hz || options.speed);
  RecordingOptions part = options.input;
  part.keep_first_rig = true;
  part.real_time = !options.lossless && !is_paced_pipe && std::ranges::any_of(inputs, may_be_live);

  std::vector<std::unique_ptr<Recording>> recordings;
  for (size_t i = 0; i < (part.real_time ? inputs.size() : 1); ++i) {
    if (part.real_time) part.inputs = {inputs[i]};
    recordings.push_back(open_recording(part));
  }
  for (const std::string& warning : recordings.front()->rig().warnings) log_warning("{}", warning);
  const bool any_live = part.real_time && std::ranges::any_of(recordings, &Recording::is_live);
  std::deque<FramePlayer> players;
  for (std::unique_ptr<Recording>& recording : recordings) {
    const Timing timing = !any_live ? Timing::kRecorded : recording->is_live() ? Timing::kLive : Timing::kBesideLive;
    players.emplace_back(bus, options, std::move(recording), timing);
  }
  return players;
}

std::optional<RunningRig> wait_for_rig(const Bus& bus, const ReplayOptions& options) {
  StatusSubscriber daemon(bus);
  if (!bus.has_daemon()) log_info("waiting for a daemon on {}", bus.directory().string());
  const bool is_ready =
      wait_for("camwarpd", options, [&](Timeout wait) { return daemon.wait_for_rig(wait) != nullptr; }) &&
      wait_for("a recorder to start", options, [&](Timeout wait) { return daemon.wait_for_awaited(wait); });
  return is_ready ? daemon.rig() : std::nullopt;
}

}  // namespace

int64_t replay_frames(const Bus& bus, const ReplayOptions& options) {
  std::deque<FramePlayer> players = open_players(bus, options);
  const std::optional<RunningRig> daemon = wait_for_rig(bus, options);
  if (!daemon) return 0;
  const Rig daemon_rig = rig_of(*daemon);
  int streams = 0;
  for (FramePlayer& player : players) streams += player.connect(*daemon, daemon_rig);
  if (streams == 0) refuse("the daemon, running {}, reads none of these cameras from the bus", daemon->file.name);

  const std::optional<int64_t> expected = players.size() == 1 ? players.front().expected_frames() : std::nullopt;
  std::atomic<int64_t> frames = 0;
  const auto run = [&](FramePlayer& player) {
    try {
      player.run([&] {
        ++frames;
        if (options.on_headway && &player == &players.front()) options.on_headway({"frame", frames, expected});
      });
    } catch (...) {
      for (FramePlayer& other : players) other.cancel();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < players.size(); ++i) {
    others.push_back(std::async(std::launch::async, run, std::ref(players[i])));
  }
  run(players.front());
  for (std::future<void>& other : others) other.get();
  return frames;
}

}  // namespace camwarp
