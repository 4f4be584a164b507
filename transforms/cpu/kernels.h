#pragma once

// What the planner and the SIMD targets agree on.
//
// The unit of work is an octet: eight output samples. Their taps lie in up to four windows, each 16 bytes of a source
// row and the 16 bytes below them, from which a byte shuffle picks them. Octets are independent and name their own
// destination, so the planner sorts them into batches of one kind, and a vector holds any 1, 2 or 4 octets of a batch.

#include <cstddef>
#include <cstdint>

#include "common/dtype.h"
#include "transforms/color.h"
#include "transforms/cpu/strip_kernels.h"
#include "transforms/perspective_map.h"

namespace camwarp::cpu {

inline constexpr int kOctet = 8;
inline constexpr int kMaxWindows = 4;
// Batches are padded to a multiple of the octets in the widest vector.
inline constexpr int kBatchAlignment = 4;

// Where a row of the output runs across the source's rows, a tile of 2x4 samples needs fewer windows than one of 8x1.
// Four such octets make a block of 8x4. They are sampled into one place, and then put in order.
inline constexpr int kTileWidth = 2, kTileRows = 4;
struct TiledBlock {
  uint32_t destination, first_layer;
};

// How an octet's windows are loaded.
struct Loading {
  int windows;
  int offsets;      // How many places in the frame that takes.
  int piece_bytes;  // How much is loaded from each.
};
// First, windows that lie anywhere, by their number less one.
inline constexpr Loading kLoadings[] = {{1, 1, 16}, {2, 2, 16}, {3, 3, 16}, {4, 4, 16}, {2, 1, 16}, {3, 1, 16},
                                        {4, 1, 16}, {2, 1, 32}, {1, 8, 2},  {2, 8, 4},  {4, 8, 8}};
inline constexpr int kLoadingCount = sizeof(kLoadings) / sizeof(Loading);
// Two to four windows in a stack: each begins in the row below the last, and so shares a load with it.
inline constexpr int kFirstStack = 4;
// Two windows that lie end to end.
inline constexpr int kWide = 7;
constexpr bool is_stack(int loading) { return loading >= kFirstStack && loading < kWide; }
// For an octet that fits no four windows: each sample's taps are loaded alone, and put side by side.
constexpr int gathered_loading(int sample_bytes) {
  int loading = kWide + 1;
  while (kLoadings[loading].piece_bytes < sample_bytes) ++loading;
  return loading;
}

// For each sample, from the lowest bit: where its first tap is among the octet's windows laid end to end; p; and
// q - 16 as a signed number.
struct alignas(16) OctetTaps {
  uint16_t sample[kOctet];
};
inline constexpr int kPlaceMask = 63, kPShift = 6, kQShift = 11, kQMask = 0xF800, kFractionMask = 31;

// Which of a list of cache lines a batch asks for: `count` with every kBatchAlignment octets, the nth of them being
// line (position + n * pace) >> kShift.
struct Prefetches {
  static constexpr int kShift = 16;
  size_t position = 0, pace = 0, count = 0;
};

// Octets that read the same channels of one plane with the same loading.
struct BatchArgs {
  const uint8_t* frame;
  size_t row_step;  // To the lower taps: the stride, or 0 if every q is 0 and the row below need not be read.
  int step, gap;    // In bytes: to the right taps, and from one channel to the next.
  const OctetTaps* taps;
  const uint32_t* offsets;       // In `frame`.
  const uint32_t* destinations;  // Of each octet's eight bytes in `out`.
  size_t octets;
  uint8_t* out[3];  // By channel, in the order that they have in memory.
  // What later work will read: offsets in any camera's frame.
  const uint8_t* later_frame;
  const uint32_t* lines;
  Prefetches ahead;
};

// A plane as the planner sees it.
struct PlaneLimits {
  uint32_t offset, stride, step, end;
  int32_t sample_bytes;  // From a sample's first tap in a row to its last, of all channels.
  int32_t last_x32, last_y32;
  bool clamp;  // Positions outside are moved to the edge instead of failing the fit.
};

struct OctetFit {
  OctetTaps taps;
  uint32_t offsets[kOctet];
  bool fits;  // False if a sample lies outside or a window would pass the plane's end.
  uint8_t loading;
  bool one_row;  // Every q is 0.
};

// A batch that is being filled.
struct OctetList {
  OctetTaps* taps;
  uint32_t *offsets, *destinations;
  size_t count;
};

// `left_over` has only destinations: its octets touch the border value or the end of the plane.
struct PerspectiveOctets {
  OctetList wide, gathered, left_over;
};

struct PerspectiveArgs {
  PlaneLimits plane;
  PerspectiveRow row;
  const uint8_t* frame;
  uint32_t destination;
  int width, samples;            // The row's own, and that rounded up to whole octets.
  int32_t *offsets, *fractions;  // Room for as many.
};

// With t = byte - center, the value is fma(t, gain, fma(t, gain_low, bias)).
struct Formula {
  float center, gain, gain_low, bias;
};

// Byte to element. `has_formula` says that the target's writer was seen to give the table by it, for all 256 bytes.
struct Conversion {
  uint32_t table[256];
  bool has_formula;
  Formula formula;
};

// Rows of samples to rows of a tensor. `out` holds elements of one type; `temporary` has room for three rows of them.
struct RowWriters {
  void (*planar)(const uint8_t* row, size_t count, const Conversion& conversion, void* out);
  void (*even_odd)(const uint8_t* row, size_t count, const Conversion& conversion, void* temporary, void* even,
                   void* odd);
  // Two or three rows, `row_distance` apart, to one row of pixels.
  void (*interleaved)(const uint8_t* rows, ptrdiff_t row_distance, int channels, size_t count,
                      const Conversion* conversions, void* temporary, void* out);
  void (*constant)(uint32_t bits, size_t count, void* out);
};

// One SIMD target.
struct Kernels {
  const char* name;
  // Fits `octets` octets, whose positions follow one another.
  void (*fit)(const PlaneLimits& plane, const int32_t* x32, const int32_t* y32, size_t octets, OctetFit* fits);
  // Adds a row's octets to the lists, and asks for the memory that they read.
  void (*project)(const PerspectiveArgs& args, PerspectiveOctets& lists);
  void (*sample)(const BatchArgs& batch, int loading, int channels);
  // out[i] = the rounded sum over `count` layers of weights[layer][i] * layers[layer][i], for one octet.
  void (*mix)(const uint8_t* layers, const uint16_t* weights, size_t count, uint8_t* out);
  void (*untile)(const TiledBlock* blocks, size_t count, const uint8_t* layers, uint8_t* out, size_t pitch);
  RowWriters writers[kDTypeNames.size()];
  const StripKernels& strips;
};

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kNeonKernels;

}  // namespace camwarp::cpu
