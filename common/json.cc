#include "common/json.h"

#include <nlohmann/json.hpp>

namespace camwarp {

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_string(std::string_view text) { return json_text(text); }
std::string json_number(double value) { return json_text(value); }

}  // namespace camwarp
