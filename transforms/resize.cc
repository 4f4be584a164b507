#include "transforms/resize.h"

#include <algorithm>
#include <cmath>

namespace camwarp {
namespace {

double triangle(double x) { return std::max(1 - x, 0.0); }

double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

}  // namespace

Rect Resize::kept(Size output) const {
  const int left = std::max(shown.x, -offset_x), right = std::min(shown.x + shown.size.width, output.width - offset_x);
  const int top = std::max(shown.y, -offset_y),
            bottom = std::min(shown.y + shown.size.height, output.height - offset_y);
  return left < right && top < bottom ? Rect{left, top, {right - left, bottom - top}} : Rect{};
}

Rect Resize::placed(Size output) const {
  const Rect part = kept(output);
  if (part.size.area() == 0) return {};
  const int left = part.x + offset_x;
  return {flip ? output.width - left - part.size.width : left, part.y + offset_y, part.size};
}

std::optional<std::array<int, 2>> Resize::scaled_pixel(Size output, int x, int y) const {
  const auto [column, row] = rotation ? rotation->source_of(x, y) : std::array{x, y};
  const std::array pixel = {(flip ? output.width - 1 - column : column) - offset_x, row - offset_y};
  const Rect part = kept(output);
  const bool inside = pixel[0] >= part.x && pixel[0] < part.x + part.size.width && pixel[1] >= part.y &&
                      pixel[1] < part.y + part.size.height;
  return inside ? std::optional(pixel) : std::nullopt;
}

PillowWeights::PillowWeights(ResizeFilter filter, int from, int to, int begin, int count) : first(count) {
  const bool is_cubic = filter == ResizeFilter::kPillowBicubic;
  const double scale = static_cast<double>(from) / to, stretch = std::max(scale, 1.0), shrink = 1 / stretch;
  const double reach = is_cubic ? 2 * stretch : stretch;

  // Each output's weights without the zeros at either end, one list after the other.
  std::vector<int32_t> trimmed;
  std::vector<int> lengths(count);
  std::vector<double> exact;
  for (int i = 0; i < count; ++i) {
    const double center = (begin + i + 0.5) * scale;
    const int low = std::max(static_cast<int>(std::trunc(center - reach + 0.5)), 0);
    const int high = std::min(static_cast<int>(std::trunc(center + reach + 0.5)), from);
    exact.clear();
    double sum = 0;
    for (int j = low; j < high; ++j) {
      const double distance = std::abs((j - center + 0.5) * shrink);
      sum += exact.emplace_back(is_cubic ? cubic(distance) : triangle(distance));
    }
    const size_t start = trimmed.size();
    first[i] = low;
    for (const double weight : exact) {
      const auto fixed = static_cast<int32_t>(weight / sum * (1 << kShift) + (weight < 0 ? -0.5 : 0.5));
      if (fixed == 0 && trimmed.size() == start) {
        ++first[i];
      } else {
        trimmed.push_back(fixed);
      }
    }
    while (trimmed.back() == 0) trimmed.pop_back();
    lengths[i] = static_cast<int>(trimmed.size() - start);
    taps = std::max(taps, lengths[i]);
  }

  weights.resize(static_cast<size_t>(count) * taps);
  const int32_t* next = trimmed.data();
  for (int i = 0; i < count; next += lengths[i++]) {
    const int overhang = std::max(first[i] + taps - from, 0);
    first[i] -= overhang;
    std::copy_n(next, lengths[i], &weights[static_cast<size_t>(i) * taps + overhang]);
  }
}

std::vector<LinearTaps> linear_taps(Axis axis, int from, int to, int begin, int count) {
  const double scale = 1 / (static_cast<double>(to) / from);
  const auto fixed = [](float weight) { return static_cast<int16_t>(std::nearbyint(weight * 2048)); };
  std::vector<LinearTaps> taps(count);
  for (int i = 0; i < count; ++i) {
    const auto position = static_cast<float>((begin + i + 0.5) * scale - 0.5);
    const auto before = static_cast<int>(std::floor(position));
    const bool at_side = axis == Axis::kHorizontal && (before < 0 || before >= from - 1);
    const float fraction = at_side ? 0 : position - static_cast<float>(before);
    taps[i] = {{std::clamp(before, 0, from - 1), std::clamp(before + 1, 0, from - 1)},
               {fixed(1 - fraction), fixed(fraction)}};
  }
  return taps;
}

}  // namespace camwarp
