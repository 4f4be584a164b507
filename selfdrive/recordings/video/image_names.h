#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace camwarp {

inline constexpr std::string_view kDigits = "0123456789";

// Digits, perhaps with a decimal point.
struct Decimal {
  int64_t whole = 0;
  std::optional<int64_t> billionths;
};

std::optional<Decimal> parse_decimal(std::string_view text);

struct NumberedName {
  std::string family;  // The name with a * for its number.
  Decimal number;      // A date is in Unix seconds, taken as UTC.
};

// The last number of each name that is not part of an ending which all share. Empty unless every name has one.
// `stems` have no folder and no extension.
std::vector<NumberedName> numbers_in(std::span<const std::string> stems);

// For sorting: frame9 comes before frame10, and 007 before 08.
std::string natural_key(const std::string& name);

}  // namespace camwarp
