#include "selfdrive/recordings/cwlog/recorder.h"

#include <poll.h>

#include <algorithm>
#include <future>

#include "common/log.h"
#include "common/text.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "msgs/tensors.h"
#include "selfdrive/recordings/cwlog/log_queue.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/recording.h"
#include "selfdrive/rig/running_rig.h"
#include "selfdrive/sources/openpilot/vision_feed.h"

namespace camwarp {
namespace {

// Over a second of two comma cameras.
constexpr size_t kQueueBytes = size_t{256} << 20;
constexpr Timeout kTick{100};
constexpr const char* kMissed = "recorder fell behind";

template <typename Subscriber>
struct Stream {
  Subscriber subscriber;
  int64_t recorded = 0;
  uint64_t drops_marked = 0;
  bool lossless = false;
};

// VisionIPC frames never come over the bus, so the recorder reads their server as the daemon does.
struct VisionStreamFeed {
  VisionIpcSource source;
  std::unique_ptr<FrameFeed> feed = openpilot::make_vision_feed(source);

  const StreamCounts& counts() const { return feed->counts(); }
};

// Copies from the bus into the queue, and does nothing that could wait for the disk.
class BusReader {
 public:
  BusReader(const Bus& bus, const RecorderOptions& options, LogQueue& queue)
      : bus_(bus), options_(options), queue_(queue), status_(bus, StatusSubscriber::Role::kAwaited) {}

  void run() {
    if (!bus_.has_daemon()) log_info("waiting for a daemon on {}", bus_.directory().string());
    while (!options_.stop.stop_requested() && !is_done() && !queue_.finished()) {
      if (!take_round(true)) wait();
      if (tensor_count_ > 0 && options_.on_headway) options_.on_headway({"tensor", tensor_count_});
    }
    // The frames of the last tensors may not have been read yet.
    for (int round = 0; round < kMaxSlots && take_round(false); ++round) {
    }
  }

 private:
  bool is_done() {
    if (!start_ns_) return false;
    if (options_.seconds && static_cast<double>(boottime_ns() - *start_ns_) >= *options_.seconds * kNsPerSecond)
      return true;
    if (std::ranges::all_of(tensors_, [&](const auto& entry) { return is_full(entry.second); })) return true;
    // A live camera that ends may be back; a lossless replay is a job with an end.
    const auto has_ended = [](const auto& entry) { return entry.second.lossless && entry.second.subscriber.ended(); };
    if (std::ranges::none_of(tensors_, has_ended)) return false;
    end_ns_ = end_ns_.value_or(boottime_ns());
    const auto is_over = [&](const auto& entry) {
      const auto& stream = entry.second;
      return has_ended(entry) ||
             (stream.recorded == 0 && (stream.subscriber.ended() || !stream.subscriber.has_publisher()));
    };
    return std::ranges::all_of(frames_, is_over) &&
           std::ranges::all_of(tensors_, [&](const auto& entry) { return is_over(entry) || is_silent(entry.first); });
  }

  // Whether the daemon says that it has made none since we began. Otherwise its first may still be on the way.
  bool is_silent(const std::string& output) const {
    const std::optional<Status>& status = status_.status();
    if (!status || status->publish_ns < end_ns_) return false;
    const auto found = std::ranges::find(status->outputs, output, &OutputStatus::name);
    return found == status->outputs.end() || found->tensors == 0 || status->publish_ns - found->age_ns < start_ns_;
  }

  bool is_full(const Stream<TensorSubscriber>& stream) const {
    return options_.frames && stream.recorded >= *options_.frames;
  }

  void wait() const {
    std::vector<pollfd> fds{{status_.fd(), POLLIN, 0}};
    for (const auto& [name, stream] : frames_) fds.push_back({stream.subscriber.fd(), POLLIN, 0});
    for (const auto& [name, stream] : tensors_) fds.push_back({stream.subscriber.fd(), POLLIN, 0});
    int64_t wait_ns = std::chrono::nanoseconds(kTick).count();
    for (const auto& [name, stream] : vision_) {
      wait_ns = std::clamp<int64_t>(stream.subscriber.feed->due_ns() - boottime_ns(), 0, wait_ns);
    }
    const timespec timeout{0, wait_ns};
    ::ppoll(fds.data(), fds.size(), &timeout, nullptr);
  }

  // One from each stream in turn, so that none starves. False if there was nothing.
  bool take_round(bool with_tensors) {
    take_status();
    bool any = false;
    for (auto& [name, stream] : frames_) any = take_frame(name, stream) || any;
    for (auto& [name, stream] : vision_) any = take_frame(name, stream) || any;
    for (auto& [name, stream] : tensors_) any = (with_tensors && take_tensor(name, stream)) || any;
    return any;
  }

  void take_status() {
    for (StatusSubscriber::Update update; (update = status_.next()) != StatusSubscriber::Update::kNone;) {
      if (update == StatusSubscriber::Update::kRig) follow(*status_.rig());
      if (update == StatusSubscriber::Update::kCalibration && start_ns_) queue_.push({status_.calibration()});
    }
  }

  // In a log, a rig lists the frame streams that are recorded.
  void follow(RunningRig rig) {
    if (!options_.with_frames) rig.frame_streams.clear();
    std::erase_if(frames_, [&](const auto& entry) { return std::ranges::count(rig.frame_streams, entry.first) == 0; });
    std::erase_if(tensors_,
                  [&](const auto& entry) { return std::ranges::count(rig.tensor_streams, entry.first) == 0; });
    for (const std::string& name : rig.frame_streams) {
      if (!frames_.contains(name))
        frames_.emplace(name, Stream<FrameSubscriber>{{bus_, name, {.delivery = Delivery::kEvery}}});
    }
    for (const std::string& name : rig.tensor_streams) {
      if (!tensors_.contains(name)) {
        tensors_.emplace(name, Stream<TensorSubscriber>{{bus_, name, {.delivery = Delivery::kEvery, .max_age = {}}}});
      }
    }
    if (options_.with_frames) follow_vision_streams(rig);
    log_info("recording {} and {} of {}", counted(tensors_.size(), "output"),
             counted(rig.frame_streams.size(), "camera"), rig.file.name);
    queue_.push({std::move(rig)});
    status_.say_ready();
    start_ns_ = start_ns_.value_or(boottime_ns());
  }

  void follow_vision_streams(RunningRig& rig) {
    auto old = std::exchange(vision_, {});
    for (const RigSource& source : rig_of(rig).sources) {
      if (!source.visionipc) continue;
      rig.frame_streams.push_back(source.name);
      if (auto kept = old.extract(source.name); kept && kept.mapped().subscriber.source == source.visionipc) {
        vision_.insert(std::move(kept));
      } else {
        vision_.emplace(source.name, Stream<VisionStreamFeed>{{*source.visionipc}});
      }
    }
  }

  template <typename Subscriber>
  void mark_drops(const std::string& name, Stream<Subscriber>& stream) {
    const uint64_t dropped = stream.subscriber.counts().dropped();
    const uint64_t count = dropped - std::exchange(stream.drops_marked, dropped);
    if (count > 0) queue_.push({LogGap{name, !std::is_same_v<Subscriber, TensorSubscriber>, count, kMissed}});
  }

  bool take_frame(const std::string& name, Stream<FrameSubscriber>& stream) {
    const std::optional<Frame> frame = stream.subscriber.next();
    mark_drops(name, stream);
    if (!frame) return false;
    queue_frame(name, *frame);
    stream.subscriber.acknowledge(frame->info);
    stream.lossless = frame->info.lossless;
    ++stream.recorded;
    return true;
  }

  bool take_frame(const std::string& name, Stream<VisionStreamFeed>& stream) {
    std::optional<Frame> frame = stream.subscriber.feed->next(boottime_ns());
    mark_drops(name, stream);
    if (!frame) return false;
    frame->info.sequence = kNotFromBus;
    queue_frame(name, *frame);
    return true;
  }

  void queue_frame(const std::string& name, const Frame& frame) {
    // Padding is left out: it may hold anything, and no tensor depends on it.
    const FrameLayout packed = without_padding(frame.layout);
    std::vector<uint8_t> bytes(packed.end());
    {
      const DmaBufRead reading(frame.buffer.dma_buf_fd);
      copy_frame(frame.layout, frame.buffer.bytes, packed, bytes);
    }
    if (frame.intact()) {
      queue_.push({LoggedFrame{name, frame.info, packed}, std::move(bytes)}, frame.info.lossless);
    } else {
      queue_.push({LogGap{name, true, 1, kMissed}});
    }
  }

  bool take_tensor(const std::string& name, Stream<TensorSubscriber>& stream) {
    Tensor tensor;
    const bool received = stream.subscriber.receive(tensor, {});
    if (is_full(stream)) return received;
    mark_drops(name, stream);
    if (!received) return false;
    stream.lossless = tensor.info.lossless;
    queue_.push({LoggedTensor{std::move(tensor.info)}, std::move(tensor.bytes)}, stream.lossless);
    ++stream.recorded;
    ++tensor_count_;
    return true;
  }

  const Bus& bus_;
  const RecorderOptions& options_;
  LogQueue& queue_;
  StatusSubscriber status_;
  std::map<std::string, Stream<FrameSubscriber>> frames_;
  std::map<std::string, Stream<VisionStreamFeed>> vision_;
  std::map<std::string, Stream<TensorSubscriber>> tensors_;
  std::optional<int64_t> start_ns_;
  std::optional<int64_t> end_ns_;  // When the first stream of a lossless replay ended.
  int64_t tensor_count_ = 0;
};

void write_all(LogQueue& queue, LogWriter& log) {
  try {
    while (!queue.finished()) {
      if (std::optional<LogQueue::Entry> entry = queue.pop(kTick))
        log.write(std::move(entry->record), entry->bytes, boottime_ns());
      log.tick(boottime_ns());
    }
    log.close(boottime_ns());
  } catch (...) {
    // Ends the reader too, which may be waiting for room.
    for (queue.close(); queue.pop({});) {
    }
    throw;
  }
}

}  // namespace

void record_bus(const Bus& bus, const RecorderOptions& options, LogWriter& log) {
  LogQueue queue(kQueueBytes);
  std::future<void> writer = std::async(std::launch::async, write_all, std::ref(queue), std::ref(log));
  try {
    BusReader(bus, options, queue).run();
  } catch (...) {
    queue.close();
    throw;
  }
  queue.close();
  writer.get();
}

}  // namespace camwarp
