// The exact resizes. table0 has an entry for each kept column, and table1 for each kept row:
//
//   Pillow  the first sample, and a weight for each tap. narrow() makes the horizontal pass, into `scratch`.
//   OpenCV  two samples and their weights

// R, G and B. Chroma is repeated, not interpolated.
INLINE int4 source_pixel(constant Setup* setup, global const uchar* frame, int x, int y) {
  constant Channel* channels = setup->cameras[0].channels;
  const int chroma_x = x >> setup->resize.chroma_shift_x, chroma_y = y >> setup->resize.chroma_shift_y;
  const int4 pixel = (int4)(sample_at(frame, channels, x, y), sample_at(frame, channels + 1, chroma_x, chroma_y),
                            sample_at(frame, channels + 2, chroma_x, chroma_y), 0);
  if (setup->cameras[0].as_rgb) return pixel;
  const int luma = setup->y_gain * (max(pixel.x, setup->y_least) - setup->y_black) + (1 << (RESIZE_RGB_SHIFT - 1));
  const int u = pixel.y - NO_COLOR, v = pixel.z - NO_COLOR;
  const int4 color = (int4)(setup->r_from_v * v, setup->g_from_u * u + setup->g_from_v * v, setup->b_from_u * u, 0);
  return TO_BYTES(int4, (luma + color) >> RESIZE_RGB_SHIFT);
}

INLINE void narrow_pixel(PARAMETERS, uint index) {
  const int taps = setup->grids[0].taps_across, y = index / setup->resize.kept_width + setup->resize.first_source_row;
  global const int* entry = (global const int*)table0 + index % setup->resize.kept_width * (1 + taps);
  int4 sum = 1 << (PILLOW_SHIFT - 1);
  for (int tap = 0; tap < taps; ++tap) sum += entry[1 + tap] * source_pixel(setup, frame0, entry[0] + tap, y);
  scratch[index] = convert_uchar4(TO_BYTES(int4, sum >> PILLOW_SHIFT));
}
#define HAS_NARROW

INLINE int4 scaled_as_pillow(PARAMETERS, int x, int y) {
  const int taps = setup->grids[0].taps_down, width = setup->resize.kept_width;
  global const int* entry = (global const int*)table1 + y * (1 + taps);
  global const uchar4* column = scratch + (entry[0] - setup->resize.first_source_row) * width + x;
  int4 sum = 1 << (PILLOW_SHIFT - 1);
  for (int tap = 0; tap < taps; ++tap) sum += entry[1 + tap] * convert_int4(column[tap * width]);
  return TO_BYTES(int4, sum >> PILLOW_SHIFT);
}

INLINE int4 scaled_as_opencv(PARAMETERS, int x, int y) {
  global const int *across = (global const int*)table0 + 4 * x, *down = (global const int*)table1 + 4 * y;
  int4 sum = 2;
  for (int row = 0; row < 2; ++row) {
    const int4 blended = across[2] * source_pixel(setup, frame0, across[0], down[row]) +
                         across[3] * source_pixel(setup, frame0, across[1], down[row]);
    sum += down[2 + row] * (blended >> 4) >> 16;
  }
  return TO_BYTES(int4, sum >> 2);
}

// What pixel (x, y) of the output shows, in the output's colour model.
static int4 output_pixel(PARAMETERS, int x, int y) {
  constant ExactResize* resize = &setup->resize;
  const int column = (resize->origin[0] + x * resize->per_column[0] + y * resize->per_row[0]) >> ROTATION_SHIFT;
  const int row = (resize->origin[1] + x * resize->per_column[1] + y * resize->per_row[1]) >> ROTATION_SHIFT;
  const uint kept_x = (resize->flip ? setup->width - 1 - column : column) - resize->left, kept_y = row - resize->top;
  if (!present || kept_x >= resize->kept_width || kept_y >= resize->kept_height) {
    return (int4)(setup->border_value[0], setup->border_value[1], setup->border_value[2], IS_UNSEEN);
  }
  const int4 rgb =
      resize->is_linear ? scaled_as_opencv(ARGUMENTS, kept_x, kept_y) : scaled_as_pillow(ARGUMENTS, kept_x, kept_y);
  if (setup->is_rgb) return (int4)(rgb.x, rgb.y, rgb.z, IS_RGB);
  return resize->is_mono ? (int4)(rgb.x, NO_COLOR, NO_COLOR, IS_YUV) : yuv_from_rgb(setup, rgb);
}

// A chroma sample is the mean over two by two pixels. It shows a picture if the first of them does.
INLINE Samples sample_group(PARAMETERS, Place place, bool chroma) {
  int4 lanes[8];
#pragma unroll 1
  for (int lane = 0; lane < 8; ++lane) {
    const int x = (place.x + lane) << chroma, y = place.y << chroma;
    int4 sample = output_pixel(ARGUMENTS, x, y);
    if (chroma) {
      int2 sum = sample.yz + 2;
#pragma unroll 1
      for (int i = 1; i < 4; ++i) sum += output_pixel(ARGUMENTS, x + i % 2, y + i / 2).yz;
      sample.yz = sum >> 2;
    }
    lanes[lane] = sample;
  }
  return samples_of(lanes);
}
