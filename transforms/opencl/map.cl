// Samples a map. Neighbouring items read neighbouring entries.
//
//   table0  for each group, its base, and its GroupKind << 8 | camera
//   table1  for each group, eight entries
//   table2  for each listed tap, x32, y32 and weight << 8 | camera. A sample's first tap is of its main camera.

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

INLINE int4 border_sample(constant Setup* setup, bool as_rgb) {
  constant int* border = as_rgb ? setup->border_rgb : setup->border_yuv;
  return (int4)(border[0], border[1], border[2], 0);
}

INLINE int4 read_tap(constant Setup* setup, global const uchar* frame, constant Camera* camera, bool chroma, int x32,
                     int y32) {
  constant Channel* channels = camera->channels;
  const int p = x32 & 31, q = y32 & 31;
  int4 sum = 512;
  for (int corner = 0; corner < 4; ++corner) {
    const int x = apply_border((x32 >> 5) + (corner & 1), channels[chroma].width, setup->border);
    const int y = apply_border((y32 >> 5) + (corner >> 1), channels[chroma].height, setup->border);
    int4 value = NO_COLOR;
    if (x < 0 || y < 0) {
      value = border_sample(setup, camera->as_rgb);
    } else if (channels[chroma].step != 0) {
      if (!chroma || camera->as_rgb) value.x = sample_at(frame, channels, x, y);
      if (chroma || camera->as_rgb)
        value.yz = (int2)(sample_at(frame, channels + 1, x, y), sample_at(frame, channels + 2, x, y));
    }
    sum += (corner & 1 ? p : 32 - p) * (corner >> 1 ? q : 32 - q) * value;
  }
  return sum >> 10;
}

// A sample is blended as R, G and B only if all its cameras are read so.
static int4 sample_listed(PARAMETERS, bool chroma, global const uint* taps, uint count) {
  if (count == 0 || !(present >> (taps[2] & 255) & 1)) return (int4)(0, 0, 0, IS_UNSEEN);
  bool as_rgb = setup->has_rgb_camera && !(chroma && setup->is_rgb);
  for (uint i = 0; as_rgb && i < count; ++i) as_rgb = setup->cameras[taps[3 * i + 2] & 255].as_rgb;
  int4 sum = 1 << (BLEND_SHIFT - 1);
  for (global const uint* tap = taps; tap != taps + 3 * count; tap += 3) {
    const uint index = tap[2] & 255;
    int4 value = border_sample(setup, as_rgb);
    if (present >> index & 1) {
      value = read_tap(setup, FRAME_OF(index), setup->cameras + index, chroma, tap[0], tap[1]);
      if (setup->cameras[index].as_rgb && !as_rgb) value = yuv_from_rgb(setup, value);
    }
    sum += (int)(tap[2] >> 8) * value;
  }
  sum >>= BLEND_SHIFT;
  sum.w = as_rgb ? IS_RGB : IS_YUV;
  return sum;
}

INLINE Samples sample_group(PARAMETERS, Place place, bool chroma) {
  global const uint* head = table0 + 2 * place.group;
  const uint index = head[1] & 255, kind = head[1] >> 8;
  if (kind == GROUP_LISTED) {
    int4 lanes[8];
#pragma unroll 1
    for (int lane = 0; lane < 8; ++lane) {
      const uint entry = table1[8 * place.group + lane];
      lanes[lane] = sample_listed(ARGUMENTS, chroma, table2 + 3 * (size_t)(head[0] + (entry >> TAP_COUNT_BITS)),
                                  entry & ((1 << TAP_COUNT_BITS) - 1));
    }
    return samples_of(lanes);
  }
  if (kind == GROUP_UNSEEN || !(present >> index & 1)) return UNSEEN_SAMPLES;
  constant Camera* camera = setup->cameras + index;
  if (kind == GROUP_OUTSIDE) {
    const int4 border = border_sample(setup, camera->as_rgb);
    return uniform_samples(border.x, border.y, border.z, camera->as_rgb, false);
  }
  const uint8 entry = ((global const uint8*)table1)[place.group];
  const uint fraction = (1 << FRACTION_BITS) - 1;
  const Reads reads = {0,
                       head[0],
                       kind == GROUP_TWO_ROWS,
                       entry >> 2 * FRACTION_BITS,
                       as_int8(entry & fraction),
                       as_int8(entry >> FRACTION_BITS & fraction)};
  prefetch_two_rows(FRAME_OF(index), camera->channels + chroma, head[2 * PREFETCH_GROUPS], reads.two_rows);
  return read_camera(FRAME_OF(index), camera, chroma, reads);
}
