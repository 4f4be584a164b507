// OpenCL C 1.2, integers only. A work item makes one group: eight neighbouring samples of a row. Neighbouring items
// read neighbouring table entries and write neighbouring bytes. table.h describes the table.
//
// The host defines FRAME_PARAMETERS (a buffer for each camera), FRAME_ARGUMENTS, FRAME_OF(camera) and the values of
// its enums.

typedef struct {
  uint offset, stride, step;
  int width, height;
} Channel;

typedef struct {
  int x32, y32;
  ushort weight;
  uchar camera;
} Tap;

typedef struct {
  int width, height, luma_groups, groups;
  int layout, element_bytes, border;
  int y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
  int border_yuv[3], border_value[3];
  Channel channels[3 * MAX_CAMERAS];
} Setup;

#define PARAMETERS                                                                                       \
  constant Setup *setup, global const uint2 *heads, global const uint8 *entries, global const Tap *taps, \
      global const uint *tables, uint present, FRAME_PARAMETERS
#define ARGUMENTS setup, heads, entries, taps, tables, present, FRAME_ARGUMENTS
#define ROW_OF(group) (heads[group].y >> 18)
#define COLUMN_OF(group) ((heads[group].y >> 7 & 2047) * 8)
#define INLINE static inline __attribute__((always_inline))

static int modulo(int index, int period) { return (index % period + period) % period; }

static int apply_border(int index, int length, int border) {
  if (index >= 0 && index < length) return index;
  if (border == BORDER_CONSTANT) return -1;
  if (border == BORDER_REPLICATE || length == 1) return clamp(index, 0, length - 1);
  if (border == BORDER_WRAP) return modulo(index, length);
  const int period = border == BORDER_REFLECT ? 2 * length : 2 * length - 2;
  const int folded = modulo(index, period);
  return min(folded, (border == BORDER_REFLECT ? period - 1 : period) - folded);
}

static int read_tap(constant Setup* setup, global const uchar* frame, Tap tap, int channel_index) {
  const Channel channel = setup->channels[3 * tap.camera + channel_index];
  const int p = tap.x32 & 31, q = tap.y32 & 31;
  int sum = 512;
  for (int corner = 0; corner < 4; ++corner) {
    const int x = apply_border((tap.x32 >> 5) + (corner & 1), channel.width, setup->border);
    const int y = apply_border((tap.y32 >> 5) + (corner >> 1), channel.height, setup->border);
    const int value = x < 0 || y < 0 ? setup->border_yuv[channel_index]
                                     : frame[channel.offset + y * channel.stride + x * channel.step];
    sum += (corner & 1 ? p : 32 - p) * (corner >> 1 ? q : 32 - q) * value;
  }
  return sum >> 10;
}

// Returns -1 for the samples that no camera sees.
static short8 sample_listed(PARAMETERS, int group, int channel) {
  short values[8];
  for (int lane = 0; lane < 8; ++lane) {
    const uint entry = ((global const uint*)entries)[8 * group + lane], count = entry & 1023;
    global const Tap* list = taps + heads[group].x + (entry >> 10);
    values[lane] = -1;
    if (count == 0 || !(present >> list->camera & 1)) continue;
    int sum = 1 << (BLEND_SHIFT - 1);
    for (uint i = 0; i < count; ++i) {
      const Tap tap = list[i];
      sum += tap.weight * (present >> tap.camera & 1 ? read_tap(setup, FRAME_OF(tap.camera), tap, channel)
                                                     : setup->border_yuv[channel]);
    }
    values[lane] = sum >> BLEND_SHIFT;
  }
  return vload8(0, values);
}

// Each lane holds two taps, the left one in its low byte.
INLINE short8 blend(ushort8 upper, ushort8 lower, uint8 entry) {
  const ushort8 p = convert_ushort8(entry) & (ushort)31, left = (ushort)32 - p;
  const int8 above = convert_int8((upper & (ushort)255) * left + (upper >> (ushort)8) * p);
  const int8 below = convert_int8((lower & (ushort)255) * left + (lower >> (ushort)8) * p);
  return convert_short8(((above << 5) + (below - above) * as_int8(entry >> 5 & 31) + 512) >> 10);
}

// Loads at any address, which the compiler splits only on devices that need it.
typedef struct __attribute__((packed)) {
  ushort value;
} TwoBytes;
typedef struct __attribute__((packed)) {
  uint value;
} FourBytes;
#define AT(Bytes, row, offset) ((global const Bytes*)((row) + (offset)))->value
#define GATHER(Vector, Bytes, row, at)                                                                 \
  (Vector)(AT(Bytes, row, at.s0), AT(Bytes, row, at.s1), AT(Bytes, row, at.s2), AT(Bytes, row, at.s3), \
           AT(Bytes, row, at.s4), AT(Bytes, row, at.s5), AT(Bytes, row, at.s6), AT(Bytes, row, at.s7))

// A GPU hides the wait for memory behind other items; a CPU runs one item at a time and has to ask early.
INLINE void prefetch_ahead(global const uchar* plane, uint row_step, global const uint2* head) {
#if defined(__x86_64__) || defined(__aarch64__)
  const size_t ahead = (size_t)plane + head[PREFETCH_GROUPS].x;
  __builtin_prefetch((const void*)ahead);
  __builtin_prefetch((const void*)(ahead + row_step));
#endif
}

INLINE short8 sample_planar(global const uchar* row, uint row_step, uint8 entry) {
  const uint8 at = entry >> 10;
  return blend(GATHER(ushort8, TwoBytes, row, at), GATHER(ushort8, TwoBytes, row + row_step, at), entry);
}

// Bytes 0 and 2 of each lane.
INLINE ushort8 alternate_bytes(uint8 quads) { return convert_ushort8((quads & 255) | (quads >> 8 & 0xff00)); }

INLINE short8 sample_luma(PARAMETERS, int group) {
  const uint2 head = heads[group];
  const uint camera = head.y & 31, kind = head.y >> 5 & 3;
  if (kind == GROUP_LISTED) return sample_listed(ARGUMENTS, group, 0);
  if (kind == GROUP_UNSEEN || !(present >> camera & 1)) return (short8)(-1);
  const uint row_step = kind == GROUP_ONE_ROW ? 0 : setup->channels[3 * camera].stride;
  global const uchar* plane = FRAME_OF(camera) + setup->channels[3 * camera].offset;
  prefetch_ahead(plane, row_step, heads + group);
  return sample_planar(plane + head.x, row_step, entries[group]);
}

// U in the low half, V in the high half.
INLINE short16 sample_chroma(PARAMETERS, int group) {
  const uint2 head = heads[group];
  const uint camera = head.y & 31, kind = head.y >> 5 & 3;
  short8 u = -1, v = -1;
  if (kind == GROUP_LISTED) {
    u = sample_listed(ARGUMENTS, group, 1);
    v = sample_listed(ARGUMENTS, group, 2);
  } else if (kind != GROUP_UNSEEN && (present >> camera & 1)) {
    constant Channel* channels = setup->channels + 3 * camera;
    const uint u_offset = channels[1].offset, v_offset = channels[2].offset;
    const uint row_step = kind == GROUP_ONE_ROW ? 0 : channels[1].stride;
    global const uchar* base = FRAME_OF(camera) + head.x;
    const uint8 entry = entries[group], at = entry >> 10;
    prefetch_ahead(FRAME_OF(camera) + u_offset, row_step, heads + group);
    if (channels[1].step == 1) {
      u = sample_planar(base + u_offset, row_step, entry);
      v = sample_planar(base + v_offset, row_step, entry);
    } else {
      global const uchar* row = base + min(u_offset, v_offset);
      const uint8 upper = GATHER(uint8, FourBytes, row, at), lower = GATHER(uint8, FourBytes, row + row_step, at);
      const uint u_shift = u_offset < v_offset ? 0 : 8, v_shift = 8 - u_shift;
      u = blend(alternate_bytes(upper >> u_shift), alternate_bytes(lower >> u_shift), entry);
      v = blend(alternate_bytes(upper >> v_shift), alternate_bytes(lower >> v_shift), entry);
    }
  }
  const short16 fill = (short16)((short8)((short)setup->border_yuv[1]), (short8)((short)setup->border_yuv[2]));
  const short16 both = (short16)(u, v);
  return select(both, fill, both);
}

// The first `count` of `values` go to elements `first`, `first + step` and so on.
static void store_each(constant Setup* setup, global const uint* table, uchar8 values, int count, global uchar* tensor,
                       uint first, uint step) {
  uchar bytes[8];
  vstore8(values, 0, bytes);
  for (int lane = 0; lane < count; ++lane) {
    const uint bits = table[bytes[lane]], element = first + lane * step;
    if (setup->element_bytes == 4) {
      ((global uint*)tensor)[element] = bits;
    } else if (setup->element_bytes == 2) {
      ((global ushort*)tensor)[element] = bits;
    } else {
      tensor[element] = bits;
    }
  }
}

// An `element_bytes` of 0 stands for uint8, which needs no table.
INLINE void store_row(constant Setup* setup, global const uint* table, uchar8 v, int count, global uchar* tensor,
                      uint first) {
  if (count == 8 && setup->element_bytes == 0) {
    vstore8(v, 0, tensor + first);
  } else if (count == 8 && setup->element_bytes == 4) {
    vstore8(
        (uint8)(table[v.s0], table[v.s1], table[v.s2], table[v.s3], table[v.s4], table[v.s5], table[v.s6], table[v.s7]),
        0, (global uint*)tensor + first);
  } else {
    store_each(setup, table, v, count, tensor, first, 1);
  }
}

// Luma groups come first, then chroma groups.
kernel void warp_to_yuv(global uchar* restrict tensor, PARAMETERS) {
  const int group = get_global_id(0);
  const uint width = setup->width, area = width * setup->height, quarter = area / 4;
  if (group < setup->luma_groups) {
    const uint y = ROW_OF(group), x = COLUMN_OF(group);
    const int count = min(8u, width - x);
    const short8 sampled = sample_luma(ARGUMENTS, group);
    const uchar8 luma = convert_uchar8(select(sampled, (short8)((short)setup->border_value[0]), sampled));
    const uint even = (y & 1) * quarter + y / 2 * (width / 2) + x / 2, odd = even + 2 * quarter;
    if (setup->layout != LAYOUT_YUV6) {
      store_row(setup, tables, luma, count, tensor, y * width + x);
    } else if (count == 8 && setup->element_bytes == 0) {
      vstore4(luma.even, 0, tensor + even);
      vstore4(luma.odd, 0, tensor + odd);
    } else {
      store_each(setup, tables, (uchar8)(luma.even, luma.even), count / 2, tensor, even, 1);
      store_each(setup, tables, (uchar8)(luma.odd, luma.odd), count / 2, tensor, odd, 1);
    }
  } else if (group < setup->groups) {
    const uint y = ROW_OF(group), x = COLUMN_OF(group);
    const int count = min(8u, width / 2 - x);
    const uchar16 chroma = convert_uchar16(sample_chroma(ARGUMENTS, group));
    if (setup->layout != LAYOUT_NV12) {
      store_row(setup, tables + 256, chroma.lo, count, tensor, area + y * (width / 2) + x);
      store_row(setup, tables + 512, chroma.hi, count, tensor, area + quarter + y * (width / 2) + x);
    } else if (count == 8 && setup->element_bytes == 0) {
      vstore16(chroma.s08192a3b4c5d6e7f, 0, tensor + area + y * width + 2 * x);
    } else {
      store_each(setup, tables + 256, chroma.lo, count, tensor, area + y * width + 2 * x, 2);
      store_each(setup, tables + 512, chroma.hi, count, tensor, area + y * width + 2 * x + 1, 2);
    }
  }
}

// An item makes a luma group and the chroma group at the same place.
kernel void warp_to_rgb(global uchar* restrict tensor, PARAMETERS) {
  const int group = get_global_id(0);
  if (group >= setup->luma_groups) return;
  const uint width = setup->width;
  const uint y = ROW_OF(group), x = COLUMN_OF(group);
  const int count = min(8u, width - x);
  const int8 sampled = convert_int8(sample_luma(ARGUMENTS, group));
  const int16 chroma = convert_int16(sample_chroma(ARGUMENTS, setup->luma_groups + group)) - 128;
  const int8 luma = setup->y_gain * (sampled - setup->y_black) + (1 << (COLOR_SHIFT - 1));
  const int8 red = luma + setup->r_from_v * chroma.hi, blue = luma + setup->b_from_u * chroma.lo;
  const int8 green = luma + setup->g_from_u * chroma.lo + setup->g_from_v * chroma.hi;
  const bool bgr = setup->layout == LAYOUT_BGR_CHW || setup->layout == LAYOUT_BGR_HWC;
  for (int c = 0; c < 3; ++c) {
    const int8 sum = c == 1 ? green : (c == 2) == bgr ? red : blue;
    const uchar8 values = convert_uchar8(
        select(clamp(sum >> COLOR_SHIFT, (int8)(0), (int8)(255)), (int8)(setup->border_value[c]), sampled));
    if (setup->layout == LAYOUT_RGB_HWC || setup->layout == LAYOUT_BGR_HWC) {
      store_each(setup, tables + 256 * c, values, count, tensor, (y * width + x) * 3 + c, 3);
    } else {
      store_row(setup, tables + 256 * c, values, count, tensor, (c * setup->height + y) * width + x);
    }
  }
}

// Shows the host what the device sees in an imported buffer.
kernel void probe(global const uchar* buffer, uint step, global uchar* seen) {
  seen[get_global_id(0)] = buffer[get_global_id(0) * step];
}
