#include "common/json.h"

#include <nlohmann/json.hpp>

namespace camwarp {

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace camwarp
