#pragma once

#include <variant>

#include "transforms/map.h"
#include "transforms/resize.h"

namespace [[gnu::visibility("default")]] camwarp {

// What an output reads of its cameras: all that a backend knows of geometry. make_reads() chooses the kind.
using Reads = std::variant<Map, SeparableMap, Resize>;

// Of the kinds that hold nothing for each pixel, 0.
inline size_t bytes_of(const Reads& reads) {
  const Map* map = std::get_if<Map>(&reads);
  return map != nullptr ? map->bytes() : 0;
}

}  // namespace camwarp
