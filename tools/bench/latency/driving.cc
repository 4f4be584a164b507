// The driving rig: separate processes, two cameras at 20 Hz, from the pair's publication to the
// arrival of both tensors. The cases take turns, a second at a time, so that they all meet the same machine.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "common/clock.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/mapping.h"
#include "msgs/frames.h"
#include "tools/bench/latency/measure.h"
#include "tools/bench/latency/processes.h"

namespace camwarp {
namespace {

constexpr int kRateHz = 20;
constexpr int64_t kPeriodNs = kNsPerSecond / kRateHz;

enum Case { kCalibrating, kSteady, kBare, kCases };

std::string driving_rig(bool history) {
  return fmt::format(R"(
cameras:
  road: {{size: [1928, 1208], lens: {{model: pinhole, focal: 2648, center: [964, 604]}}, {0}}}
  wide: {{size: [1928, 1208], lens: {{model: pinhole, focal: 567, center: [964, 604]}}, {0}}}
outputs:
  img: {{camera: road, size: [512, 256], view: {{type: pinhole, focal: 910, center: [256, 47.6]}}, {1}}}
  big_img: {{camera: wide, size: [512, 256], view: {{type: pinhole, focal: 455, center: [256, 151.8]}}, {1}}}
sets:
  driving: {{outputs: [img, big_img]}}
)",
                     "pose: {openpilot_rpy: [0.003, 0.04, -0.02]}",
                     history ? "layout: yuv6, history: [-4, 0]" : "layout: yuv6");
}

Mapping shared_memory(size_t bytes) {
  const UniqueFd fd(::memfd_create("latency", MFD_CLOEXEC));
  if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0) throw_errno("cannot make shared memory");
  return {fd.get(), bytes, Mapping::Access::kReadWrite};
}

class DrivingCameras {
 public:
  DrivingCameras(const std::filesystem::path& folder, const Rig& rig, std::span<uint8_t> bare_frames)
      : bare_frames_(bare_frames), bare_(BareSocket::Role::kPublish, folder / "bare-frames") {
    for (const RigSource& source : rig.sources) {
      publishers_.emplace_back(Bus(folder), source.name, kCameraLayout, FramePublisherOptions{.slots = kSlots});
    }
  }

  // Fills a pair of frames, and publishes it at the next tick. Returns its number.
  uint64_t publish(Case which) {
    const uint64_t number = published_ns.size();
    if (number == kMaxFrames) throw std::runtime_error("no tensor comes");
    for (int camera = 0; camera < kCameras; ++camera) {
      uint8_t* frame =
          which == kBare ? &bare_frames_[bare_frame_offset(camera, number)] : publishers_[camera].begin().data();
      std::memset(frame, static_cast<int>(number), kCameraLayout.end());
    }
    const int64_t capture_ns = (boottime_ns() / kPeriodNs + 1) * kPeriodNs;
    std::this_thread::sleep_for(std::chrono::nanoseconds(capture_ns - boottime_ns()));
    if (which != kBare) publishers_[0].publish({number, capture_ns});
    published_ns.push_back(boottime_ns());
    if (which != kBare) publishers_[1].publish({number, capture_ns});
    if (which == kBare) bare_.send(number);
    // Filling the next pair must not compete with this one.
    std::this_thread::sleep_for(std::chrono::nanoseconds(kPeriodNs / 2));
    return number;
  }

  std::vector<int64_t> published_ns;

 private:
  std::span<uint8_t> bare_frames_;
  BareSocket bare_;
  std::vector<FramePublisher> publishers_;
};

}  // namespace

void measure_driving(const Options& options) {
  const int seconds = options.seconds;
  const Site site(driving_rig(options.history));
  const std::filesystem::path& folder = site.folder();
  const Rig rig = load_rig(folder / "rig.yaml");
  const Mapping board_memory = shared_memory(sizeof(Board));
  Board& board = *new (board_memory.data()) Board;
  const Mapping bare_frames = shared_memory(bare_frame_offset(kCameras, 0));

  Child consumer([&] { consume_tensors(folder, rig, board); });
  Child calibrator([&] { send_calibrations(folder, rig, board); });
  Child bare_relay([&] { relay_bare(folder, rig, options.backend, bare_frames.bytes(), board); });
  Child bare_consumer([&] { consume_bare(folder, board); });
  DrivingCameras cameras(folder, rig, bare_frames.bytes());
  const auto wait_for_first = [&](Case which, Child& worker) {
    for (uint64_t number = cameras.published_ns.size();; cameras.publish(which)) {
      if (worker.has_ended()) throw std::runtime_error("a process of the benchmark has ended");
      const auto received = std::span(board.received_ns).subspan(number, cameras.published_ns.size() - number);
      const auto first = std::ranges::find_if(received, [](const auto& time_ns) { return time_ns != 0; });
      if (first != received.end()) return first->load();
    }
  };
  wait_for_first(kBare, bare_relay);
  for (int frame = 0; frame < kSlots; ++frame) cameras.publish(kBare);

  const int64_t started_ns = boottime_ns();
  Child daemon([&] { site.become_daemon(options.backend); });
  const int64_t first_tensor_ns = wait_for_first(kSteady, daemon) - started_ns;
  for (int frame = 0; frame < 2 * kSlots; ++frame) cameras.publish(kSteady);

  std::array<std::vector<uint64_t>, kCases> numbers;
  std::array<int64_t, kCases> used_ns{};
  for (int turn = 0; turn < seconds * kCases; ++turn) {
    const auto which = static_cast<Case>(turn % kCases);
    board.is_calibrating = which == kCalibrating;
    used_ns[which] -= cpu_ns(daemon.pid());
    for (int frame = 0; frame < kRateHz; ++frame) numbers[which].push_back(cameras.publish(which));
    used_ns[which] += cpu_ns(daemon.pid());
  }

  std::array<Samples, kCases> totals;
  Samples warps, hops;
  for (int which = 0; which < kCases; ++which) {
    for (const uint64_t number : numbers[which]) {
      if (board.received_ns[number] == 0) continue;
      totals[which].values_ns.push_back(board.received_ns[number] - cameras.published_ns[number]);
      if (which != kBare) continue;
      warps.values_ns.push_back(board.bare_warp_ns[number]);
      hops.values_ns.push_back(totals[which].values_ns.back() - warps.values_ns.back());
    }
  }
  Samples::print_heading(seconds * kRateHz);
  totals[kCalibrating].print("camwarpd, calibration at 4 Hz");
  totals[kSteady].print("camwarpd, no calibration");
  totals[kBare].print("two bare ZeroMQ hops and the warp");
  hops.print("  the hops");
  warps.print("  the warp");
  const auto ratio = [&](Case a, Case b, int percent) {
    return totals[a].percentile_us(percent) / totals[b].percentile_us(percent);
  };
  const auto percent_of_core = [&](Case which) { return static_cast<double>(used_ns[which]) / seconds / 1e7; };
  fmt::print("\n{:<36}{:.2f}\n", "p50, camwarpd over bare", ratio(kCalibrating, kBare, 50));
  fmt::print("{:<36}{:.2f}\n", "p99, with calibration over without", ratio(kCalibrating, kSteady, 99));
  fmt::print("{:<36}{:.1f}% of a core; {:.1f}% without calibration\n", "CPU", percent_of_core(kCalibrating),
             percent_of_core(kSteady));
  fmt::print("{:<36}{:.1f} MB\n", "private memory", status_mb(daemon.pid(), "RssAnon:"));
  fmt::print("{:<36}{} ms\n", "from start to first tensor", first_tensor_ns / kNsPerMs);
}

}  // namespace camwarp
