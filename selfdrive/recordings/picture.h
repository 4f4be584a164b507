#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/frame.h"
#include "transforms/color.h"

namespace camwarp {

// A 4:2:0 frame that keeps its pixels alive. Copies share them.
struct Picture {
  FrameLayout layout;
  std::span<const uint8_t> bytes;
  std::shared_ptr<const void> owner;

  static Picture owning(const FrameLayout& layout, std::vector<uint8_t> bytes);

  // The same samples as FrameLayout::packed(layout.size, format).
  std::vector<uint8_t> packed(PixelFormat format = PixelFormat::kNv12) const;
};

// Copies the samples between two layouts of one size, in any two formats. Padding is neither read nor written.
void copy_frame(const FrameLayout& from, std::span<const uint8_t> source, const FrameLayout& to,
                std::span<uint8_t> target);

// The same colours in another matrix or range, as packed I420. Integer arithmetic: the same bytes on every machine.
Picture recolor(const Picture& picture, ColorSpace from, ColorSpace to);

}  // namespace camwarp
