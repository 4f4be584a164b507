#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace [[gnu::visibility("default")]] camwarp {

enum class DType : uint8_t { kUint8, kInt8, kFloat16, kFloat32 };

// In the enum's order; the names are NumPy's.
inline constexpr std::array<std::string_view, 4> kDTypeNames = {"uint8", "int8", "float16", "float32"};

constexpr std::string_view name_of(DType dtype) { return kDTypeNames[static_cast<size_t>(dtype)]; }
constexpr size_t element_bytes(DType dtype) { return dtype == DType::kFloat32 ? 4 : dtype == DType::kFloat16 ? 2 : 1; }

}  // namespace camwarp
