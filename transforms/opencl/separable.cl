// Samples a separable map. Each table holds the luma grid's part and then the chroma grid's.
//
//   table0  for each group of a row and each tap across, eight times offset << FRACTION_BITS | p; negative if unseen
//   table1  for each seen row and each tap down, y32
//   table2  the share of each pair of taps

INLINE Samples read_tap(constant Setup* setup, global const uchar* frame, bool chroma, uint8 column,
                        global const uint* y32) {
  const Reads reads = {*y32 >> 5,
                       0,
                       (*y32 & 31) != 0,
                       column << 1 >> (FRACTION_BITS + 1),
                       as_int8(column & ((1 << FRACTION_BITS) - 1)),
                       (int8)(*y32 & 31)};
  constant Channel* channel = setup->cameras[0].channels + chroma;
  const uint next32 = y32[setup->grids[chroma].taps_down];
  prefetch_two_rows(frame, channel, (next32 >> 5) * channel->stride + reads.at.s0, (next32 & 31) != 0);
  return read_camera(frame, setup->cameras, chroma, reads);
}

INLINE Samples sample_group(PARAMETERS, Place place, bool chroma) {
  constant Grid* grid = setup->grids + chroma;
  const uint row = place.y - grid->seen_top;
  if (row >= grid->seen_rows || !present) return UNSEEN_SAMPLES;
  global const uint8* columns = (global const uint8*)table0 + grid->first_column + place.x / 8 * grid->taps_across;
  global const uint* rows = table1 + grid->first_row + row * grid->taps_down;

  Samples samples;
  if (grid->taps_across * grid->taps_down == 1) {
    samples = read_tap(setup, frame0, chroma, columns[0], rows);
  } else {
    const int rounding = 1 << (BLEND_SHIFT - 1);
    samples = uniform_samples(rounding, rounding, rounding, setup->cameras[0].as_rgb, false);
    global const int* share = (global const int*)table2 + grid->first_share;
    for (int down = 0; down < grid->taps_down; ++down) {
      for (int across = 0; across < grid->taps_across; ++across, ++share) {
        const Samples tap = read_tap(setup, frame0, chroma, columns[across], rows + down);
        samples.c0 += *share * tap.c0;
        samples.c1 += *share * tap.c1;
        samples.c2 += *share * tap.c2;
      }
    }
    samples.c0 >>= BLEND_SHIFT;
    samples.c1 >>= BLEND_SHIFT;
    samples.c2 >>= BLEND_SHIFT;
  }
  samples.is_unseen = as_int8(columns[0]) < 0;
  return samples;
}
