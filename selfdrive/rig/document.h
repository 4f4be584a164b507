#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"

namespace camwarp {

// One value of a YAML, JSON or XML file. It knows its file, line and key, so every refusal can name them.
class Node {
 public:
  struct Data;
  struct Entry;

  // `file` is for messages. A YAML stream gives its first document; `has_more` tells whether another has content.
  static Node from_yaml(std::string_view file, std::string_view text, bool* has_more = nullptr);
  // As OpenCV's FileStorage writes it: elements are keys, and text with spaces in it is a list.
  static Node from_xml(std::string_view file, std::string_view text);
  // Values that come from no file. `origin` stands for one in messages.
  static Node of_text(std::string_view origin, std::string_view text);
  static Node of_numbers(std::string_view origin, std::span<const double> numbers);
  static Node of_entries(std::string_view origin, std::span<const Entry> entries);

  bool is_null() const;
  bool is_scalar() const;
  bool is_list() const;
  bool is_map() const;
  size_t size() const;  // Of a list or a map; otherwise 0.

  // Each of these throws InputError if the value is of another kind.
  const std::string& text() const;
  double number() const;  // Finite.
  double positive() const;
  int integer(int low, int high) const;
  bool boolean() const;
  std::vector<Node> items() const;
  std::vector<double> numbers() const;
  std::vector<Entry> entries() const;

  template <size_t N>
  std::array<double, N> numbers() const {
    const std::vector<double> values = numbers();
    if (values.size() != N) fail("expected {} numbers, not {}", N, values.size());
    std::array<double, N> result{};
    std::ranges::copy(values, result.begin());
    return result;
  }

  // The position of the value among `names`, whatever its letter case.
  size_t choice(std::span<const std::string_view> names) const;
  template <typename Enum>
  Enum choice(std::span<const std::string_view> names) const {
    return static_cast<Enum>(choice(names));
  }

  // Nothing if the key is absent, or if this is not a map.
  std::optional<Node> find(std::string_view key) const;
  Node at(std::string_view key) const;
  // Refuses any other key, naming the nearest of these.
  void allow_keys(const std::vector<std::string_view>& known) const;

  // "rig.yaml:7: cameras.road.size"
  std::string place() const;

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    refuse("{}: {}", place(), fmt::format(message, std::forward<Args>(args)...));
  }

  // Runs `action`, adding this place to any InputError from it.
  template <typename Action>
  auto blame(const Action& action) const {
    try {
      return action();
    } catch (const InputError& error) {
      fail("{}", error.what());
    }
  }

 private:
  Node(std::shared_ptr<const Data> data, std::string file, std::string path, int line);
  Node child(std::shared_ptr<const Data> data, std::string_view key, int line) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

  std::shared_ptr<const Data> data_;
  std::string file_;
  std::string path_;
  int line_;
};

struct Node::Entry {
  std::string key;
  Node value;
};

// Nothing unless all of `text` is one finite number. The locale plays no part.
std::optional<double> parse_number(std::string_view text);
std::string lower_case(std::string_view text);
// Split at any of `separators`, without empty pieces.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t\r\n");

template <typename Names>
std::string listed(const Names& names) {
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace camwarp
