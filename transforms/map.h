#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/frame_layout.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class Border : uint8_t { kReplicate, kConstant, kReflect, kReflect101, kWrap };
inline constexpr std::array<std::string_view, 5> kBorderNames = {"replicate", "constant", "reflect", "reflect101",
                                                                 "wrap"};

inline constexpr uint8_t kNoCamera = 255;
// Positions are in 1/32 of a sample of the plane that they read, and at most this far from 0. Geometry brings
// farther ones nearer without changing what the border rule makes of them.
inline constexpr int32_t kMaxPosition32 = 1 << 30;

inline constexpr int kBlendShift = 12;
inline constexpr int kBlendWeightSum = 1 << kBlendShift;
inline constexpr int kMaxTapsPerAxis = 16;
inline constexpr int kMaxTapsPerSample = 2 * kMaxTapsPerAxis * kMaxTapsPerAxis;  // Two cameras meet in a seam.

// Part n of `count` whole parts of `total`, as equal as they can be.
constexpr int even_share(int total, int n, int count) {
  return (total * (n + 1) + count / 2) / count - (total * n + count / 2) / count;
}

// One bilinear read that goes into a blended sample.
struct Tap {
  int32_t x32;
  int32_t y32;
  uint16_t weight;
  uint8_t camera;
};

// Where each sample of one output grid reads, row by row. A sample is the bilinear value at its position (`nearest`
// and `lower` give multiples of 32), with the border rule applied to each of the four pixels.
struct GridMap {
  Size size;
  std::vector<uint8_t> camera;  // Index among the output's cameras, or kNoCamera, where the position is ignored.
  std::vector<int32_t> x32;
  std::vector<int32_t> y32;

  // `area` and `feather`. Both vectors are empty, or sample i owns taps[first_tap[i] .. first_tap[i + 1]). A sample
  // that owns any is (sum of weight * bilinear value + kBlendWeightSum / 2) >> kBlendShift instead, its weights adding
  // up to kBlendWeightSum. Its own camera is then the main one among its taps; none of them is kNoCamera.
  std::vector<uint32_t> first_tap;
  std::vector<Tap> taps;

  std::span<const Tap> taps_of(size_t i) const {
    if (first_tap.empty()) return {};
    return {taps.data() + first_tap[i], taps.data() + first_tap[i + 1]};
  }
  Tap own_tap(size_t i) const { return {x32[i], y32[i], kBlendWeightSum, camera[i]}; }

  size_t bytes() const {
    return camera.size() * (sizeof(uint8_t) + 2 * sizeof(int32_t)) + first_tap.size() * sizeof(uint32_t) +
           taps.size() * sizeof(Tap);
  }
};

// Where every sample of an output reads.
struct Map {
  Border border = Border::kReplicate;
  GridMap luma;  // TensorFormat::size, reading Y, or R, G and B.
  // TensorFormat::chroma_grid(), reading U and V, or R, G and B. An RGB output needs it only for YUV cameras.
  GridMap chroma;
  // What it was made for, by camera; backends refuse frames that it would misread. Empty if it is not to be checked.
  std::vector<PixelFormat> formats;

  size_t bytes() const { return luma.bytes() + chroma.bytes(); }
};

// One axis of a SeparableGrid: `taps` positions for each seen column or row.
struct AxisTaps {
  int taps = 1;
  std::vector<int32_t> positions32;

  int32_t position32(int i, int tap) const { return positions32[static_cast<size_t>(i) * taps + tap]; }
};

// A GridMap whose x depends only on the column and whose y only on the row. A sample inside `seen` blends every pair
// of its column's and its row's taps, row by row, with even shares of kBlendWeightSum.
struct SeparableGrid {
  Size size;
  Rect seen;
  AxisTaps columns, rows;
};

// The short form of the map of an upright resize: one camera, with a replicated border.
struct SeparableMap {
  SeparableGrid luma, chroma;
  PixelFormat format = PixelFormat::kNv12;
};

Map expanded(const SeparableMap& map);

}  // namespace camwarp
