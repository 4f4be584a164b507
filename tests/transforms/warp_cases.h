#pragma once

#include <gtest/gtest.h>

#include "common/mapping.h"
#include "transforms/backend_check.h"

namespace camwarp {

// Bytes between two unreadable pages, touching one of them, so that a stray access on that side crashes.
class GuardedBytes {
 public:
  GuardedBytes(size_t size, bool touch_end);
  std::span<uint8_t> bytes() const { return bytes_; }

 private:
  Mapping pages_;
  std::span<uint8_t> bytes_;
};

// A `y` output whose (x, y) reads (x * step32 + x32, y * step32 + y32).
WarpJob luma_job(Size source, Size output, int step32, int x32, int y32, Border border = Border::kReplicate);

// Random sizes, strides, pixel formats, matrices, borders, cameras, blends and tensor formats.
WarpJob random_job(unsigned seed, int max_side = 90);
// A resize view, with each interpolation in turn.
WarpJob random_resize_job(unsigned seed, int max_side = 90);

inline Map& map_of(WarpJob& job) { return std::get<Map>(job.reads); }

// Warps noise with `backend` and with the reference. The cameras whose bit is set in `missing` have no frame.
// A `plan` is run in place of the one that the backend would make.
testing::AssertionResult matches_reference(Backend& backend, const WarpJob& job, unsigned seed, uint32_t missing = 0,
                                           std::unique_ptr<Plan> plan = nullptr);

// The same bytes as the reference on random jobs, with all cameras and with some missing.
void expect_random_jobs_match(Backend& backend, unsigned jobs);
void expect_random_resizes_match(Backend& backend, unsigned jobs);
// Against the reference's plan of the same view's map.
void expect_single_use_plans_match(Backend& backend, unsigned jobs);

}  // namespace camwarp
