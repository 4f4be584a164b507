#include "selfdrive/recordings/video/image_list.h"

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <memory>
#include <numeric>
#include <tuple>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "selfdrive/recordings/video/ffmpeg.h"
#include "selfdrive/recordings/video/image.h"
#include "selfdrive/recordings/video/image_names.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListBytes = size_t{256} << 20;
constexpr int64_t kYear2001 = 1'000'000'000, kYear2096 = 4'000'000'000;

// How many nanoseconds one is, if these whole numbers are times: by the date that they would be, or else by their
// steps.
std::optional<int64_t> unit_of(std::vector<int64_t> values) {
  std::ranges::sort(values);
  std::vector<int64_t> steps(values.size());
  std::adjacent_difference(values.begin(), values.end(), steps.begin());
  steps.front() = 0;
  std::ranges::sort(steps);
  const int64_t usual_step = steps[steps.size() / 2];
  // No camera takes 1000 frames a second, or waits that many frames' time; nanoseconds since boot can look like a date.
  constexpr int64_t kLeastStepNs = kNsPerMs, kMostStep = 10'000'000;
  for (const int64_t unit_ns : {int64_t{1}, int64_t{1000}, kNsPerMs, kNsPerSecond}) {
    const int64_t per_second = kNsPerSecond / unit_ns;
    if (values.front() / per_second >= kYear2001 && values.back() / per_second < kYear2096 &&
        (unit_ns == 1 || usual_step < std::min(kMostStep, 1000 * per_second))) {
      return unit_ns;
    }
  }
  return usual_step >= kLeastStepNs ? std::optional(1) : std::nullopt;
}

// False unless the numbers are times. With a decimal point they are seconds.
bool stamp(std::vector<ListedImage>& images, std::span<const Decimal> numbers) {
  std::vector<int64_t> values;
  for (const Decimal& number : numbers) values.push_back(number.whole);
  const bool has_point =
      std::ranges::any_of(numbers, [](const Decimal& number) { return number.billionths.has_value(); });
  const std::optional<int64_t> unit_ns = has_point ? kNsPerSecond : unit_of(values);
  if (!unit_ns || std::ranges::max(values) > (int64_t{1} << 62) / *unit_ns) return false;
  for (size_t i = 0; i < images.size(); ++i)
    images[i].stamp_ns = values[i] * *unit_ns + numbers[i].billionths.value_or(0);
  return true;
}

void order_by_stamps(std::vector<ListedImage>& images) {
  std::ranges::stable_sort(images, {}, &ListedImage::stamp_ns);
  if (const auto same = std::ranges::adjacent_find(images, {}, &ListedImage::stamp_ns); same != images.end()) {
    refuse("{} and {} have the same time, so they are not one camera's series. Name one camera's images with a glob.",
           same[0].path.string(), same[1].path.string());
  }
  for (size_t i = 0; i < images.size(); ++i) images[i].index = static_cast<int64_t>(i);
}

// Frame numbers keep their gaps, so that two cameras stay in step. Numbers that are mostly gaps are just names.
void index_by_numbers(std::vector<ListedImage>& images, std::span<const Decimal> numbers) {
  const auto falls = [](const Decimal& a, const Decimal& b) { return a.whole >= b.whole; };
  if (std::ranges::adjacent_find(numbers, falls) != numbers.end()) return;
  int64_t step = 0;
  for (const Decimal& number : numbers) step = std::gcd(step, number.whole - numbers.front().whole);
  if (step == 0 || (numbers.back().whole - numbers.front().whole) / step >= 2 * std::ssize(images)) return;
  for (size_t i = 0; i < images.size(); ++i) {
    images[i].number = numbers[i].whole / step;
    images[i].index = (numbers[i].whole - numbers.front().whole) / step;
  }
}

// Families of names whose numbers run side by side are different cameras' images.
void refuse_several_cameras(const std::vector<ListedImage>& images, std::span<const NumberedName> names) {
  std::map<std::string, std::vector<int64_t>> families;  // With their folders.
  for (size_t i = 0; i < images.size(); ++i) {
    families[images[i].path.parent_path() / names[i].family].push_back(
        images[i].stamp_ns.value_or(names[i].number.whole));
  }
  std::vector<std::tuple<int64_t, int64_t, std::string>> spans;
  for (const auto& [family, values] : families) {
    if (values.size() > 1) spans.emplace_back(std::ranges::min(values), std::ranges::max(values), family);
  }
  std::ranges::sort(spans);
  for (size_t i = 1; i < spans.size(); ++i) {
    const auto& [one_first, one_last, one] = spans[i - 1];
    const auto& [other_first, other_last, other] = spans[i];
    // Frame numbers may begin again with each clip, so only the very same ones are in doubt.
    if (images.front().stamp_ns ? other_first <= one_last : families[one] == families[other]) {
      refuse(
          "the images {} and {} run side by side, as two cameras' do. Name one camera's with a glob, or list them all "
          "in a .txt file.",
          one, other);
    }
  }
}

enum class Order : uint8_t { kAsGiven, kByName };

std::vector<ListedImage> series_of(std::vector<fs::path> paths, Order order) {
  if (order == Order::kByName) {
    std::vector<std::pair<std::string, fs::path>> keyed;
    for (fs::path& path : paths) keyed.emplace_back(natural_key(path), std::move(path));
    std::ranges::sort(keyed);
    std::ranges::transform(keyed, paths.begin(), [](auto& entry) { return std::move(entry.second); });
  }
  std::vector<ListedImage> images;
  std::vector<std::string> stems;
  for (fs::path& path : paths) {
    stems.push_back(path.stem());
    images.push_back({std::move(path), std::ssize(images)});
  }
  const std::vector<NumberedName> names = numbers_in(stems);
  if (names.empty()) return images;
  std::vector<Decimal> numbers;
  bool is_one_family = true;
  for (size_t i = 0; i < images.size(); ++i) {
    numbers.push_back(names[i].number);
    is_one_family &= names[i].family == names[0].family && images[i].path.parent_path() == images[0].path.parent_path();
  }

  const bool are_times = stamp(images, numbers);
  if (order == Order::kByName) refuse_several_cameras(images, names);
  if (!are_times) {
    if (order == Order::kByName && is_one_family) index_by_numbers(images, numbers);
    return images;
  }
  const auto is_date = [](const ListedImage& image) { return image.stamp_ns >= kYear2001 * kNsPerSecond; };
  const bool rise = std::ranges::adjacent_find(images, std::greater_equal(), &ListedImage::stamp_ns) == images.end();
  if (is_one_family || rise || std::ranges::all_of(images, is_date)) {
    order_by_stamps(images);
  } else {  // Such as a steering angle that follows the frame's number.
    for (ListedImage& image : images) image.stamp_ns.reset();
  }
  return images;
}

// Hidden files are others' notes on the images, such as macOS's "._" files.
std::vector<fs::path> images_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (is_image_name(entry.path()) && !entry.path().filename().string().starts_with('.'))
      paths.push_back(entry.path());
  }
  if (error) refuse("cannot read the folder {}: {}", folder.string(), error.message());
  return paths;
}

std::vector<fs::path> images_by_glob(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, ::globfree);
  std::vector<fs::path> paths;
  if (::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) return paths;
  std::copy_if(found.gl_pathv, found.gl_pathv + found.gl_pathc, std::back_inserter(paths), is_image_name);
  return paths;
}

// Only the file's own name is a pattern, so a folder may have a percent sign. Nothing if it is none.
std::optional<std::vector<ListedImage>> images_by_pattern(const fs::path& pattern) {
  const std::string name = pattern.filename();
  size_t percent = name.find('%'), letter = name.npos;
  for (; percent != name.npos; percent = name.find('%', percent + 1)) {
    letter = name.find_first_not_of(kDigits, percent + 1);
    if (letter != name.npos && name[letter] == 'd') break;
  }
  if (percent == name.npos) return std::nullopt;
  size_t width = 0;
  std::from_chars(&name[percent + 1], &name[letter], width);
  const std::string prefix = name.substr(0, percent), suffix = name.substr(letter + 1);

  std::vector<std::pair<int64_t, fs::path>> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(absolute(pattern).parent_path(), error)) {
    const std::string file = entry.path().filename();
    int64_t number = -1;
    std::from_chars(file.data() + std::min(prefix.size(), file.size()), file.data() + file.size(), number);
    if (number >= 0 && file == fmt::format("{}{:0{}}{}", prefix, number, std::clamp<size_t>(width, 1, 255), suffix)) {
      found.emplace_back(number, pattern.parent_path() / file);
    }
  }
  if (found.empty()) refuse("no file matches the pattern {}", pattern.string());
  std::ranges::sort(found);
  std::vector<fs::path> paths;
  for (const auto& entry : found) paths.push_back(entry.second);
  std::vector<ListedImage> images = series_of(std::move(paths), Order::kAsGiven);
  const auto gap =
      std::ranges::adjacent_find(found, [](const auto& a, const auto& b) { return b.first - a.first > 1; });
  if (gap != found.end() && !images.front().stamp_ns) {
    refuse("the images {} skip from number {} to {}. Number them without gaps, or name their folder.", pattern.string(),
           gap[0].first, gap[1].first);
  }
  return images;
}

std::vector<ListedImage> images_by_list(const fs::path& list) {
  std::vector<ListedImage> images = parse_image_list(read_file(list, kMaxListBytes), list.string());
  // EuRoC's data.csv lists the images of the folder data/ beside it.
  std::error_code error;
  const fs::path beside = list.parent_path(), within = beside / list.stem();
  const fs::path& first = images.front().path;
  const fs::path base = !exists(beside / first, error) && exists(within / first, error) ? within : beside;
  for (ListedImage& image : images) image.path = base / image.path;
  return images;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

}  // namespace

std::vector<ListedImage> parse_image_list(std::string_view text, std::string_view name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) refuse("{} is UTF-16. Save it as UTF-8.", name);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<fs::path> paths;
  std::vector<Decimal> times;
  for (int line_number = 1; !text.empty(); ++line_number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    std::string_view line = trimmed(text.substr(0, end), " \t");
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    if (line.empty() || line.starts_with('#')) continue;
    const size_t split = line.find_first_of(" \t,;");
    if (const auto time = split == line.npos ? std::nullopt : parse_decimal(line.substr(0, split))) {
      times.push_back(*time);
      line = trimmed(line.substr(split), " \t,;");
    }
    paths.emplace_back(trimmed(line, "\""));
    if (!is_image_name(paths.back()) || (!times.empty() && times.size() != paths.size())) {
      refuse("{}:{}: in a list of images, every line is an image's path, or every line a time and a path", name,
             line_number);
    }
  }
  if (paths.empty()) refuse("{} lists no images", name);
  if (times.empty()) return series_of(std::move(paths), Order::kAsGiven);
  std::vector<ListedImage> images;
  for (fs::path& path : paths) images.push_back({std::move(path), std::ssize(images)});
  if (stamp(images, times)) {
    order_by_stamps(images);
  } else {
    index_by_numbers(images, times);
  }
  return images;
}

std::vector<ListedImage> list_images(std::span<const std::string> names) {
  if (names.size() > 1) {
    if (const auto other = std::ranges::find_if_not(names, is_image_name); other != names.end()) {
      refuse("a camera has several inputs, and {} is not an image. Give it one video, or a series of images.", *other);
    }
    return series_of({names.begin(), names.end()}, Order::kByName);
  }
  const std::string& name = names.front();
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (is_directory(status)) {
    std::vector<fs::path> paths = images_in(name);
    if (paths.empty()) refuse("the folder {} holds no images. A log, route or bag goes without --input.", name);
    return series_of(std::move(paths), Order::kByName);
  }
  if (exists(status)) {
    if (!is_regular_file(status)) return {};
    if (av_match_ext(name.c_str(), "txt,csv,lst,list") != 0) return images_by_list(name);
    return is_image_name(name) ? series_of({name}, Order::kAsGiven) : std::vector<ListedImage>();
  }
  if (name.find("://") != name.npos) return {};
  if (auto images = images_by_pattern(name)) return std::move(*images);
  if (name.find_first_of("*?[") == name.npos) return {};
  std::vector<fs::path> paths = images_by_glob(name);
  if (paths.empty()) refuse("no image matches {}", name);
  return series_of(std::move(paths), Order::kByName);
}

}  // namespace camwarp
