#pragma once

// What the planner and the SIMD targets agree on.
//
// The unit of work is a group: eight output samples. Their taps lie in up to four windows, each 16 bytes of a source
// row and the 16 bytes below them, from which a byte shuffle picks them. Groups are independent and name their own
// destination, so the planner sorts them into runs of one kind, and a vector holds any 1, 2 or 4 groups of a run.

#include <cstddef>
#include <cstdint>

#include "common/dtype.h"
#include "transforms/color.h"

namespace camwarp::cpu {

inline constexpr int kGroupSamples = 8;
inline constexpr int kWindowBytes = 16;
inline constexpr int kMaxWindows = 4;
// The "windows" of a group whose two lie end to end, and so take one offset and one load.
inline constexpr int kWide = 5;
// The "windows" of a group that fits no four: each sample has its own offset and is loaded alone.
inline constexpr int kGathered = 8;
// Runs are padded to a multiple of the groups in the widest vector.
inline constexpr int kRunAlignment = 4;
// Kernels prefetch for the offsets this far ahead, so that many must be readable after the last run.
inline constexpr int kPrefetchOffsets = 256;

constexpr int offsets_per_group(int windows) { return windows == kWide ? 1 : windows; }

// For each sample: in bits 0-5, where its left tap is among the group's windows laid end to end; in bits 6-10, p; in
// bits 11-15, q - 16 as a signed number.
struct alignas(16) GroupTaps {
  uint16_t sample[kGroupSamples];
};

// Groups that read one plane through the same number of windows.
struct RunArgs {
  const uint8_t* frame;
  size_t row_step;  // To the lower taps: the stride, or 0 if every q is 0 and the row below need not be read.
  const GroupTaps* taps;
  const uint32_t* offsets;       // Of each window in `frame`.
  const uint32_t* destinations;  // Of each group's eight bytes in `out`.
  size_t groups;
  uint8_t* out;
  uint8_t* second_out;  // For the second channel of an interleaved plane.
};

// A plane as the planner sees it. Interleaved chroma is one plane with a step of 2.
struct PlaneLimits {
  uint32_t offset, stride, step, end;
  int32_t last_x32, last_y32;
  bool clamp;  // Positions outside are moved to the edge instead of failing the fit.
};

struct GroupFit {
  GroupTaps taps;
  uint32_t offsets[kGroupSamples];
  // 1 to kMaxWindows, kWide or kGathered; 0 if a sample lies outside or a window would pass the plane's end.
  uint8_t windows;
  bool one_row;  // Every q is 0.
};

// Byte to element. For float32 `has_formula` says that, with t = byte - center, fma(t, gain, fma(t, gain_low, bias))
// was seen to equal the table for all 256 bytes.
struct Conversion {
  uint32_t table[256];
  bool has_formula;
  float center, gain, gain_low, bias;
};

// Rows of samples to rows of a tensor. `out` holds elements of one type; `temporary` has room for three rows of them.
struct RowWriters {
  void (*planar)(const uint8_t* row, size_t count, const Conversion& conversion, void* out);
  void (*even_odd)(const uint8_t* row, size_t count, const Conversion& conversion, void* temporary, void* even,
                   void* odd);
  // Two or three rows, `row_distance` apart, to one row of pixels.
  void (*interleaved)(const uint8_t* rows, size_t row_distance, int channels, size_t count,
                      const Conversion* conversions, void* temporary, void* out);
  void (*constant)(uint32_t bits, size_t count, void* out);
};

// One SIMD target.
struct Kernels {
  const char* name;
  // Fits `groups` groups, whose positions follow one another.
  void (*fit)(const PlaneLimits& plane, const int32_t* x32, const int32_t* y32, size_t groups, GroupFit* fits);
  void (*sample)(const RunArgs& run, int windows, bool interleaved);
  // out[i] = the rounded sum over `count` layers of weights[layer][i] * layers[layer][i], for one group.
  void (*blend)(const uint8_t* layers, const uint16_t* weights, size_t count, uint8_t* out);
  // In place: Y, U and V become R, G and B, or B, G and R.
  void (*to_rgb)(const RgbFromYuv& gains, bool bgr, size_t count, uint8_t* y, uint8_t* u, uint8_t* v);
  RowWriters writers[kDTypeNames.size()];
};

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kNeonKernels;

}  // namespace camwarp::cpu
