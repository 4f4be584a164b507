#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace [[gnu::visibility("default")]] camwarp {

// The values are stored in logs and sent on the bus, so a new format goes last, here and in msgs/bus.capnp.
enum class PixelFormat : uint8_t { kNv12, kNv21, kI420, kUyvy, kYuyv, kRgb, kBgr, kRgba, kBgra, kMono };

enum class ColorModel : uint8_t { kYuv, kRgb, kMono };
enum class ColorMatrix : uint8_t { kBt601, kBt709 };
enum class ColorRange : uint8_t { kLimited, kFull };

// Sample i of a channel's row is the byte at `offset + i * step` in that row of its plane.
struct ChannelPlace {
  int plane = 0;
  int offset = 0;
  int step = 1;
};

// How many pixels share one sample.
struct Subsampling {
  int across = 1;
  int down = 1;

  bool operator==(const Subsampling&) const = default;
};

struct PixelFormatInfo {
  PixelFormat format;
  std::string_view name;  // In rigs, and as the extension of raw files.
  ColorModel model;
  Subsampling chroma;                    // Of channels 1 and 2.
  std::array<ChannelPlace, 3> channels;  // Y, U, V or R, G, B; mono has only the first.

  constexpr int channel_count() const { return model == ColorModel::kMono ? 1 : 3; }
  constexpr Subsampling subsampling(int channel) const { return channel == 0 ? Subsampling{} : chroma; }
};

inline constexpr Subsampling k444 = {1, 1}, k422 = {2, 1}, k420 = {2, 2};

inline constexpr auto kPixelFormats = std::to_array<PixelFormatInfo>({
    {PixelFormat::kNv12, "nv12", ColorModel::kYuv, k420, {{{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}}},
    {PixelFormat::kNv21, "nv21", ColorModel::kYuv, k420, {{{0, 0, 1}, {1, 1, 2}, {1, 0, 2}}}},
    {PixelFormat::kI420, "i420", ColorModel::kYuv, k420, {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}}},
    {PixelFormat::kUyvy, "uyvy", ColorModel::kYuv, k422, {{{0, 1, 2}, {0, 0, 4}, {0, 2, 4}}}},
    {PixelFormat::kYuyv, "yuyv", ColorModel::kYuv, k422, {{{0, 0, 2}, {0, 1, 4}, {0, 3, 4}}}},
    {PixelFormat::kRgb, "rgb", ColorModel::kRgb, k444, {{{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}}},
    {PixelFormat::kBgr, "bgr", ColorModel::kRgb, k444, {{{0, 2, 3}, {0, 1, 3}, {0, 0, 3}}}},
    {PixelFormat::kRgba, "rgba", ColorModel::kRgb, k444, {{{0, 0, 4}, {0, 1, 4}, {0, 2, 4}}}},
    {PixelFormat::kBgra, "bgra", ColorModel::kRgb, k444, {{{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}}},
    {PixelFormat::kMono, "mono", ColorModel::kMono, k444, {{{0, 0, 1}}}},
});

constexpr const PixelFormatInfo& info_of(PixelFormat format) { return kPixelFormats[static_cast<size_t>(format)]; }
constexpr std::string_view name_of(PixelFormat format) { return info_of(format).name; }

inline constexpr auto kPixelFormatNames = [] {
  std::array<std::string_view, kPixelFormats.size()> names;
  for (const PixelFormatInfo& row : kPixelFormats) names.at(static_cast<size_t>(row.format)) = row.name;
  return names;
}();
static_assert([] {
  for (const PixelFormatInfo& row : kPixelFormats) {
    if (info_of(row.format).format != row.format) return false;
  }
  return true;
}());

}  // namespace camwarp
