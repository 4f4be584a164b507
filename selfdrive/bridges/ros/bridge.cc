#include "selfdrive/bridges/ros/bridge.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <set>
#include <thread>

#include "common/clock.h"
#include "common/log.h"
#include "msgs/status.h"
#include "selfdrive/bridges/ros/picture_output.h"
#include "selfdrive/recordings/ros/camera_info.h"
#include "selfdrive/rig/running_rig.h"

namespace camwarp::ros {
namespace {

using Level = Diagnostic::Level;

constexpr Timeout kWaitSlice{50};
constexpr size_t kUsualJpegRatio = 8;
constexpr size_t kMostSurveyedAtOnce = 128;

size_t burst_bytes(const Rig& rig) {
  size_t bytes = 0;
  for (const RigSource& source : rig.sources) {
    if (!source.ros) continue;
    const PixelFormat format = source.format_is_given ? source.format : PixelFormat::kRgb;
    const bool is_compressed = without_transport(source.ros->topic) != source.ros->topic;
    bytes += FrameLayout::packed(source.size, format).end() / (is_compressed ? kUsualJpegRatio : 1);
  }
  return bytes;
}

void check(const Rig& rig, const BridgeOptions& options) {
  std::set<std::string> words;
  for (const std::string& output : options.outputs) {
    if (rig.find_output(output) < 0 && !rig.output_indices(output).empty()) {
      refuse("\"{}\" is a stack, and no one picture. Name its outputs.", output);
    }
    if (!words.insert(topic_word(output)).second) refuse("two outputs would have the topic {}", topic_word(output));
  }
  if (options.outputs.empty() &&
      std::ranges::none_of(rig.sources, [](const RigSource& each) { return each.ros.has_value(); })) {
    refuse("there is nothing to carry. Give a camera `ros: {{topic: /front/image_raw}}`, or name an --output.");
  }
}

Diagnostic judged(std::string name, const std::string& problem, Level level = Level::kError) {
  return {problem.empty() ? Level::kOk : level, std::move(name), problem.empty() ? "OK" : problem};
}

std::string milliseconds(int64_t ns) { return fmt::format("{:.2f}", static_cast<double>(ns) / kNsPerMs); }

std::vector<Diagnostic> diagnose_daemon(const std::optional<Status>& status) {
  if (!status || boottime_ns() - status->publish_ns > kStatusLifetime.count() * kNsPerMs) {
    return {judged("daemon", "no daemon answers on the bus", Level::kStale)};
  }
  const bool has_problems = !status->problems.empty();
  std::vector<Diagnostic> all = {
      judged("daemon", fmt::format("{}", fmt::join(has_problems ? status->problems : status->warnings, "; ")),
             has_problems ? Level::kError : Level::kWarning)};
  all[0].values = {{"version", status->version}, {"backend", status->backend}};
  for (const CameraStatus& camera : status->cameras) {
    auto& values = all.emplace_back(judged("camera " + camera.name, camera.problem)).values;
    values = {{"state", camera.state},
              {"frames", std::to_string(camera.frames)},
              {"rate_hz", fmt::format("{:.1f}", camera.rate_hz)},
              {"calibration", camera.calibration_state}};
    for (const Count& drops : camera.drops)
      values.emplace_back("dropped: " + drops.reason, std::to_string(drops.count));
  }
  for (const OutputStatus& output : status->outputs) {
    all.emplace_back(judged("output " + output.name, output.problem)).values = {
        {"tensors", std::to_string(output.tensors)},
        {"rate_hz", fmt::format("{:.1f}", output.rate_hz)},
        {"latency_p50_ms", milliseconds(output.latency_p50_ns)},
        {"latency_p99_ms", milliseconds(output.latency_p99_ns)}};
  }
  return all;
}

class Bridge {
 public:
  Bridge(const Bus& bus, const Rig& rig, const BridgeOptions& options)
      : network_(burst_bytes(rig)),
        node_(options.node, network_),
        diagnostics_(node_.publisher(), "/diagnostics", kDiagnosticsType),
        daemon_(bus) {
    for (int source = 0; source < std::ssize(rig.sources); ++source) {
      if (rig.sources[source].ros) inputs_.emplace_back(node_, bus, rig, source);
    }
    for (const std::string& output : options.outputs) {
      outputs_.emplace_back(node_, bus, output, inputs_,
                            options.vehicle_frame.empty() ? "base_link" : options.vehicle_frame);
    }
    log_info("node /{} is on domain {}", node_.name(), network_.domain);
  }

  // What ends one thread ends them all.
  void run(std::stop_token stop) {
    std::stop_source ending;
    const std::stop_callback on_stop(std::move(stop), [&] { ending.request_stop(); });
    std::vector<std::future<void>> threads;
    const auto repeat = [&](auto step) {
      threads.push_back(std::async(std::launch::async, [&ending, step] {
        try {
          while (!ending.stop_requested()) step();
        } catch (...) {
          ending.request_stop();
          throw;
        }
      }));
    };
    for (CameraInput& input : inputs_) repeat([&input] { input.relay(kWaitSlice); });
    for (PictureOutput& output : outputs_) repeat([&output] { output.relay(kWaitSlice); });
    repeat([this] { tend(); });
    for (std::future<void>& thread : threads) thread.get();
  }

 private:
  void tend() {
    if (daemon_.next(kWaitSlice) == StatusSubscriber::Update::kRig) follow(*daemon_.rig());
    node_.tend();
    if (boottime_ns() < next_report_ns_) return;
    next_report_ns_ = boottime_ns() + kNsPerSecond;
    report();
  }

  void follow(const RunningRig& running) {
    try {
      const auto rig = std::make_shared<const Rig>(rig_of(running));
      for (CameraInput& input : inputs_) input.follow(*rig);
      for (PictureOutput& output : outputs_) output.follow(running.run_id, rig);
    } catch (const InputError& error) {
      log_warning("cannot read the daemon's rig, so no output is sent: {}", error.what());
    }
  }

  // The daemon logs its own troubles.
  void report() {
    std::vector<Diagnostic> all = {judged("network", network_.buffer_warning, Level::kWarning)};
    for (CameraInput& input : inputs_) all.push_back(input.diagnose());
    logged_.resize(all.size(), "OK");
    for (size_t index = 0; index < all.size(); ++index) {
      const Diagnostic& each = all[index];
      if (std::exchange(logged_[index], each.message) == each.message) continue;
      each.level == Level::kOk ? log_info("{} is well again", each.name)
                               : log_warning("{}: {}", each.name, each.message);
    }
    std::ranges::move(diagnose_daemon(daemon_.status()), std::back_inserter(all));
    for (Diagnostic& each : all) each.name = fmt::format("{}: {}", node_.name(), each.name);
    diagnostics_.write(diagnostics_message(dds_time(), node_.name(), all));
  }

  Network network_;
  Node node_;
  Writer diagnostics_;
  StatusSubscriber daemon_;
  std::deque<CameraInput> inputs_;
  std::deque<PictureOutput> outputs_;
  std::vector<std::string> logged_;
  int64_t next_report_ns_ = 0;
};

}  // namespace

void run_bridge(const Bus& bus, const Rig& rig, const BridgeOptions& options, std::stop_token stop) {
  check(rig, options);
  Bridge(bus, rig, options).run(std::move(stop));
}

StartingRig survey_network(const BridgeOptions& options, Timeout duration, const std::stop_token& stop) {
  Node node(options.node, Network(0));
  Survey survey;
  std::map<std::string, std::pair<Type, std::unique_ptr<Reader>>> readers;
  const auto end = std::chrono::steady_clock::now() + duration;
  while (!stop.stop_requested() && std::chrono::steady_clock::now() < end) {
    node.tend();
    for (const auto& [topic, offer] : node.offers()) {
      const bool is_of_use = offer.type && (offer.type != Type::kTransforms || topic == kStaticTransformsTopic);
      if (!is_of_use || !is_plain_topic(topic) || !survey.wants(topic) || readers.contains(topic)) continue;
      survey.expect(topic, *offer.type);
      if (readers.size() == kMostSurveyedAtOnce) continue;
      readers[topic] = {*offer.type,
                        std::make_unique<Reader>(node.subscriber(), topic, name_of(*offer.type), offer.is_latched)};
    }
    std::this_thread::sleep_for(kWaitSlice);
    for (const auto& [topic, reader] : readers) {
      while (const Sample sample = reader.second->take()) {
        survey.hear(topic, {.type = reader.first, .bytes = bytes_of(sample)});
      }
    }
    std::erase_if(readers, [&](const auto& entry) { return !survey.wants(entry.first); });
  }
  return survey.rig(options.vehicle_frame);
}

}  // namespace camwarp::ros
