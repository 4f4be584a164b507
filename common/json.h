#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace camwarp {

// Keeps its keys in the order given. To make one, include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8 become U+FFFD, and numbers that are not finite `null`.
std::string json_text(const Json& json);

// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// The shortest digits that read back as `value`; `null` if it is not finite.
std::string json_number(double value);

// `to_json` makes the JSON text of one item.
template <typename Items, typename ToJson>
std::string json_array(const Items& items, ToJson to_json) {
  std::string json = "[";
  for (const auto& item : items) {
    if (json.size() > 1) json += ',';
    json += to_json(item);
  }
  return json + ']';
}

}  // namespace camwarp
