#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/frame.h"
#include "selfdrive/pipeline/history.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// What one output remembers of the frames that it has processed, and which of those still count.
class OutputHistory {
 public:
  // What a camera gave to one entry.
  struct Origin {
    bool is_missing = true;
    FrameInfo frame;
    uint64_t calibration_id = 0;
  };

  static int depth_of(const RigOutput& output) { return output.history.empty() ? 1 : 1 - output.history.front(); }

  // Without `keeps_pictures`, the caller has them somewhere else.
  OutputHistory(const RigOutput& output, bool keeps_pictures);

  bool keeps_pictures() const { return pictures_.has_value(); }
  // Begins to keep them. `picture_of(age)` gives those that it has entries for, or nothing for one that is gone.
  template <typename PictureOf>
  void keep_pictures(size_t picture_bytes, PictureOf&& picture_of) {
    pictures_.emplace(depth_, picture_bytes);
    for (int age = depth_ - 1; age >= 0; --age) {
      const std::span<const uint8_t> picture = picture_of(age);
      if (picture.empty()) keep(age);
      std::ranges::copy(picture, pictures_->next().begin());
      pictures_->commit();
    }
  }

  // The next entry, which counts only once it is committed. It has an origin for each of the output's cameras.
  std::span<uint8_t> next_picture() { return pictures_->next(); }
  std::span<Origin> next_origins() { return origins_.next(); }
  // `period_ns` is the usual time between entries, or 0 where that is not known.
  void commit(int64_t capture_ns, int64_t period_ns);
  // Forgets all but the newest `count` entries.
  void keep(int count) { origins_.keep(count); }

  // `offset` is 0 for the newest entry. Both are empty for one that is absent: not there yet, or too old.
  std::span<const Origin> origins(int offset) const;
  std::span<const uint8_t> picture(int offset) const;

 private:
  int depth_;
  int64_t max_gap_ns_;
  int64_t period_ns_ = 0;
  History<Origin> origins_;
  History<int64_t> capture_ns_;
  std::optional<History<uint8_t>> pictures_;
};

}  // namespace camwarp
