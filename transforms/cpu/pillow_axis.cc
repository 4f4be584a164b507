#include "transforms/cpu/pillow_axis.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace camwarp::cpu {
namespace {

constexpr size_t kMostDigitTaps = 32;
// A byte times the sum of the digits of one sign must fit 16 bits, with what the sum below it carries.
constexpr int kMostOfOneSign = (INT16_MAX - (INT16_MAX >> WeightDigits::kLowBits) - 1) / UINT8_MAX;
// The same for two digits that one instruction adds.
constexpr int kMostOfPair = INT16_MAX / UINT8_MAX;

int sum_of_sign(std::span<const int32_t> digits, int sign) {
  int sum = 0;
  for (const int32_t digit : digits) sum += std::max(sign * digit, 0);
  return sum;
}

// Takes the lowest `bits` off each of `rest`, as signed digits. Returns whether their sums fit.
bool take_digits(std::span<int32_t> rest, int bits, std::span<int32_t> digits) {
  const int32_t base = 1 << bits;
  for (size_t i = 0; i < rest.size(); ++i) digits[i] = ((rest[i] + base / 2) & (base - 1)) - base / 2;
  for (const int sign : {1, -1}) {
    // The largest digit is the cheapest to give the other sign.
    while (sum_of_sign(digits, sign) > kMostOfOneSign) {
      *std::ranges::max_element(digits, {}, [&](int32_t digit) { return sign * digit; }) -= sign * base;
    }
  }
  for (size_t i = 0; i < rest.size(); ++i) rest[i] = (rest[i] - digits[i]) >> bits;
  return sum_of_sign(digits, 1) <= kMostOfOneSign;
}

// The kernel starts this sum at minus 128 levels, and adds a carry and half a level.
bool top_digits_fit(std::span<const int32_t> digits, int top_shift) {
  for (size_t i = 0; i < digits.size(); i += 2) {
    const auto pair = digits.subspan(i, 2);
    if (std::max(pair[0], pair[1]) > INT8_MAX) return false;
    if (std::max(sum_of_sign(pair, 1), sum_of_sign(pair, -1)) > kMostOfPair) return false;
  }
  const int half_range = 128 << (PillowWeights::kShift - top_shift);
  return sum_of_sign(digits, 1) < kMostOfOneSign + half_range / UINT8_MAX &&
         sum_of_sign(digits, -1) < kMostOfOneSign - half_range / UINT8_MAX - 1;
}

bool cut_into_digits(std::span<const int32_t> weights, int top_shift, std::span<WeightDigits> pairs) {
  std::array<int32_t, kMostDigitTaps> rest_room{}, digit_room{};
  const std::span rest(rest_room.data(), 2 * pairs.size()), digits(digit_room.data(), rest.size());
  std::ranges::copy(weights, rest.begin());
  const auto put = [&](int n, std::span<const int32_t> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      pairs[i / 2].digit[n][i % 2] = pairs[i / 2].digit[n][i % 2 + 2] = static_cast<int8_t>(values[i]);
    }
  };
  int n = 0;
  for (const int bits : {WeightDigits::kLowBits, WeightDigits::kLowBits, top_shift - 2 * WeightDigits::kLowBits}) {
    if (!take_digits(rest, bits, digits)) return false;
    put(n++, digits);
  }
  put(n, rest);
  return top_digits_fit(rest, top_shift);
}

void cut_into_halves(std::span<const int32_t> weights, std::span<WeightHalves> pairs) {
  constexpr int32_t kLowRange = 1 << WeightHalves::kLowBits;
  for (size_t tap = 0; tap < weights.size(); ++tap) {
    // Division keeps a small negative weight's parts small, so that no sum of them overflows.
    pairs[tap / 2].high[tap % 2] = static_cast<int16_t>(weights[tap] / kLowRange);
    pairs[tap / 2].low[tap % 2] = static_cast<int16_t>(weights[tap] % kLowRange);
  }
}

}  // namespace

PillowAxis::PillowAxis(const PillowWeights& axis, bool reversed)
    : taps(axis.taps), pairs((taps + 1) / 2), first(axis.first) {
  if (reversed) std::ranges::reverse(first);
  const auto weights_of = [&](size_t i) {
    return std::span(axis.weights).subspan((reversed ? first.size() - 1 - i : i) * taps, taps);
  };
  // 15 makes the third digit smaller, which many taps need; 16 makes the top digit smaller, which large weights need.
  for (const int top_shift : {15, 16}) {
    if (2 * pairs > kMostDigitTaps) break;
    top_shift_ = top_shift;
    digits_.resize(first.size() * pairs);
    size_t i = 0;
    while (i < first.size() && cut_into_digits(weights_of(i), top_shift, {&digits_[i * pairs], pairs})) ++i;
    if (i == first.size()) return;
  }
  digits_ = std::vector<WeightDigits>();
  halves_.resize(first.size() * pairs);
  for (size_t i = 0; i < first.size(); ++i) cut_into_halves(weights_of(i), {&halves_[i * pairs], pairs});
}

}  // namespace camwarp::cpu
