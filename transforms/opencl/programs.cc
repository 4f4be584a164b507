#include "transforms/opencl/programs.h"

#include <fmt/format.h>

#include <cctype>

#include "transforms/opencl/tables.h"

namespace camwarp::opencl {
namespace {

constexpr std::string_view kSamples =
#include "transforms/opencl/samples.cl.inc"
    ;
constexpr std::string_view kMap =
#include "transforms/opencl/map.cl.inc"
    ;
constexpr std::string_view kSeparable =
#include "transforms/opencl/separable.cl.inc"
    ;
constexpr std::string_view kResize =
#include "transforms/opencl/resize.cl.inc"
    ;
constexpr std::string_view kWarp =
#include "transforms/opencl/warp.cl.inc"
    ;

// Shows the host what the device sees in an imported buffer.
constexpr std::string_view kProbe = R"(
kernel void probe(global const uchar* buffer, uint step, global uchar* seen) {
  seen[get_global_id(0)] = buffer[get_global_id(0) * step];
})";

std::string definitions(size_t frames) {
  std::string parameters = "global const uchar* frame0", arguments = "frame0", choice;
  for (size_t camera = 1; camera < frames; ++camera) {
    parameters += fmt::format(", global const uchar* frame{}", camera);
    arguments += fmt::format(", frame{}", camera);
    choice += fmt::format("(camera) == {0} ? frame{0} : ", camera);
  }
  std::string source =
      fmt::format("#define FRAME_PARAMETERS {}\n#define FRAME_ARGUMENTS {}\n#define FRAME_OF(camera) ({}frame0)\n",
                  parameters, arguments, choice);
  const auto define = [&](std::string_view name, auto value) {
    source += fmt::format("#define {} {}\n", name, static_cast<int>(value));
  };
  define("MAX_CAMERAS", kMaxCameras);
  define("PREFETCH_GROUPS", kPrefetchGroups);
  define("FRACTION_BITS", kFractionBits);
  define("TAP_COUNT_BITS", kTapCountBits);
  define("NO_COLOR", kNoColor);
  define("BLEND_SHIFT", kBlendShift);
  define("RGB_SHIFT", RgbFromYuv::kShift);
  define("RESIZE_RGB_SHIFT", ResizeRgbFromYuv::kShift);
  define("YUV_SHIFT", YuvFromRgb::kShift);
  define("PILLOW_SHIFT", PillowWeights::kShift);
  define("ROTATION_SHIFT", Rotation::kShift);
  define("GROUP_TWO_ROWS", GroupKind::kTwoRows);
  define("GROUP_UNSEEN", GroupKind::kUnseen);
  define("GROUP_OUTSIDE", GroupKind::kOutside);
  define("GROUP_LISTED", GroupKind::kListed);
  const auto define_all = [&](const std::string& prefix, std::span<const std::string_view> names) {
    for (size_t value = 0; value < names.size(); ++value) {
      std::string name = prefix;
      for (const char letter : names[value]) name += static_cast<char>(std::toupper(letter));
      define(name, value);
    }
  };
  define_all("LAYOUT_", kLayoutNames);
  define_all("BORDER_", kBorderNames);
  return source;
}

}  // namespace

std::string source_of(Program program, size_t frames) {
  if (program == Program::kProbe) return std::string(kProbe);
  const std::string_view sampler = program == Program::kMap ? kMap : program == Program::kResize ? kResize : kSeparable;
  return fmt::format("{}{}{}{}", definitions(frames), kSamples, sampler, kWarp);
}

}  // namespace camwarp::opencl
