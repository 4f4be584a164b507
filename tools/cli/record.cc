#include <csignal>

#include "common/error.h"
#include "common/flags.h"
#include "common/stop_signal.h"
#include "common/text.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/cwlog/recorder.h"
#include "tools/cli/command.h"
#include "tools/cli/progress.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Write the daemon's tensors, calibrations and rig to a log; frames too, if asked";

constexpr int64_t kMb = 1'000'000;

int run_record(int argc, char** argv) {
  RecorderOptions options;
  std::string bus_directory, out;
  std::optional<int64_t> max_mb;
  Flags flags("camwarp record", kSummary);
  flags.add("--bus", "DIR", &bus_directory, kBusHelp);
  flags.add("--out", "LOG", &out, "The log's folder, which must not hold a log yet", Flags::Need::kRequired);
  flags.add("--with-frames", "", &options.with_frames, "Record the camera frames too, losslessly");
  flags.add("--max-mb", "N", &max_mb, "Keep the log within N million bytes by deleting its oldest segments")
      .within(1, 1e12);
  flags.add("--frames", "N", &options.frames, "Stop after N tensors of each output").at_least(1);
  flags
      .add("--seconds", "S", &options.seconds,
           "Stop after S seconds (default: at Ctrl-C, or when a lossless replay ends)")
      .positive();
  if (!flags.parse(argc, argv)) return 0;

  options.stop = catch_stop_signals();
  Progress progress;
  options.on_headway = progress.callback();
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then a failed write like any other.
  const Bus bus(bus_directory);
  LogWriter log(out, max_mb ? std::optional<uint64_t>(*max_mb * kMb) : std::nullopt);
  record_bus(bus, options, log);
  progress.clear();

  if (!is_log(out)) throw std::runtime_error("nothing was recorded: no daemon came");
  for (const LogGap& gap : log.gaps()) log_warning("not recorded: {}", describe(gap));
  if (log.deleted_segments() > 0) {
    log_info("deleted {}, the oldest, to keep within --max-mb and the disk",
             counted(log.deleted_segments(), "segment"));
  }
  fmt::print("{}: {:.1f} MB\n", out, static_cast<double>(LogReader(out).stored_bytes()) / kMb);
  if (log.last_error().empty()) return 0;
  log_error("part of the log could not be written: {}", log.last_error());
  return 1;
}

const Command kRecord("record", kSummary, run_record);

}  // namespace
}  // namespace camwarp
