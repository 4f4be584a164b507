#include <exception>
#include <optional>
#include <stdexcept>
#include <string>

#include "common/error.h"
#include "common/files.h"
#include "common/flags.h"
#include "common/stop_signal.h"
#include "tools/cli/command.h"
#include "tools/cli/input_flags.h"
#include "tools/cli/progress.h"
#include "tools/media/png.h"
#include "tools/media/sheet_source.h"
#include "tools/media/video_writer.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Draw an output's footprint on its cameras beside the tensor: a picture or video";

Frame first_of(SheetSource& sheets) {
  std::optional<Frame> sheet = sheets.next();
  if (!sheet) throw std::runtime_error("interrupted; nothing was written");
  return std::move(*sheet);
}

void write_video(SheetSource& sheets, const std::string& out, std::optional<int64_t> frames) {
  VideoWriter video(out, sheets.period_ns(), {.closed_to_others = sheets.is_closed_to_others()});
  Progress progress;
  std::optional<Frame> sheet = first_of(sheets);
  std::exception_ptr failure;
  for (int64_t count = 1; sheet && video.write(*sheet, sheet->info.capture_ns) && count != frames; ++count) {
    if (out != "-") progress.update({"frame", count, frames});
    try {
      sheet = sheets.next();
    } catch (const std::exception&) {
      if (!sheets.is_live()) throw;
      failure = std::current_exception();  // What was seen live cannot be made again, so it is kept.
      break;
    }
  }
  if (stop_signalled() && !sheets.is_live() && out != "-") throw std::runtime_error("interrupted; nothing was written");
  video.commit();
  if (failure) std::rethrow_exception(failure);
}

int run(int argc, char** argv) {
  std::string bus, name, out = "view.png";
  double timeout_s = 30;
  std::optional<int64_t> frames;
  Flags flags("camwarp view", std::string(kSummary));
  InputFlags input(flags);
  flags.add("--bus", "DIR", &bus, "With no input, the running daemon's bus");
  flags.add("--timeout", "SECONDS", &timeout_s, "How long to wait on the bus (default 30)").within(1e-3, 1e6);
  flags.add("--output", "NAME", &name, "The output or stack (default: the first output)");
  flags.add("--out", "FILE", &out, "A .png (default: view.png), a .mp4, .mov or .mkv, or - for a player on a pipe");
  flags.add("--frames", "N", &frames, "End a video after N pictures").at_least(1);
  if (!flags.parse(argc, argv)) return 0;
  RecordingOptions options = input.options();
  const bool is_video = out == "-" || is_video_name(out), is_bus = options.path.empty() && options.inputs.empty();
  if (!is_video && !is_png_name(out)) refuse("--out must end in .png, .mp4, .mov or .mkv, or be - for a player");
  if (!is_video && frames > 1) refuse("a .png holds one picture; write {} to a .mp4 file", *frames);
  if (is_bus && !options.config.empty() && bus.empty()) {
    refuse("--config needs frames: add --input CAMERA=FILE, or view a running daemon with --bus DIR");
  }

  options.stop = catch_stop_signals();
  const std::unique_ptr<SheetSource> sheets =
      is_bus ? sheets_of_bus(Bus(bus), name, timeout_s, options.stop) : sheets_of_recording(options, name);
  if (out != "-") refuse_to_replace(out, sheets->files());
  if (is_video) {
    write_video(*sheets, out, frames);
  } else {
    const Frame sheet = first_of(*sheets);
    write_png(out, sheet.layout.size, sheet.buffer.bytes, {.closed_to_others = sheets->is_closed_to_others()});
  }
  if (out != "-") fmt::print("{}\n", out);
  return 0;
}

const Command kCommand("view", kSummary, run);

}  // namespace
}  // namespace camwarp
