#include "tests/transforms/warp_cases.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <random>

#include "transforms/dispatch/single_use_plan.h"

namespace camwarp {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  double real(double low, double high) { return low + (high - low) * between(0, 1 << 20) / (1 << 20); }
  bool one_in(int n) { return between(1, n) == 1; }

 private:
  std::mt19937 engine_;
};

PixelFormat random_pixel_format(Dice& dice) {
  return kPixelFormats[dice.between(0, static_cast<int>(kPixelFormats.size()) - 1)].format;
}

FrameLayout random_layout(Dice& dice, int max_side, PixelFormat format) {
  const auto side = [&] { return dice.one_in(10) ? dice.between(1, 3) : dice.between(4, 2 * max_side); };
  FrameLayout layout{{side(), side()}, format};
  const bool tight = dice.one_in(3), chroma_first = dice.one_in(4);
  size_t offset = 0;
  for (int i = 0; i < layout.plane_count(); ++i) {
    const int plane = chroma_first ? layout.plane_count() - 1 - i : i;
    layout.planes[plane] = {offset + (tight ? 0 : dice.between(0, 9)),
                            layout.row_bytes(plane) + (tight ? 0 : dice.between(0, 19))};
    offset = layout.planes[plane].offset + layout.planes[plane].stride * layout.rows(plane);
  }
  return layout;
}

// A perspective view about some point in or near a camera's picture, in fractions of that picture.
struct Projection {
  explicit Projection(Dice& dice)
      : angle(dice.one_in(2) ? dice.real(-0.05, 0.05) : dice.real(-3.2, 3.2)),
        scale(dice.one_in(5) ? dice.real(4, 12) : dice.real(0.2, 4)),
        tilt(dice.one_in(3) ? dice.real(-0.02, 0.02) : 0),
        center_x(dice.real(0, 1)),
        center_y(dice.real(0, 1)),
        whole_pixels(dice.one_in(6)) {}

  Tap at(double x, double y, Size source, uint8_t camera) const {
    const double gain = scale / (1 + tilt * (x + y));
    const auto fixed = [&](double pixels) {
      const double position = whole_pixels ? 32 * std::round(pixels) : std::round(32 * pixels);
      return static_cast<int32_t>(std::isnan(position) ? 0
                                                       : std::clamp<double>(position, -kMaxPosition32, kMaxPosition32));
    };
    return {fixed(center_x * source.width + gain * (x * std::cos(angle) - y * std::sin(angle))),
            fixed(center_y * source.height + gain * (x * std::sin(angle) + y * std::cos(angle))), 0, camera};
  }

  double angle, scale, tilt, center_x, center_y;
  bool whole_pixels;
};

GridMap random_grid(Dice& dice, Size size, const std::vector<FrameLayout>& layouts, bool chroma) {
  std::vector<Projection> projections;
  while (projections.size() < layouts.size()) projections.emplace_back(dice);
  const int cameras = static_cast<int>(layouts.size()), stripe = dice.between(1, 40);
  const int most_taps = !dice.one_in(3) ? 0 : dice.one_in(8) ? 40 : 4;
  const bool has_holes = dice.one_in(2), has_far_points = dice.one_in(8);

  GridMap grid{size};
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const auto tap_of = [&](int camera, double shift) {
        const Size source = ChannelLayout(layouts[camera], chroma ? 1 : 0).size;
        return projections[camera].at(x - size.width / 2.0 + shift, y - size.height / 2.0, source, camera);
      };
      const int region = (x + 2 * y) / stripe % (cameras + (has_holes ? 1 : 0));
      Tap own = tap_of(region % cameras, 0);
      if (has_far_points && dice.one_in(20)) own.x32 = dice.one_in(2) ? kMaxPosition32 : -kMaxPosition32;
      grid.camera.push_back(region == cameras ? kNoCamera : own.camera);
      grid.x32.push_back(own.x32);
      grid.y32.push_back(own.y32);
      if (most_taps == 0) continue;
      grid.first_tap.push_back(grid.taps.size());
      if (region == cameras || x / 11 % 3 == 0) continue;
      for (int left = dice.between(1, most_taps), weight = kBlendWeightSum; left > 0; --left) {
        Tap tap = tap_of(left == 1 || dice.one_in(2) ? region : dice.between(0, cameras - 1), 0.3 * left);
        tap.weight = left == 1 ? weight : dice.between(0, weight);
        weight -= tap.weight;
        grid.taps.push_back(tap);
      }
    }
  }
  if (most_taps != 0) grid.first_tap.push_back(grid.taps.size());
  return grid;
}

TensorFormat random_format(Dice& dice, int max_side) {
  TensorFormat format{
      .layout = static_cast<Layout>(dice.between(0, 7)),
      .dtype = dice.one_in(2) ? DType::kUint8 : static_cast<DType>(dice.between(1, 3)),
      .color = {static_cast<ColorMatrix>(dice.between(0, 1)), static_cast<ColorRange>(dice.between(0, 1))}};
  const int multiple = halves_chroma(format.layout) ? 2 : 1;
  format.size = {multiple * dice.between(1, max_side / multiple), multiple * dice.between(1, max_side / 2 / multiple)};
  for (int c = 0; c < 3; ++c) {
    format.border_value[c] = dice.between(0, 255);
    if (format.dtype == DType::kUint8) continue;
    format.normalize.divisor = 255;
    format.normalize.mean[c] = dice.real(0, 1);
    format.normalize.std[c] = dice.real(0.1, 2);
    format.quantize = {0.02, 3};
  }
  format.normalize.in_float32 = dice.one_in(3);
  format.pad_after_normalize = dice.one_in(4);
  return format;
}

// A resize view of one camera: up and down, cropped, padded and flipped.
WarpJob random_resize(Dice& dice, int max_side, Interpolation interpolation) {
  WarpJob job{.format = random_format(dice, max_side)};
  job.layouts = {random_layout(dice, max_side * (dice.one_in(4) ? 3 : 1), random_pixel_format(dice))};
  const CameraModel camera{.size = job.layouts[0].size, .chroma_siting = static_cast<ChromaSiting>(dice.between(0, 2))};
  View view{.fit = static_cast<Fit>(dice.between(0, 2)), .flip = dice.one_in(3)};
  if (dice.one_in(2)) {
    const int factor = dice.between(1, 6);
    const auto side = [&](int from) {
      return dice.one_in(2) ? std::max(from / factor, 1) : dice.between(1, 2 * max_side);
    };
    view.scaled_size = {side(camera.size.width), side(camera.size.height)};
    view.offset_px = {dice.between(-view.scaled_size->width, job.format.size.width) / 2,
                      dice.between(-view.scaled_size->height, job.format.size.height) / 2};
    if (dice.one_in(30)) (*view.offset_px)[0] = job.format.size.width;
  }
  if (is_exact_resize(interpolation) && dice.one_in(4)) view.rotate_deg = dice.real(-180, 180);
  make_reads({&camera, 1}, {&job.layouts[0].format, 1}, view, {interpolation}, job.format, job.reads);
  return job;
}

}  // namespace

GuardedBytes::GuardedBytes(size_t size, bool touch_end) {
  const size_t page = ::getpagesize(), inner = (size + page - 1) / page * page;
  pages_ = Mapping(inner + 2 * page);
  EXPECT_EQ(::mprotect(pages_.data(), page, PROT_NONE), 0);
  EXPECT_EQ(::mprotect(pages_.data() + page + inner, page, PROT_NONE), 0);
  bytes_ = pages_.bytes().subspan(page + (touch_end ? inner - size : 0), size);
}

WarpJob luma_job(Size source, Size output, int step32, int x32, int y32, Border border) {
  WarpJob job{Map{border, {output}}, {FrameLayout::packed(source)}, {.size = output, .layout = Layout::kY}};
  for (int y = 0; y < output.height; ++y) {
    for (int x = 0; x < output.width; ++x) {
      map_of(job).luma.camera.push_back(0);
      map_of(job).luma.x32.push_back(x * step32 + x32);
      map_of(job).luma.y32.push_back(y * step32 + y32);
    }
  }
  return job;
}

WarpJob random_job(unsigned seed, int max_side) {
  Dice dice(seed);
  WarpJob job{.format = random_format(dice, max_side)};
  const int cameras = seed % 50 == 49 ? kMaxCameras : dice.one_in(3) ? dice.between(2, 4) : 1;
  PixelFormat format = random_pixel_format(dice);
  for (int camera = 0; camera < cameras; ++camera) {
    job.layouts.push_back(random_layout(dice, max_side, format));
    if (dice.one_in(2)) format = random_pixel_format(dice);
  }
  map_of(job).border = static_cast<Border>(dice.between(0, 4));
  map_of(job).luma = random_grid(dice, job.format.size, job.layouts, false);
  map_of(job).chroma = random_grid(dice, job.format.chroma_grid(), job.layouts, true);
  return job;
}

WarpJob random_resize_job(unsigned seed, int max_side) {
  Dice dice(seed);
  return random_resize(dice, max_side, static_cast<Interpolation>(seed % kInterpolationNames.size()));
}

testing::AssertionResult matches_reference(Backend& backend, const WarpJob& job, unsigned seed, uint32_t missing,
                                           std::unique_ptr<Plan> plan) {
  std::minstd_rand noise(seed + 1);
  std::vector<GuardedBytes> memory;
  std::vector<FrameBuffer> frames(job.layouts.size());
  for (size_t camera = 0; camera < frames.size(); ++camera) {
    if ((missing >> camera & 1) != 0) continue;
    const std::span<uint8_t> bytes = memory.emplace_back(job.layouts[camera].end(), seed % 4 != 0).bytes();
    for (uint8_t *byte = bytes.data(), *end = byte + bytes.size(); byte != end; ++byte) *byte = noise() >> 8;
    frames[camera] = {bytes, seed % 3 == 0 ? 0 : new_buffer_id()};
  }
  std::vector<uint8_t> want(job.format.frame_bytes());
  make_backend("reference")->make_plan(job.reads, job.layouts, job.format)->start(frames, want);

  const GuardedBytes got(want.size(), seed % 4 != 1);
  if (!plan) plan = backend.make_plan(job.reads, job.layouts, job.format);
  // A second run starts from what the first left in the plan's scratch memory.
  for (int run = 0; run < 2; ++run) {
    std::ranges::fill(got.bytes(), 0xA5 + run);
    plan->start(frames, got.bytes());
    backend.finish();
    if (std::memcmp(want.data(), got.bytes().data(), want.size()) != 0) break;
  }
  backend.forget_buffers();
  const auto [wanted, found] = std::ranges::mismatch(want, got.bytes());
  if (wanted == want.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "seed " << seed << ", " << name_of(job.layouts[0].format) << " to "
                                     << name_of(job.format.layout) << " " << name_of(job.format.dtype) << " "
                                     << job.format.size.width << "x" << job.format.size.height << ": byte "
                                     << wanted - want.begin() << " is " << int{*found} << ", not " << int{*wanted};
}

void expect_random_jobs_match(Backend& backend, unsigned jobs) {
  for (unsigned seed = 0; seed < jobs; ++seed) {
    const WarpJob job = random_job(seed);
    ASSERT_TRUE(matches_reference(backend, job, seed));
    if (job.layouts.size() > 1 || seed % 8 == 0) {
      ASSERT_TRUE(matches_reference(backend, job, seed, 1U << seed % job.layouts.size())) << "with a camera missing";
    }
  }
}

void expect_single_use_plans_match(Backend& backend, unsigned jobs) {
  unsigned made = 0;
  for (unsigned seed = 0; seed < jobs; ++seed) {
    Dice dice(seed);
    WarpJob job{.format = random_format(dice, 90)};
    job.layouts = {random_layout(dice, 200, random_pixel_format(dice))};
    const CameraModel camera{.size = job.layouts[0].size,
                             .chroma_siting = static_cast<ChromaSiting>(dice.between(0, 2))};
    const double angle = dice.one_in(3) ? dice.real(-3.2, 3.2) : dice.real(-0.02, 0.02);
    const double scale =
        dice.real(0.2, 1.2) * camera.size.width / std::max(job.format.size.width, 2 * job.format.size.height);
    const double cosine = scale * std::cos(angle), sine = scale * std::sin(angle);
    const View view{.type = ViewType::kMatrix,
                    .camera_from_output = {cosine, -sine, dice.real(-0.1, 0.3) * camera.size.width, sine, cosine,
                                           dice.real(-0.1, 0.3) * camera.size.height, dice.real(-0.002, 0.002),
                                           dice.real(-0.002, 0.002), 1}};
    const Sampling sampling{static_cast<Interpolation>(dice.between(0, 2)),
                            dice.one_in(2) ? Border::kReplicate : static_cast<Border>(dice.between(1, 4))};
    std::unique_ptr<Plan> plan = make_single_use_plan(backend, {&camera, 1}, job.layouts, view, sampling, job.format);
    if (!plan) continue;
    ++made;
    make_reads({&camera, 1}, {&job.layouts[0].format, 1}, view, sampling, job.format, job.reads);
    ASSERT_TRUE(matches_reference(backend, job, seed, seed % 40 == 39 ? 1 : 0, std::move(plan)));
  }
  EXPECT_GT(made, jobs / 2);
}

void expect_random_resizes_match(Backend& backend, unsigned jobs) {
  for (unsigned seed = 0; seed < jobs; ++seed) {
    ASSERT_TRUE(matches_reference(backend, random_resize_job(seed), seed, seed % 40 == 39 ? 1 : 0));
  }
}

}  // namespace camwarp
