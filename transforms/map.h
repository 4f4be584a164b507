#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/frame_layout.h"

namespace camwarp {

enum class Border : uint8_t { kReplicate, kConstant, kReflect, kReflect101, kWrap };
inline constexpr std::array<std::string_view, 5> kBorderNames = {"replicate", "constant", "reflect", "reflect101",
                                                                 "wrap"};

inline constexpr uint8_t kNoCamera = 255;
// Positions are in 1/32 of a sample of the plane that they read, and at most this far from 0. Geometry brings
// farther ones nearer without changing what the border rule makes of them.
inline constexpr int32_t kMaxPosition32 = 1 << 30;

inline constexpr int kBlendShift = 12;
inline constexpr int kBlendWeightSum = 1 << kBlendShift;
inline constexpr int kMaxTapsPerSample = 512;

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

  size_t bytes() const { return camera.size() * 9 + first_tap.size() * sizeof(uint32_t) + taps.size() * sizeof(Tap); }
};

// All that a backend knows of geometry.
struct Map {
  Border border = Border::kReplicate;
  GridMap luma;    // TensorFormat::size, reading Y planes.
  GridMap chroma;  // TensorFormat::chroma_grid(), reading U and V planes.

  size_t bytes() const { return luma.bytes() + chroma.bytes(); }
};

}  // namespace camwarp
