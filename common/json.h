#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace camwarp {

// Keeps its keys in the order given. To make one, include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8 become U+FFFD, and numbers that are not finite `null`.
std::string json_text(const Json& json);

}  // namespace camwarp
