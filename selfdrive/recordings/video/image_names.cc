#include "selfdrive/recordings/video/image_names.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>

#include "common/clock.h"

namespace camwarp {
namespace {

// A number at the end of some text, and where it begins.
struct Ending {
  size_t start;
  Decimal number;
};

bool is_digit(char letter) { return kDigits.find(letter) != kDigits.npos; }

// Where the digits begin that end the text.
size_t start_of_digits(std::string_view text) { return text.find_last_not_of(kDigits) + 1; }

std::optional<Ending> plain_ending(std::string_view text) {
  size_t start = text.find_last_not_of("0123456789.") + 1;
  // In "left.0042" the point is a separator, and so is every point of "2024.01.31".
  if (start < text.size() && (text[start] == '.' || std::ranges::count(text.substr(start), '.') > 1)) {
    start = text.rfind('.') + 1;
  }
  // And in "cam0.0042": a time has a separator before it.
  if (start > 0 && std::isalpha(static_cast<unsigned char>(text[start - 1])) != 0) start = start_of_digits(text);
  const std::optional<Decimal> number = parse_decimal(text.substr(start));
  return number ? std::optional(Ending{start, *number}) : std::nullopt;
}

// 1700000000_50000000, as ROS programs write a stamp's two fields.
std::optional<Ending> seconds_and_nanoseconds_ending(std::string_view text) {
  constexpr size_t kSecondsDigits = 10;
  const size_t last = start_of_digits(text);
  if (last == 0 || (text[last - 1] != '_' && text[last - 1] != '-')) return std::nullopt;
  const size_t start = start_of_digits(text.substr(0, last - 1));
  if (last - 1 - start != kSecondsDigits) return std::nullopt;
  const auto stamp = parse_decimal(std::string(text.substr(start, kSecondsDigits)) + ".0");
  const auto nanoseconds = parse_decimal(text.substr(last));
  if (!stamp || !nanoseconds || nanoseconds->whole >= kNsPerSecond) return std::nullopt;
  return Ending{start, {stamp->whole, nanoseconds->whole}};
}

// 2024-01-31_12-00-59.7 or 20240131T120059.
std::optional<Ending> date_ending(std::string_view text) {
  const auto take = [&text](size_t count) {
    const size_t start = text.size() - std::min(count, text.size());
    const std::optional<Decimal> field = parse_decimal(text.substr(start));
    text = text.substr(0, start);
    return field && !field->billionths ? static_cast<int>(field->whole) : -1;
  };
  const auto skip_separator = [&text] {
    const bool has_one = !text.empty() && !is_digit(text.back());
    if (has_one) text.remove_suffix(1);
    return has_one;
  };
  std::optional<int64_t> billionths;
  if (const size_t last = start_of_digits(text); last > 0 && text[last - 1] == '.') {
    billionths = parse_decimal("0" + std::string(text.substr(last - 1))).value_or(Decimal{}).billionths;
    text = text.substr(0, last - 1);
  }
  int64_t seconds = 0;
  bool is_apart_from_date = false;
  for (const auto& [unit_s, most] : {std::pair{1, 60}, std::pair{60, 59}, std::pair{3600, 23}}) {
    const int field = take(2);
    if (field < 0 || field > most) return std::nullopt;
    seconds += int64_t{field} * unit_s;
    is_apart_from_date = skip_separator();
  }
  const int day = take(2);
  skip_separator();
  const int month = take(2);
  skip_separator();
  const int year = take(4);
  if (!is_apart_from_date || year < 2001 || year > 2095 || month < 1 || day < 1) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok() || start_of_digits(text) < text.size()) return std::nullopt;
  const std::chrono::sys_seconds midnight = std::chrono::sys_days(date);
  return Ending{text.size(), {midnight.time_since_epoch().count() + seconds, billionths}};
}

// The length of an ending such as "_cam0" that all names share, and that cuts no number in two.
size_t shared_ending_length(std::span<const std::string> stems) {
  if (stems.size() < 2) return 0;
  std::string_view shared = stems.front();
  for (const std::string& stem : stems) {
    const auto differs = std::mismatch(shared.rbegin(), shared.rend(), stem.rbegin(), stem.rend()).first;
    shared.remove_prefix(static_cast<size_t>(shared.rend() - differs));
  }
  return shared.size() - std::min(shared.find_first_not_of("0123456789."), shared.size());
}

std::vector<NumberedName> numbers_by(std::optional<Ending> (*ending_of)(std::string_view),
                                     std::span<const std::string> stems, size_t ignored_length) {
  std::vector<NumberedName> names;
  for (const std::string& stem : stems) {
    const std::string_view text = std::string_view(stem).substr(0, stem.size() - ignored_length);
    const size_t end = text.find_last_of(kDigits) + 1;
    const std::optional<Ending> ending = ending_of(text.substr(0, end));
    if (!ending) return {};
    names.push_back({stem.substr(0, ending->start) + "*" + stem.substr(end), ending->number});
  }
  return names;
}

}  // namespace

std::optional<Decimal> parse_decimal(std::string_view text) {
  constexpr int64_t kLargest = int64_t{1} << 62;
  Decimal number;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number.whole);
  if (error != std::errc{} || text.starts_with('-') || number.whole > kLargest) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  if (text.empty()) return number;
  if (text[0] != '.' || text.size() == 1 || text.find_first_not_of(kDigits, 1) != text.npos) return std::nullopt;
  number.billionths = std::stoll((std::string(text.substr(1)) + "00000000").substr(0, 9));
  return number.whole < kLargest / kNsPerSecond ? std::optional(number) : std::nullopt;
}

std::vector<NumberedName> numbers_in(std::span<const std::string> stems) {
  const size_t shared = shared_ending_length(stems);
  for (const size_t ignored : {size_t{0}, shared}) {
    std::vector<NumberedName> names = numbers_by(seconds_and_nanoseconds_ending, stems, ignored);
    // Smaller ones count the frames of a run that began at that second.
    if (std::ranges::any_of(names, [](const NumberedName& name) { return name.number.billionths >= kNsPerMs; })) {
      return names;
    }
    if (names = numbers_by(date_ending, stems, ignored); !names.empty()) return names;
  }
  return numbers_by(plain_ending, stems, shared);
}

std::string natural_key(const std::string& name) {
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t digits = std::min(name.find_first_not_of(kDigits, at), name.size()) - at;
    constexpr size_t kWidth = 20;
    if (digits > 0) key.append(kWidth - std::min(digits, kWidth), '0');
    key.append(name, at, std::max<size_t>(digits, 1));
    at += std::max<size_t>(digits, 1);
  }
  return key;
}

}  // namespace camwarp
