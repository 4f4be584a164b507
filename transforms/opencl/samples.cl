// OpenCL C 1.2, integers only. A program is this file, then one that defines sample_group(), then warp.cl.
// tables.h describes the structs, and programs.cc defines FRAME_PARAMETERS (a buffer for each camera),
// FRAME_ARGUMENTS, FRAME_OF(camera) and the host's constants.

typedef struct {
  uint offset, stride, step, byte;
  int width, height;
} Channel;

typedef struct {
  Channel channels[3];
  int as_rgb;
} Camera;

typedef struct {
  int width, top, groups_in_row, groups;
  int taps_across, taps_down, seen_top, seen_rows, first_column, first_row, first_share;
} Grid;

typedef struct {
  int is_linear, chroma_shift_x, chroma_shift_y, is_mono;
  int kept_width, kept_height, left, top, flip;
  int origin[2], per_column[2], per_row[2];
  int first_source_row, narrowed_pixels;
} ExactResize;

typedef struct {
  int width, height, layout, is_rgb, is_wide, border, has_rgb_camera;
  int y_least, y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
  int yuv_from_rgb[3][4];
  int border_yuv[3], border_rgb[3], border_value[3], padding[3];
  Grid grids[2];
  ExactResize resize;
  Camera cameras[MAX_CAMERAS];
} Setup;

// Bit n of `present` is set if camera n has a frame.
#define PARAMETERS                                                                                        \
  constant Setup *setup, global const uint *table0, global const uint *table1, global const uint *table2, \
      global uchar4 *scratch, uint present, FRAME_PARAMETERS
#define ARGUMENTS setup, table0, table1, table2, scratch, present, FRAME_ARGUMENTS
#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif

// A group: its index among all groups, and its first sample.
typedef struct {
  uint group, x, y;
} Place;

// A group's R, G and B in the lanes of `is_rgb`; in the others, Y of the luma grid or U and V of the chroma grid.
// The masks are -1 or 0 in each lane.
typedef struct {
  int8 c0, c1, c2, is_rgb, is_unseen;
} Samples;

INLINE Samples uniform_samples(int c0, int c1, int c2, bool is_rgb, bool is_unseen) {
  const Samples samples = {(int8)(c0), (int8)(c1), (int8)(c2), (int8)(is_rgb ? -1 : 0), (int8)(is_unseen ? -1 : 0)};
  return samples;
}
#define UNSEEN_SAMPLES uniform_samples(0, 0, 0, false, true)

// One sample is an int4: three channels as in Samples, and then one of these.
enum { IS_YUV, IS_RGB, IS_UNSEEN };

INLINE Samples samples_of(const int4* lanes) {
#define EACH(part)                                                                                                \
  (int8)(lanes[0].part, lanes[1].part, lanes[2].part, lanes[3].part, lanes[4].part, lanes[5].part, lanes[6].part, \
         lanes[7].part)
  const Samples samples = {EACH(x), EACH(y), EACH(z), EACH(w) == (int)IS_RGB, EACH(w) == (int)IS_UNSEEN};
  return samples;
}

// Oclgrind gets a vector's scalar limits wrong.
#define TO_BYTES(Type, values) clamp(values, (Type)(0), (Type)(255))

// Channel `c` of Y, U and V, for single values and for vectors.
#define YUV_FROM_RGB(Type, c, r, g, b)                                                \
  TO_BYTES(Type, (setup->yuv_from_rgb[c][0] * (r) + setup->yuv_from_rgb[c][1] * (g) + \
                  setup->yuv_from_rgb[c][2] * (b) + setup->yuv_from_rgb[c][3]) >>     \
                     YUV_SHIFT)

INLINE int4 yuv_from_rgb(constant Setup* setup, int4 rgb) {
  return (int4)(YUV_FROM_RGB(int, 0, rgb.x, rgb.y, rgb.z), YUV_FROM_RGB(int, 1, rgb.x, rgb.y, rgb.z),
                YUV_FROM_RGB(int, 2, rgb.x, rgb.y, rgb.z), IS_YUV);
}

INLINE int sample_at(global const uchar* frame, constant Channel* channel, int x, int y) {
  return frame[channel->offset + y * channel->stride + x * channel->step + channel->byte];
}

// A GPU hides the wait for memory behind other items; a CPU runs one item at a time and has to ask early.
INLINE void prefetch_two_rows(global const uchar* frame, constant Channel* channel, uint offset, bool two_rows) {
#if defined(__x86_64__) || defined(__aarch64__)
  const size_t address = (size_t)frame + channel->offset + offset;
  __builtin_prefetch((const void*)address);
  if (two_rows) __builtin_prefetch((const void*)(address + channel->stride));
#endif
}

// Loads and stores at any address, which the compiler splits only on devices that need it.
#define UNALIGNED(Type)                    \
  typedef struct __attribute__((packed)) { \
    Type value;                            \
  } Unaligned_##Type
UNALIGNED(ushort);
UNALIGNED(uint);
UNALIGNED(uint2);
UNALIGNED(uint4);
#define STORE(Type, address, bytes) ((global Unaligned_##Type*)(address))->value = as_##Type(bytes)
#define LOAD(Type, address) ((global const Unaligned_##Type*)(address))->value
#define GATHER(Type, row, at)                                                                                 \
  (uint8)(LOAD(Type, row + at.s0), LOAD(Type, row + at.s1), LOAD(Type, row + at.s2), LOAD(Type, row + at.s3), \
          LOAD(Type, row + at.s4), LOAD(Type, row + at.s5), LOAD(Type, row + at.s6), LOAD(Type, row + at.s7))

// Two neighbouring cells for each lane, in the low bytes.
typedef struct {
  uint8 left, right;
} Cells;

// Reads those cells' bytes and no others.
INLINE Cells load_cells(global const uchar* row, uint8 at, uint step) {
  Cells cells;
  if (step == 1) {
    cells.left = GATHER(ushort, row, at);
    cells.right = cells.left >> 8;
  } else if (step == 2) {
    cells.left = GATHER(uint, row, at);
    cells.right = cells.left >> 16;
  } else {
    cells.left = GATHER(uint, row, at);
    cells.right = GATHER(uint, row + 2 * step - 4, at) >> (32 - 8 * step);
  }
  return cells;
}

// Eight bilinear reads in one plane: `at` bytes after `offset` bytes after the start of `row`, with fractions p and q.
typedef struct {
  uint row, offset;
  bool two_rows;
  uint8 at;
  int8 p, q;
} Reads;

typedef struct {
  Cells upper, lower;
} Corners;

INLINE Corners load_corners(global const uchar* frame, constant Channel* channel, Reads reads) {
  global const uchar* row = frame + (channel->offset + reads.row * channel->stride + reads.offset);
  Corners corners;
  corners.lower = corners.upper = load_cells(row, reads.at, channel->step);
  if (reads.two_rows) corners.lower = load_cells(row + channel->stride, reads.at, channel->step);
  return corners;
}

INLINE int8 blend_across(Cells cells, uint byte, int8 p) {
  const int8 left = as_int8(cells.left >> 8 * byte & 255), right = as_int8(cells.right >> 8 * byte & 255);
  return (left << 5) + (right - left) * p;
}

INLINE int8 blend(Corners corners, constant Channel* channel, Reads reads) {
  const int8 above = blend_across(corners.upper, channel->byte, reads.p);
  const int8 below = blend_across(corners.lower, channel->byte, reads.p);
  return ((above << 5) + (below - above) * reads.q + 512) >> 10;
}

INLINE Samples read_camera(global const uchar* frame, constant Camera* camera, bool chroma, Reads reads) {
  constant Channel* channels = camera->channels;
  Samples samples = uniform_samples(0, NO_COLOR, NO_COLOR, camera->as_rgb, false);
  if (chroma && channels[1].step == 0) return samples;
  Corners corners = load_corners(frame, channels + chroma, reads);
  if (!chroma || camera->as_rgb) samples.c0 = blend(corners, channels, reads);
  if (!chroma && !camera->as_rgb) return samples;
  samples.c1 = blend(corners, channels + 1, reads);
  if (chroma && channels[1].step == 1) corners = load_corners(frame, channels + 2, reads);  // A plane of its own.
  samples.c2 = blend(corners, channels + 2, reads);
  return samples;
}
