// The kernels. Each item converts a group's colour and stores it in the tensor's layout. result.h describes `result`.

// Each work-group leaves the launch's stamp, by which the host tells a launch that ran from one that only seemed to.
#define KERNEL(name, items, make_item)                                                                           \
  kernel void name(global uchar* result, uint first_stamp, uint stamp, PARAMETERS) {                             \
    if (get_global_id(0) < (items)) make_item;                                                                   \
    if (get_local_id(0) == get_local_size(0) - 1) ((global uint*)result)[first_stamp + get_group_id(0)] = stamp; \
  }

INLINE Place place_of(constant Setup* setup, uint group, bool chroma) {
  constant Grid* grid = setup->grids + chroma;
  const uint index = group - (chroma ? setup->grids[0].groups : 0), row = index / grid->groups_in_row;
  const Place place = {group, 8 * (index - row * grid->groups_in_row), grid->top + row};
  return place;
}

INLINE Samples sample_yuv(PARAMETERS, Place place, bool chroma) {
  Samples samples = sample_group(ARGUMENTS, place, chroma);
  if (!setup->has_rgb_camera) return samples;
  const int8 red = samples.c0, green = samples.c1, blue = samples.c2;
  samples.c0 = samples.is_rgb ? YUV_FROM_RGB(int8, 0, red, green, blue) : red;
  samples.c1 = samples.is_rgb ? YUV_FROM_RGB(int8, 1, red, green, blue) : green;
  samples.c2 = samples.is_rgb ? YUV_FROM_RGB(int8, 2, red, green, blue) : blue;
  return samples;
}

INLINE int8 or_else(int8 values, int8 is_unseen, int fill) { return is_unseen ? (int8)(fill) : values; }

// The first `count` of `codes` go to elements `first`, `first + step` and so on.
INLINE void store_each(constant Setup* setup, global uchar* result, int8 codes, int count, uint first, uint step) {
  int lanes[8];
  vstore8(codes, 0, lanes);
#pragma unroll 1
  for (int lane = 0; lane < count; ++lane) {
    if (setup->is_wide) {
      ((global ushort*)result)[first + lane * step] = lanes[lane];
    } else {
      result[first + lane * step] = lanes[lane];
    }
  }
}

INLINE bool stores_whole_vectors(constant Setup* setup, int count) { return count == 8 && !setup->is_wide; }

INLINE void store_row(constant Setup* setup, global uchar* result, int8 codes, int count, uint first) {
  if (stores_whole_vectors(setup, count)) {
    STORE(uint2, result + first, convert_uchar8(codes));
  } else {
    store_each(setup, result, codes, count, first, 1);
  }
}

INLINE void make_luma(global uchar* result, PARAMETERS, uint group) {
  const Place at = place_of(setup, group, false);
  const Samples samples = sample_yuv(ARGUMENTS, at, false);
  const int8 luma = or_else(samples.c0, samples.is_unseen, setup->padding[0]);
  const uint width = setup->width, quarter = width * setup->height / 4, count = min(8u, width - at.x);
  const uint even = (at.y & 1) * quarter + at.y / 2 * (width / 2) + at.x / 2, odd = even + 2 * quarter;
  if (setup->layout != LAYOUT_YUV6) {
    store_row(setup, result, luma, count, at.y * width + at.x);
  } else if (stores_whole_vectors(setup, count)) {
    STORE(uint, result + even, convert_uchar8(luma).even);
    STORE(uint, result + odd, convert_uchar8(luma).odd);
  } else {
    store_each(setup, result, (int8)(luma.even, luma.even), count / 2, even, 1);
    store_each(setup, result, (int8)(luma.odd, luma.odd), count / 2, odd, 1);
  }
}

INLINE void make_chroma(global uchar* result, PARAMETERS, uint group) {
  const Place at = place_of(setup, group, true);
  const Samples samples = sample_yuv(ARGUMENTS, at, true);
  const int8 u = or_else(samples.c1, samples.is_unseen, setup->padding[1]);
  const int8 v = or_else(samples.c2, samples.is_unseen, setup->padding[2]);
  const uint width = setup->grids[1].width, area = setup->width * setup->height;
  const uint count = min(8u, width - at.x), index = at.y * width + at.x;
  if (setup->layout != LAYOUT_NV12) {
    store_row(setup, result, u, count, area + index);
    store_row(setup, result, v, count, area + area / 4 + index);
  } else if (stores_whole_vectors(setup, count)) {
    STORE(uint4, result + area + 2 * index, as_uchar16(convert_ushort8(u | v << 8)));
  } else {
    store_each(setup, result, u, count, area + 2 * index, 2);
    store_each(setup, result, v, count, area + 2 * index + 1, 2);
  }
}

INLINE void make_yuv(global uchar* result, PARAMETERS, uint group) {
  if (group < setup->grids[0].groups) {
    make_luma(result, ARGUMENTS, group);
  } else {
    make_chroma(result, ARGUMENTS, group);
  }
}

// Takes a luma group, and the chroma group at the same place if any camera needs it.
INLINE Samples sample_rgb(PARAMETERS, Place at) {
  Samples samples = sample_group(ARGUMENTS, at, false);
  if (setup->grids[1].groups == 0) return samples;
  at.group += setup->grids[0].groups;
  const Samples chroma = sample_yuv(ARGUMENTS, at, true);
  const int8 u = or_else(chroma.c1, chroma.is_unseen, setup->border_yuv[1]) - NO_COLOR;
  const int8 v = or_else(chroma.c2, chroma.is_unseen, setup->border_yuv[2]) - NO_COLOR;
  const int8 luma = setup->y_gain * (samples.c0 - setup->y_black) + (1 << (RGB_SHIFT - 1));
  const int8 red = luma + setup->r_from_v * v, blue = luma + setup->b_from_u * u;
  const int8 green = luma + setup->g_from_u * u + setup->g_from_v * v;
  samples.c0 = samples.is_rgb ? samples.c0 : TO_BYTES(int8, red >> RGB_SHIFT);
  samples.c1 = samples.is_rgb ? samples.c1 : TO_BYTES(int8, green >> RGB_SHIFT);
  samples.c2 = samples.is_rgb ? samples.c2 : TO_BYTES(int8, blue >> RGB_SHIFT);
  return samples;
}

INLINE void make_rgb(global uchar* result, PARAMETERS, uint group) {
  const Place at = place_of(setup, group, false);
  const Samples samples = sample_rgb(ARGUMENTS, at);
  const bool is_bgr = setup->layout == LAYOUT_BGR_CHW || setup->layout == LAYOUT_BGR_HWC;
  const int8 c0 = or_else(is_bgr ? samples.c2 : samples.c0, samples.is_unseen, setup->padding[0]);
  const int8 c1 = or_else(samples.c1, samples.is_unseen, setup->padding[1]);
  const int8 c2 = or_else(is_bgr ? samples.c0 : samples.c2, samples.is_unseen, setup->padding[2]);
  const uint area = setup->width * setup->height, index = at.y * setup->width + at.x;
  const uint count = min(8u, setup->width - at.x);
  if (setup->layout == LAYOUT_RGB_CHW || setup->layout == LAYOUT_BGR_CHW) {
    store_row(setup, result, c0, count, index);
    store_row(setup, result, c1, count, area + index);
    store_row(setup, result, c2, count, 2 * area + index);
  } else if (stores_whole_vectors(setup, count)) {
    const int8 pixels = c0 | c1 << 8 | c2 << 16;
    const uchar16 first = as_uchar16(pixels.lo), last = as_uchar16(pixels.hi);
    STORE(uint4, result + 3 * index, ((uchar16)(first.s01245689, first.sacde, last.s0124)));
    STORE(uint2, result + 3 * index + 16, last.s5689acde);
  } else {
    store_each(setup, result, c0, count, 3 * index, 3);
    store_each(setup, result, c1, count, 3 * index + 1, 3);
    store_each(setup, result, c2, count, 3 * index + 2, 3);
  }
}

KERNEL(warp_to_yuv, setup->grids[0].groups + setup->grids[1].groups, make_yuv(result, ARGUMENTS, get_global_id(0)))
KERNEL(warp_to_rgb, setup->grids[0].groups, make_rgb(result, ARGUMENTS, get_global_id(0)))
#ifdef HAS_NARROW
KERNEL(warp_narrow, present ? setup->resize.narrowed_pixels : 0, narrow_pixel(ARGUMENTS, get_global_id(0)))
#endif
