// The usual OpenCL design, as a peer: a work item for each sample, and its coordinates computed on the spot.

kernel void warp_plane(global const uchar* restrict frame, int offset, int stride, int step, int2 last, float16 m,
                       global uchar* restrict out, int out_offset) {
  const int x = get_global_id(0), y = get_global_id(1);
  const float scale = 32.0f / (m.s6 * x + m.s7 * y + m.s8);
  const int x32 = convert_int_sat_rte((m.s0 * x + m.s1 * y + m.s2) * scale);
  const int y32 = convert_int_sat_rte((m.s3 * x + m.s4 * y + m.s5) * scale);
  const int left = step * clamp(x32 >> 5, 0, last.x), right = step * clamp((x32 >> 5) + 1, 0, last.x);
  global const uchar* upper = frame + offset + stride * clamp(y32 >> 5, 0, last.y);
  global const uchar* lower = frame + offset + stride * clamp((y32 >> 5) + 1, 0, last.y);
  const int p = x32 & 31, q = y32 & 31;
  const int sum =
      (32 - q) * ((32 - p) * upper[left] + p * upper[right]) + q * ((32 - p) * lower[left] + p * lower[right]);
  out[out_offset + y * get_global_size(0) + x] = (sum + 512) >> 10;
}

// An item moves eight luma samples of a row to their two yuv6 channels.
kernel void pack_luma(global const uchar8* restrict luma, global uchar4* restrict tensor) {
  const int x = get_global_id(0), y = get_global_id(1), items_in_row = get_global_size(0);
  const int channel_items = items_in_row * get_global_size(1) / 2,
            at = (y & 1) * channel_items + y / 2 * items_in_row + x;
  const uchar8 samples = luma[y * items_in_row + x];
  tensor[at] = samples.even;
  tensor[at + 2 * channel_items] = samples.odd;
}
