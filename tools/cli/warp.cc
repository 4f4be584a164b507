#include <algorithm>

#include "common/error.h"
#include "common/stop_signal.h"
#include "common/text.h"
#include "selfdrive/recordings/cwlog/rebuilt_tensors.h"
#include "selfdrive/recordings/play/open.h"
#include "selfdrive/recordings/play/warped_tensors.h"
#include "selfdrive/recordings/save_tensors.h"
#include "tools/cli/command.h"
#include "tools/cli/input_flags.h"
#include "tools/cli/progress.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Make tensors from video, a log or a route, with no bus";

// Ctrl-C also ends a program that feeds our pipe, and that must not pass for the end of the input.
void throw_if_interrupted() {
  if (stop_signalled()) throw std::runtime_error("interrupted; nothing was written");
}

// With no folder, it only reads them.
void save(TensorReader& tensors, const RecordingOptions& input, const std::string& folder, Progress& progress) {
  const auto on_headway = [&](const Headway& headway) {
    throw_if_interrupted();
    progress.update(headway);
  };
  std::vector<SavedFile> files;
  if (folder.empty()) {
    for (Tensor tensor; tensors.next(tensor);) on_headway(tensors.headway());
    throw_if_interrupted();
  } else {
    files = save_tensors(tensors, input, folder, on_headway);
  }
  progress.clear();

  for (const DroppedFrames& drops : tensors.dropped()) {
    log_warning("camera \"{}\": {} of {} frames were {}", drops.source, drops.count, drops.of_frames, drops.reason);
  }
  const std::string why = tensors.why_none().empty() ? "" : ": " + tensors.why_none();
  if (!files.empty() && std::ranges::max(files, {}, &SavedFile::count).count == 0) {
    refuse("there is no tensor to write{}", why);
  }
  for (const auto& [output, npy, count] : files) {
    if (count > 0) {
      fmt::print("{}: {}\n", npy.string(), counted(count, "tensor"));
    } else {
      log_warning("output \"{}\" has no tensor, so {} was not written{}", output, npy.string(), why);
    }
  }
}

int report_verdict(const RebuiltTensors& tensors, const std::string& log) {
  RebuiltTensors::Tally total;
  for (const auto& [name, tally] : tensors.tallies()) {
    fmt::print("{}: {} match, {} differ, {} lack their frames\n", printable(name), tally.matched, tally.differed,
               tally.unverifiable);
    total.matched += tally.matched;
    total.differed += tally.differed;
  }
  if (total.differed > 0) {
    log_error("rebuilt on {}, the bytes of {} differ from the recorded ones", tensors.backend().name(),
              counted(total.differed, "tensor"));
    return 1;
  }
  if (total.matched == 0) refuse("nothing was verified: {} holds no tensor together with its frames", log);
  fmt::print("verified {} on {}\n", counted(total.matched, "tensor"), tensors.backend().name());
  return 0;
}

int run_warp(int argc, char** argv) {
  std::string out, backend = "cpu";
  std::vector<std::string> outputs;
  std::optional<int64_t> frames;
  bool recorded = false, verify = false;
  Flags flags("camwarp warp", kSummary);
  InputFlags input_flags(flags);
  flags.add("--frames", "N", &frames, "Stop after N frames of each camera").at_least(1);
  flags.add("--out", "DIR", &out, "Where to write OUTPUT.npy and OUTPUT.jsonl");
  flags.add("--output", "NAME", &outputs, "Write only these outputs, stacks or side tensors");
  flags.add("--backend", "NAME", &backend, "cpu (default), opencl, reference or auto; all give the same bytes");
  const Flag tensors_flag =
      flags.add("--tensors", "", &recorded, "Write a log's recorded tensors instead of warping its frames");
  flags.add("--verify", "", &verify, "Rebuild a log's tensors from its frames and compare their hashes")
      .excludes(tensors_flag);
  if (!flags.parse(argc, argv)) return 0;
  RecordingOptions input = input_flags.options();
  input.frames = frames;
  input.outputs = outputs;
  input.check();
  if (out.empty() && !verify) refuse("say where to write the tensors, with --out DIR");

  input.stop = catch_stop_signals();
  Progress progress;
  if (verify) {
    RebuiltTensors tensors(input, backend);
    save(tensors, input, out, progress);
    return report_verdict(tensors, input.path);
  }
  const std::unique_ptr<TensorReader> tensors = open_tensors(input, recorded, backend);
  for (const std::string& warning : tensors->rig().warnings) log_warning("{}", warning);
  save(*tensors, input, out, progress);
  if (const auto* run = dynamic_cast<const WarpedTensors*>(tensors.get())) {
    fmt::print("{} in {:.2f} s, on {}\n", counted(run->headway().done, "frame"), progress.elapsed_s(),
               run->backend_name());
  }
  return 0;
}

const Command kWarp("warp", kSummary, run_warp);

}  // namespace
}  // namespace camwarp
