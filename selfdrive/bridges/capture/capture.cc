#include "selfdrive/bridges/capture/capture.h"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>
#include <utility>

#include "common/log.h"
#include "selfdrive/bridges/capture/camera_stream.h"

namespace camwarp {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryInterval = 200ms;
// A triggered camera may pause for as long as it likes, and loses nothing by being opened again.
constexpr auto kLongestStall = 4s;

// One camera, through all its absences.
class KeptCamera {
 public:
  KeptCamera(const Bus& bus, const Rig& rig, int source, bool wait)
      : bus_(bus), rig_(rig), source_(source), name_(rig.sources[static_cast<size_t>(source)].name) {
    try {
      stream_.emplace(bus_, rig_, source_);
      log_info("camera \"{}\": {}", name_, stream_->describe());
    } catch (const V4l2Unavailable& absence) {
      if (!wait) refuse("camera \"{}\": {}", name_, absence.what());
      report(absence.what());
    } catch (const InputError& error) {
      refuse("camera \"{}\": {}", name_, error.what());
    }
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      try {
        step();
      } catch (const InputError& error) {
        // Also what is refused at the start: another camera may have the device's name for now, and the rest go on.
        stream_.reset();
        report(error.what());
        std::this_thread::sleep_for(kRetryInterval);
      }
    }
  }

 private:
  void step() {
    if (!stream_) stream_.emplace(bus_, rig_, source_);
    const auto now = std::chrono::steady_clock::now();
    if (stream_->publish_next()) {
      stalled_since_.reset();
      if (!trouble_.empty()) log_info("camera \"{}\" is back: {}", name_, stream_->describe());
      trouble_.clear();
    } else if (stream_->is_stalled()) {
      if (!stalled_since_) stalled_since_ = now;
      report("it has stalled: the driver sends no frames");
      if (now - *stalled_since_ < kLongestStall) return;
      stalled_since_.reset();
      stream_.reset();
    }
  }

  void report(std::string_view trouble) {
    if (trouble != trouble_) log_warning("camera \"{}\": {} (trying again)", name_, trouble);
    trouble_ = trouble;
  }

  const Bus& bus_;
  const Rig& rig_;
  int source_;
  std::string name_;
  std::optional<CameraStream> stream_;
  std::optional<std::chrono::steady_clock::time_point> stalled_since_;
  std::string trouble_;  // The last that was reported, until a frame comes.
};

std::vector<int> chosen_sources(const Rig& rig, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!rig.sources[static_cast<size_t>(rig.source_index(name))].v4l2) refuse("camera \"{}\" has no `v4l2` key", name);
  }
  std::vector<int> chosen;
  for (int index = 0; index < std::ssize(rig.sources); ++index) {
    const RigSource& source = rig.sources[static_cast<size_t>(index)];
    if (source.v4l2 && (names.empty() || std::ranges::count(names, source.name) > 0)) chosen.push_back(index);
  }
  if (chosen.empty())
    refuse("no camera of {} names a device. Add `v4l2: {{device: /dev/video0}}` to it.", rig.text.name);
  return chosen;
}

}  // namespace

void capture(const Bus& bus, const Rig& rig, const CaptureOptions& options, std::stop_token stop) {
  std::deque<KeptCamera> cameras;
  for (const int source : chosen_sources(rig, options.cameras)) cameras.emplace_back(bus, rig, source, options.wait);

  // What ends one thread ends them all.
  std::stop_source ending;
  const std::stop_callback on_stop(std::move(stop), [&] { ending.request_stop(); });
  std::vector<std::future<void>> threads;
  for (KeptCamera& camera : cameras) {
    threads.push_back(std::async(std::launch::async, [&ending, &camera] {
      try {
        camera.run(ending.get_token());
      } catch (...) {
        ending.request_stop();
        throw;
      }
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace camwarp
