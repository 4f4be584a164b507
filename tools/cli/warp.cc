#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/flags.h"
#include "common/stop_signal.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/recordings/cwlog/rebuilt_tensors.h"
#include "selfdrive/recordings/offline_run.h"
#include "selfdrive/recordings/progress.h"
#include "selfdrive/recordings/tensor_files.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Make tensors from video, a log or a route, with no bus";

struct WarpOptions {
  RecordingOptions input;
  std::string out;
  std::vector<std::string> outputs;
  std::string backend = "cpu";
  bool verify = false;
  bool tensors = false;
};

// The files of the outputs that were asked for.
class Saver {
 public:
  Saver(const WarpOptions& options, const Rig& rig) {
    const std::vector<TensorInfo> tensors = describe_tensors(rig);
    for (const std::string& name : options.outputs) {
      if (std::ranges::find(tensors, name, &TensorInfo::output) == tensors.end()) rig.output_index(name);
    }
    for (const TensorInfo& tensor : tensors) {
      const bool wanted = options.outputs.empty() || std::ranges::count(options.outputs, tensor.output) > 0;
      if (wanted && !options.out.empty()) files_.try_emplace(tensor.output, options.out, tensor.output);
    }
  }

  void save(const Tensor& tensor) {
    if (const auto found = files_.find(tensor.info.output); found != files_.end()) {
      found->second.append(tensor.info, tensor.bytes);
    }
  }

  // `why_none` may say why an output has no tensors.
  void commit(const std::string& why_none) {
    if (stop_signalled()) throw std::runtime_error("interrupted; nothing was written");
    if (!files_.empty() && std::ranges::none_of(files_, [](const auto& entry) { return entry.second.count() > 0; })) {
      refuse("there is no tensor to write{}", why_none);
    }
    for (auto& [name, files] : files_) {
      files.commit();
      if (files.count() > 0) {
        fmt::print("{}: {} tensors\n", files.npy_path().string(), files.count());
      } else {
        log_warning("output \"{}\" has no tensor, so {} was not written{}", name, files.npy_path().string(), why_none);
      }
    }
  }

 private:
  std::map<std::string, TensorFiles> files_;
};

// Warns of frames that went into no tensor, and returns the likely reason for an output without any.
std::string explain_drops(const OfflineRun& run) {
  const Rig& rig = run.recording().rig();
  std::string why;
  for (int source = 0; source < std::ssize(rig.sources); ++source) {
    const std::string& name = rig.sources[static_cast<size_t>(source)].name;
    const SourceStats& stats = run.pipeline().stats(source);
    if (stats.frames == 0) why += fmt::format("{} camera \"{}\" has no frames", why.empty() ? ":" : ";", name);
    for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
      if (stats.drops[reason] == 0) continue;
      log_warning("camera \"{}\": {} of {} frames were {}", name, stats.drops[reason], stats.frames,
                  kDropNames[reason]);
    }
  }
  if (!why.empty() && !rig.sets.empty()) why += ". The outputs of a set are made only together";
  return why;
}

int warp_frames(const WarpOptions& options) {
  OfflineRun run(open_recording(options.input), options.backend);
  const Rig& rig = run.recording().rig();
  for (const std::string& warning : rig.warnings) log_warning("{}", warning);
  Saver saver(options, rig);
  Progress progress("frames", run.recording().expected_frames());
  for (Tensor tensor; run.next(tensor);) {
    saver.save(tensor);
    progress.update(run.frames());
  }
  progress.clear();
  saver.commit(explain_drops(run));
  fmt::print("{} frames in {:.2f} s, on {}\n", run.frames(), progress.elapsed_s(), run.pipeline().backend().name());
  return 0;
}

template <typename Tensors>
void save_all(Tensors& tensors, Saver& saver) {
  Progress progress("tensors", std::nullopt);
  int64_t count = 0;
  for (Tensor tensor; tensors.next(tensor);) {
    saver.save(tensor);
    progress.update(++count);
  }
}

int extract_tensors(const WarpOptions& options) {
  RecordedTensors tensors(options.input);
  Saver saver(options, parse_rig(rig_text(tensors.log().first_rig())));
  save_all(tensors, saver);
  saver.commit(": the log holds none in that range");
  return 0;
}

int verify_log(const WarpOptions& options) {
  RebuiltTensors tensors(options.input, options.backend);
  Saver saver(options, tensors.first_rig());
  save_all(tensors, saver);
  saver.commit(": none could be rebuilt");

  RebuiltTensors::Tally total;
  for (const auto& [name, tally] : tensors.tallies()) {
    fmt::print("{}: {} match, {} differ, {} lack their frames\n", name, tally.matched, tally.differed,
               tally.unverifiable);
    total.matched += tally.matched;
    total.differed += tally.differed;
  }
  if (total.differed > 0) {
    log_error("{} tensors rebuilt on {} differ from the recorded ones", total.differed, tensors.backend().name());
    return 1;
  }
  if (total.matched == 0)
    refuse("nothing was verified: {} holds no tensor together with its frames", options.input.path);
  fmt::print("verified {} tensors on {}\n", total.matched, tensors.backend().name());
  return 0;
}

int run_warp(int argc, char** argv) {
  WarpOptions options;
  Flags flags("camwarp warp", kSummary);
  options.input.add_flags(flags);
  flags.add("--frames", "N", &options.input.frames, "Stop after N frames of each camera");
  flags.add("--out", "DIR", &options.out, "Where to write OUTPUT.npy and OUTPUT.jsonl");
  flags.add("--output", "NAME", &options.outputs, "Write only these outputs");
  flags.add("--backend", "NAME", &options.backend, "cpu (default), opencl, reference or auto; all give the same bytes");
  flags.add("--tensors", "", &options.tensors, "Write a log's recorded tensors instead of warping its frames");
  flags.add("--verify", "", &options.verify, "Rebuild a log's tensors from its frames and compare their hashes");
  if (!flags.parse(argc, argv)) return 0;
  options.input.check();
  if (options.verify && options.tensors) refuse("give --verify or --tensors, not both");
  if (options.out.empty() && !options.verify) refuse("say where to write the tensors, with --out DIR");

  catch_stop_signals();
  if (options.verify) return verify_log(options);
  if (options.tensors || (options.input.config.empty() && is_log_without_frames(options.input.path))) {
    return extract_tensors(options);
  }
  return warp_frames(options);
}

const Command kWarp("warp", kSummary, run_warp);

}  // namespace
}  // namespace camwarp
