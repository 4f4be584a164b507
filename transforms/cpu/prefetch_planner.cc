#include "transforms/cpu/prefetch_planner.h"

#include <algorithm>
#include <cmath>

namespace camwarp::cpu {
namespace {

// In lines for each unit of kLoadingCosts: a pace that memory keeps up with. Asking sooner than that needs gains
// nothing, and the plan's own tables push the lines out of the second cache.
constexpr double kEasyPace = 0.02;

double cost_of(std::span<const Batch> batches) {
  double cost = 0;
  for (const Batch& batch : batches) cost += static_cast<double>(batch.octets) * kLoadingCosts[batch.loading];
  return cost;
}

// For each band, the first line that is asked for in it or later; and then the number of lines.
std::vector<size_t> first_lines_asked(const OctetPlan& plan, bool is_run_in_order) {
  const int bands = static_cast<int>(plan.batches.starts.size()) - 1;
  std::vector<size_t> first(bands + 1, plan.lines.size());
  size_t needed = 0;
  for (int band = 0; band < bands; ++band) {
    for (const CameraLines& lines : plan.new_lines.of(band)) needed += lines.count;
    first[band] = needed;
  }
  if (!is_run_in_order) return first;

  // The slowest pace that brings every line in time.
  double cost = 0, lines_a_cost = kEasyPace;
  for (int band = 0; band < bands; ++band) {
    cost += cost_of(plan.batches.of(band));
    if (cost > 0) lines_a_cost = std::max(lines_a_cost, static_cast<double>(first[band + 1] - first[0]) / cost);
  }
  for (int band = bands - 1; band > 0; --band) {
    const auto most = static_cast<size_t>(std::ceil(lines_a_cost * cost_of(plan.batches.of(band))));
    first[band] = std::max(first[band] + most, first[band + 1]) - most;
  }
  return first;
}

Batch take_steps(Batch& batch, size_t steps) {
  Batch taken = batch;
  taken.octets = static_cast<uint32_t>(steps * kBatchAlignment);
  batch.octets -= taken.octets;
  batch.first_octet += taken.octets;
  batch.first_offset += taken.octets * kLoadings[batch.loading].offsets;
  return taken;
}

// Adds `batch` in parts that ask for the lines from `next` to `end`. A few may be left for the batch that follows.
void add_in_parts(Batch batch, std::span<const CameraLines> all_lines, size_t& next, size_t end,
                  std::vector<Batch>& batches) {
  while (batch.octets != 0 && next < end) {
    const CameraLines& own = *std::prev(std::ranges::upper_bound(all_lines, next, {}, &CameraLines::first));
    const size_t lines = std::min(end, own.first + own.count) - next, all_steps = batch.octets / kBatchAlignment;
    const size_t steps = std::max<size_t>(all_steps * lines / (end - next), 1);
    Batch& part = batches.emplace_back(take_steps(batch, steps));
    const size_t count = (lines + steps - 1) / steps;
    part.later_camera = own.camera;
    part.ahead = {next << Prefetches::kShift, (lines << Prefetches::kShift) / (steps * count), count};
    next += lines;
  }
  if (batch.octets != 0) batches.push_back(batch);
}

}  // namespace

void plan_prefetches(OctetPlan& plan, bool is_run_in_order) {
  const std::vector<size_t> first = first_lines_asked(plan, is_run_in_order);
  ByBand<Batch> parts;
  size_t next = first[0];
  for (size_t band = 0; band + 1 < first.size(); ++band) {
    const std::span<const Batch> batches = plan.batches.of(static_cast<int>(band));
    const double lines_a_cost = static_cast<double>(first[band + 1] - first[band]) / std::max(cost_of(batches), 1.0);
    double cost = 0;
    next = std::max(next, first[band]);
    for (const Batch& batch : batches) {
      cost += cost_of({&batch, 1});
      add_in_parts(batch, plan.new_lines.all, next, first[band] + std::lround(cost * lines_a_cost), parts.all);
    }
    parts.end_band();
  }
  plan.batches = std::move(parts);
}

}  // namespace camwarp::cpu
