#include "selfdrive/recordings/replay.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "common/clock.h"
#include "common/error.h"
#include "common/stop_signal.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"
#include "selfdrive/recordings/cwlog/recorder_mark.h"
#include "selfdrive/recordings/progress.h"
#include "selfdrive/recordings/recording_kinds.h"

namespace camwarp {
namespace {

constexpr Timeout kTick{100};

// Asks `ready`, which waits for up to a tick, until it says yes. False if a signal came first.
template <typename Ready>
bool wait_for(std::string_view what, double timeout_s, Ready ready) {
  const int64_t start_ns = boottime_ns();
  for (bool said = false; !ready();) {
    if (stop_signalled()) return false;
    const double waited_s = static_cast<double>(boottime_ns() - start_ns) / kNsPerSecond;
    if (waited_s >= timeout_s) {
      throw std::runtime_error(
          fmt::format("gave up after {} s of waiting for {}. --timeout sets the limit.", timeout_s, what));
    }
    if (waited_s > 1 && !std::exchange(said, true)) log_info("waiting for {}", what);
  }
  return true;
}

// Keeps to the recorded times. After a delay it goes on from where it is, and does not rush to catch up.
class Pacer {
 public:
  // With no speed it never waits.
  Pacer(std::optional<double> speed, int64_t period_ns)
      : speed_(speed), longest_pause_ns_(std::max(5 * kNsPerSecond, 2 * period_ns)) {}

  void wait_until(int64_t play_ns) {
    if (!speed_) return;
    const int64_t step_ns = play_ns - last_play_ns_.value_or(play_ns);
    // Cameras are a little out of order among themselves; a long step back is another clock.
    if (step_ns < 0 && step_ns > -kNsPerSecond) return;
    const auto pause_ns =
        static_cast<int64_t>(static_cast<double>(std::clamp<int64_t>(step_ns, 0, longest_pause_ns_)) / *speed_);
    due_ns_ = last_play_ns_ ? std::max(due_ns_ + pause_ns, boottime_ns() - kMaxLagNs) : boottime_ns();
    last_play_ns_ = play_ns;
    for (int64_t left_ns; !stop_signalled() && (left_ns = due_ns_ - boottime_ns()) > 0;) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(std::chrono::nanoseconds(left_ns), kTick));
    }
  }

 private:
  static constexpr int64_t kMaxLagNs = 5 * kNsPerMs;

  std::optional<double> speed_;
  int64_t longest_pause_ns_;
  std::optional<int64_t> last_play_ns_;
  int64_t due_ns_ = 0;
};

std::optional<double> speed_of(const ReplayOptions& options, const Recording& recording) {
  if (options.input.rate_hz) return *options.input.rate_hz * static_cast<double>(recording.period_ns()) / kNsPerSecond;
  if (options.lossless || recording.is_live()) return options.speed;
  return options.speed.value_or(1);
}

void attach_to(FramePublisher& publisher, const Calibration& calibration) {
  if (calibration.id == 0) return publisher.attach_rig_pose(calibration.camera);
  publisher.attach_calibration(calibration);
}

// Plays one recording into the streams that the daemon reads.
class FramePlayer {
 public:
  FramePlayer(const Bus& bus, const ReplayOptions& options, std::unique_ptr<Recording> recording)
      : bus_(bus),
        options_(options),
        recording_(read_ahead(std::move(recording))),
        rig_(recording_->rig()),
        streams_(rig_.sources.size()) {}

  bool is_live() const { return recording_->is_live(); }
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
      open_stream(index);
      ++count;
    }
    return count;
  }

  // With `stamp_now`, frames are given this host's time, which lets live inputs be paired.
  template <typename OnFrame>
  void play(bool stamp_now, OnFrame on_frame) {
    for (Stream& stream : streams_) wait_for_daemon(stream);
    // A log or route brings its own calibrations, so the daemon's last one must not hold until the first of them.
    if (!options_.input.path.empty()) {
      for (const RigCamera& camera : rig_.cameras) attach({.camera = camera.name});
    }
    Pacer pacer(speed_of(options_, *recording_), recording_->period_ns());
    for (std::optional<RecordedItem> item; !stop_signalled() && !cancelled_ && (item = recording_->next());) {
      if (const auto* calibration = std::get_if<Calibration>(&*item)) {
        attach(*calibration);
      } else if (const auto* end = std::get_if<SourceEnd>(&*item)) {
        // Partners stop waiting for it. In a loop it will be back, and a consumer must not take this for the end.
        auto& publisher = streams_[static_cast<size_t>(end->source)].publisher;
        if (publisher && !end->resumes) static_cast<void>(publisher->finish({}));
      } else if (const auto& frame = std::get<RecordedFrame>(*item);
                 !frame.warm_up && streams_[static_cast<size_t>(frame.source)].publisher) {
        if (publish(frame, pacer, stamp_now)) on_frame();
      }
    }
    for (Stream& stream : streams_) {
      if (stream.publisher) static_cast<void>(stream.publisher->finish({}));
    }
    for (Stream& stream : streams_) finish(stream);
  }

  void cancel() {
    cancelled_ = true;
    recording_->cancel();
  }

 private:
  struct Stream {
    std::optional<FramePublisher> publisher;
    FrameLayout layout;
    std::optional<uint64_t> recorded_stream_id;
    std::map<std::string, Calibration> calibrations;
  };

  Stream& open_stream(int index) {
    const RigSource& source = rig_.sources[static_cast<size_t>(index)];
    Stream& stream = streams_[static_cast<size_t>(index)];
    stream.layout = FrameLayout::packed(source.size, source.format);
    stream.publisher.reset();
    stream.publisher.emplace(bus_, source.name, stream.layout, FramePublisherOptions{.lossless = options_.lossless});
    for (const auto& [camera, calibration] : stream.calibrations) attach_to(*stream.publisher, calibration);
    return stream;
  }

  void wait_for_daemon(Stream& stream) const {
    if (!stream.publisher) return;
    wait_for("the daemon to subscribe", options_.timeout_s, [&] { return stream.publisher->wait_for_daemon(kTick); });
  }

  void attach(const Calibration& calibration) {
    const RigCamera& camera = rig_.cameras[static_cast<size_t>(rig_.camera_index(calibration.camera))];
    Stream& stream = streams_[static_cast<size_t>(camera.source)];
    stream.calibrations[camera.name] = calibration;
    if (stream.publisher) attach_to(*stream.publisher, calibration);
  }

  bool publish(const RecordedFrame& frame, Pacer& pacer, bool stamp_now) {
    Stream& stream = streams_[static_cast<size_t>(frame.source)];
    // Where the camera restarted, so does its publisher. It sends no end, at which consumers would stop.
    if (std::exchange(stream.recorded_stream_id, frame.frame.info.stream_id).value_or(frame.frame.info.stream_id) !=
        frame.frame.info.stream_id) {
      if (options_.lossless) {
        wait_for("the daemon and its readers to take a frame", options_.timeout_s,
                 [&] { return stream.publisher->wait_until_read(kTick); });
      }
      wait_for_daemon(open_stream(frame.source));
    }
    FramePublisher& publisher = *stream.publisher;
    if (options_.lossless && !wait_for("the daemon and its readers to take a frame", options_.timeout_s,
                                       [&] { return publisher.wait_for_room(kTick); })) {
      return false;
    }
    copy_frame(frame.frame.layout, frame.frame.buffer.bytes, stream.layout, publisher.begin());
    pacer.wait_until(frame.play_ns);
    publisher.publish(
        {.frame_id = frame.frame.info.frame_id, .capture_ns = stamp_now ? boottime_ns() : frame.frame.info.capture_ns});
    return true;
  }

  void finish(Stream& stream) const {
    if (!stream.publisher) return;
    if (options_.lossless) {
      wait_for("the daemon and its readers to finish", options_.timeout_s,
               [&] { return stream.publisher->finish(kTick); });
    } else if (bus_.has_daemon()) {
      static_cast<void>(stream.publisher->finish(20 * kTick));  // The last frame's ring must outlive its reading.
    }
  }

  const Bus& bus_;
  const ReplayOptions& options_;
  std::unique_ptr<Recording> recording_;
  const Rig& rig_;
  std::vector<Stream> streams_;  // By source.
  std::atomic<bool> cancelled_ = false;
};

bool may_be_live(const std::string& input) {
  const std::string file = input.substr(input.find('=') + 1);
  std::error_code error;
  return file == "-" || input.find("://") != std::string::npos || std::filesystem::is_other(file, error);
}

// One player for all inputs; or, where some are live, one for each, so that a stalled camera holds up no other.
std::deque<FramePlayer> open_players(const Bus& bus, const ReplayOptions& options) {
  std::vector<RecordingOptions> parts{options.input};
  if (!options.lossless && std::ranges::any_of(options.input.inputs, may_be_live)) {
    parts.assign(options.input.inputs.size(), options.input);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].inputs = {options.input.inputs[i]};
    if (std::ranges::count_if(options.input.inputs, [](const std::string& input) { return input.ends_with("=-"); }) >
        1) {
      refuse("only one camera can read standard input; use named pipes");
    }
  }
  std::deque<FramePlayer> players;
  for (const RecordingOptions& part : parts) {
    std::unique_ptr<Recording> recording = open_recording(part);
    if (players.empty()) {
      for (const std::string& warning : recording->rig().warnings) log_warning("{}", warning);
    }
    players.emplace_back(bus, options, std::move(recording));
  }
  return players;
}

std::optional<RunningRig> wait_for_rig(const Bus& bus, double timeout_s) {
  StatusSubscriber daemon(bus);
  if (!bus.has_daemon()) log_info("waiting for a daemon on {}", bus.directory().string());
  if (!wait_for("camwarpd", timeout_s, [&] { return daemon.wait_for_rig(kTick) != nullptr; })) return std::nullopt;
  wait_for("a recorder to start", timeout_s, [&] {
    if (!is_recorder_starting(bus)) return true;
    std::this_thread::sleep_for(kTick / 10);
    return false;
  });
  return daemon.rig();
}

}  // namespace

int64_t replay_frames(const Bus& bus, const ReplayOptions& options) {
  std::deque<FramePlayer> players = open_players(bus, options);
  const std::optional<RunningRig> daemon = wait_for_rig(bus, options.timeout_s);
  if (!daemon) return 0;
  const Rig daemon_rig = parse_rig(rig_text(*daemon));
  int streams = 0;
  for (FramePlayer& player : players) streams += player.connect(*daemon, daemon_rig);
  if (streams == 0) refuse("the daemon, running {}, reads none of these cameras from the bus", daemon->file.name);

  const bool stamp_now = !options.lossless && (players.size() > 1 || !options.input.rate_hz) &&
                         std::ranges::any_of(players, &FramePlayer::is_live);
  Progress progress("frames", players.size() == 1 ? players.front().expected_frames() : std::nullopt);
  std::atomic<int64_t> frames = 0;
  const auto play = [&](FramePlayer& player) {
    try {
      player.play(stamp_now, [&] {
        ++frames;
        if (&player == &players.front()) progress.update(frames);
      });
    } catch (...) {
      for (FramePlayer& other : players) other.cancel();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < players.size(); ++i)
    others.push_back(std::async(std::launch::async, play, std::ref(players[i])));
  play(players.front());
  for (std::future<void>& other : others) other.get();
  return frames;
}

int64_t replay_tensors(const Bus& bus, const ReplayOptions& options) {
  if (options.input.rate_hz) refuse("recorded tensors keep their own times. Use --speed instead of --rate.");
  std::optional<RecordedTensors> tensors(options.input);
  RunningRig rig = tensors->log().first_rig();
  rig.frame_streams.clear();

  StatusPublisher status(bus);
  struct Output {
    size_t bytes;
    TensorPublisher publisher;
  };
  std::map<std::string, Output> outputs;
  for (const TensorInfo& info : describe_tensors(parse_rig(rig_text(rig)))) {
    outputs.emplace(info.output, Output{info.byte_count(), {bus, info.output, info.byte_count()}});
  }
  status.publish(rig);
  std::this_thread::sleep_for(kTick);  // Consumers of the newest tensor do not announce themselves, but soon reconnect.
  const auto wait = [&](std::string_view what, auto ready) {
    return wait_for(what, options.timeout_s, [&] {
      status.serve();
      return ready();
    });
  };
  for (auto& entry : outputs)
    wait("consumers to subscribe", [&] { return entry.second.publisher.wait_for_room(kTick); });

  Pacer pacer(options.lossless ? options.speed : options.speed.value_or(1), 0);
  Progress progress("tensors", std::nullopt);
  int64_t count = 0;
  for (Tensor tensor; !stop_signalled();) {
    if (!tensors->next(tensor)) {
      if (!options.input.loop || count == 0) break;
      tensors.emplace(options.input);
      continue;
    }
    const auto output = outputs.find(tensor.info.output);
    if (output == outputs.end() || output->second.bytes != tensor.bytes.size()) {
      refuse("output \"{}\" changes with the daemon's rig during this log. Replay its segment files one by one.",
             tensor.info.output);
    }
    TensorPublisher& publisher = output->second.publisher;
    if (options.lossless && !wait("a consumer to take a tensor", [&] { return publisher.wait_for_room(kTick); })) break;
    std::ranges::copy(tensor.bytes, publisher.begin().begin());
    pacer.wait_until(tensor.info.publish_ns);
    // Publish times are moved to the present, so that consumers see the latency of the recorded run.
    for (TensorSource& source : tensor.info.sources) source.publish_ns += boottime_ns() - tensor.info.publish_ns;
    tensor.info.lossless = options.lossless;
    publisher.publish(tensor.info);
    status.serve();
    progress.update(++count);
  }
  for (auto& entry : outputs) entry.second.publisher.finish();
  for (auto& entry : outputs) wait("consumers to finish", [&] { return entry.second.publisher.finish(kTick); });
  if (!options.lossless) std::this_thread::sleep_for(kTick);  // The last tensor's ring must outlive its reading.
  if (count == 0 && !stop_signalled()) refuse("{} holds no tensor in that range", options.input.path);
  return count;
}

}  // namespace camwarp
