#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <deque>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "common/flags.h"
#include "common/log.h"
#include "common/stop_signal.h"
#include "common/text.h"
#include "msgs/status.h"
#include "msgs/tensors.h"
#include "selfdrive/recordings/tensor_files.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr Timeout kTick{100};

struct Options {
  std::string bus;
  std::vector<std::string> outputs;
  std::optional<int64_t> frames;
  std::string out;
  std::optional<double> timeout_s;
  std::string tcp;
  std::string server_key;
  std::string key;
};

// Rate and latency over a span of time, in bounded memory.
class Meter {
 public:
  void add(int64_t now_ns, std::optional<int64_t> latency_ns) {
    if (count_++ == 0) first_ns_ = now_ns;
    last_ns_ = now_ns;
    if (!latency_ns) return;
    max_ns_ = std::max(max_ns_, *latency_ns);
    if (recent_ns_.size() == kMostKept) recent_ns_.pop_front();
    recent_ns_.push_back(*latency_ns);
  }

  int64_t count() const { return count_; }

  std::string describe() const {
    std::string text;
    if (last_ns_ > first_ns_) {
      text +=
          fmt::format(", {:.1f} Hz", static_cast<double>(count_ - 1) * 1e9 / static_cast<double>(last_ns_ - first_ns_));
    }
    if (recent_ns_.empty()) return text;
    std::vector<int64_t> sorted(recent_ns_.begin(), recent_ns_.end());
    std::ranges::sort(sorted);
    const auto ms = [](int64_t ns) { return static_cast<double>(ns) / 1e6; };
    return text + fmt::format(", latency p50 {:.2f} ms, p99 {:.2f} ms, max {:.2f} ms", ms(sorted[sorted.size() / 2]),
                              ms(sorted[sorted.size() * 99 / 100]), ms(max_ns_));
  }

 private:
  static constexpr size_t kMostKept = 100'000;

  int64_t count_ = 0;
  int64_t first_ns_ = 0;
  int64_t last_ns_ = 0;
  int64_t max_ns_ = 0;
  std::deque<int64_t> recent_ns_;
};

// From the publishing of the newest frame that went into them, until now.
std::optional<int64_t> latency_ns(const std::vector<Tensor>& tensors, int64_t now_ns) {
  int64_t newest_ns = 0;
  for (const Tensor& tensor : tensors) {
    for (const TensorSource& source : tensor.info.sources) newest_ns = std::max(newest_ns, source.publish_ns);
  }
  return newest_ns > 0 ? std::optional(now_ns - newest_ns) : std::nullopt;
}

void say(const std::string& line) {
  fmt::print("{}\n", printable(line));
  std::fflush(stdout);
}

class Listener {
 public:
  explicit Listener(const Options& options)
      : options_(options),
        name_(fmt::format("{}", fmt::join(options.outputs, "+"))),
        bus_(options.tcp.empty() ? std::optional(Bus(options.bus)) : std::nullopt),
        subscriber_(subscribe()) {
    if (bus_) daemon_.emplace(*bus_);
    if (options.out.empty()) return;
    for (const std::string& output : options.outputs) files_.push_back(TensorFiles::capture(options.out, output));
  }

  // What was received is kept even if something then goes wrong.
  int run() {
    log_info("waiting for {} on {}", name_, bus_ ? bus_->directory().string() : options_.tcp);
    bool timed_out = false;
    try {
      timed_out = !listen();
    } catch (const std::exception&) {
      if (total_.count() > 0) finish();
      throw;
    }
    finish();
    if (timed_out) {
      const std::string cause = last_error();
      log_error("no tensor came for {} s{}", *options_.timeout_s,
                !cause.empty() ? ": " + cause
                : bus_         ? ". `camwarp status` may say why."
                               : ". Check that `camwarp serve` runs there, with this output.");
    }
    return timed_out ? 1 : 0;
  }

 private:
  SetSubscriber subscribe() const {
    // Saving takes each tensor, however long the disk has kept it waiting.
    const TensorSubscriberOptions how = options_.out.empty()
                                            ? TensorSubscriberOptions{}
                                            : TensorSubscriberOptions{.delivery = Delivery::kEvery, .max_age = {}};
    if (bus_) return {*bus_, options_.outputs, how};
    std::vector<TensorSubscriber> members;
    for (const std::string& output : options_.outputs) {
      members.emplace_back(RemoteBus{options_.tcp, options_.server_key, options_.key}, output, how);
    }
    return SetSubscriber(std::move(members));
  }

  bool listen() {
    int64_t last_tensor_ns = boottime_ns();
    int64_t next_report_ns = last_tensor_ns + kNsPerSecond;
    while (!stop_signalled() && total_.count() < options_.frames.value_or(INT64_MAX)) {
      const bool received = subscriber_.receive(tensors_, kTick);
      const int64_t now_ns = boottime_ns();
      if (received) {
        take(now_ns);
        last_tensor_ns = now_ns;
      } else if (subscriber_.ended() && total_.count() > 0) {
        break;
      } else if (options_.timeout_s && static_cast<double>(now_ns - last_tensor_ns) > *options_.timeout_s * 1e9) {
        return false;
      } else if (total_.count() == 0) {
        check_outputs_exist();
      }
      if (now_ns >= next_report_ns) {
        report();
        next_report_ns = now_ns + kNsPerSecond;
      }
    }
    return true;
  }

  void take(int64_t now_ns) {
    const std::optional<int64_t> latency =
        bus_ ? latency_ns(tensors_, now_ns) : std::nullopt;  // Clocks differ by host.
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const TensorInfo& info = tensors_[i].info;
      if (total_.count() == 0) {
        say(fmt::format("{}: {} {} {}", options_.outputs[i], fmt::join(info.shape, "x"), name_of(info.dtype),
                        info.layout));
      }
      is_frozen_ |= info.frozen();
      if (!files_.empty()) files_[i].append(info, tensors_[i].bytes);
    }
    total_.add(now_ns, latency);
    this_second_.add(now_ns, latency);
  }

  void check_outputs_exist() {
    const RunningRig* rig = daemon_ ? daemon_->wait_for_rig({}) : nullptr;
    if (rig == nullptr || !bus_->has_daemon()) return;
    for (const std::string& output : options_.outputs) {
      if (std::ranges::find(rig->tensor_streams, output) == rig->tensor_streams.end()) {
        refuse("the daemon has no output \"{}\". It has: {}.", output, fmt::join(rig->tensor_streams, ", "));
      }
    }
  }

  std::string last_error() const {
    for (const TensorSubscriber& member : subscriber_.members()) {
      if (!member.counts().last_error.empty()) return member.counts().last_error;
    }
    return "";
  }

  void report() {
    if (daemon_) daemon_->wait_for_rig({});  // Keeps its queue short.
    std::string trouble = last_error();
    if (this_second_.count() > 0) {
      say(fmt::format("{}: {} so far{}", name_, total_.count(), this_second_.describe()));
      if (std::exchange(is_frozen_, false)) trouble = "a camera's picture has frozen";
    } else if (trouble.empty() && total_.count() > 0) {
      trouble =
          subscriber_.has_publisher() ? "tensors have stopped; waiting" : "the daemon has gone; waiting for another";
    }
    if (!trouble.empty() && trouble != last_trouble_) log_warning("{}: {}", name_, trouble);
    last_trouble_ = trouble;
    this_second_ = {};
  }

  void finish() {
    for (TensorFiles& files : files_) files.commit();
    uint64_t dropped = subscriber_.unpaired();
    for (const TensorSubscriber& member : subscriber_.members()) dropped += member.counts().dropped();
    say(fmt::format("{}: {}{}, {} dropped", name_, counted(total_.count(), "tensor"), total_.describe(), dropped));
    for (const TensorFiles& files : files_) {
      for (const SavedFile& file : files.saved()) say(fmt::format("saved {}", file.npy.string()));
    }
  }

  const Options& options_;
  std::string name_;
  std::optional<Bus> bus_;
  SetSubscriber subscriber_;
  std::optional<StatusSubscriber> daemon_;
  std::deque<TensorFiles> files_;
  std::vector<Tensor> tensors_;
  Meter total_;
  Meter this_second_;
  bool is_frozen_ = false;  // In this second.
  std::string last_trouble_;
};

constexpr const char* kSummary = "Read an output as a model would: print rate and latency, and save tensors";

int run(int argc, char** argv) {
  Options options;
  Flags flags("camwarp listen", kSummary);
  flags.add("--bus", "DIR", &options.bus, kBusHelp);
  flags.add("--output", "NAME", &options.outputs, "The output, or several of one set", Flags::Need::kRequired);
  flags.add("--frames", "N", &options.frames, "Stop after N tensors (default: when a replay ends, or at Ctrl-C)")
      .at_least(1);
  flags.add("--out", "DIR", &options.out, "Save NAME.npy and NAME.jsonl here; a lossless replay then waits for each");
  flags.add("--timeout", "SECONDS", &options.timeout_s, "Fail when no tensor has come for this long").positive();
  const Flag tcp = flags.add("--tcp", "HOST:PORT", &options.tcp, "Read from a `camwarp serve` instead of a bus");
  flags.add("--server-key", "FILE.pub", &options.server_key, "With --tcp: the server's public key").needs(tcp);
  flags.add("--key", "FILE.key", &options.key, "With --tcp: this client's secret key").needs(tcp);
  if (!flags.parse(argc, argv)) return 0;

  for (const std::string& output : options.outputs) {
    if (std::ranges::count(options.outputs, output) > 1) refuse("the output \"{}\" is named twice", output);
  }
  catch_stop_signals();
  // Ctrl-C also ends a `tee` that reads our output, and that must not cost the files.
  if (!options.out.empty()) std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then a failed write like any other.
  return Listener(options).run();
}

const Command kCommand("listen", kSummary, run);

}  // namespace
}  // namespace camwarp
