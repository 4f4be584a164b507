#pragma once

#include <string>
#include <string_view>

namespace camwarp {

// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// The shortest digits that read back as `value`; `null` if it is not finite.
std::string json_number(double value);

}  // namespace camwarp
