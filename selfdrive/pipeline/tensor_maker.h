#pragma once

#include <optional>
#include <vector>

#include "selfdrive/pipeline/group_plans.h"
#include "selfdrive/pipeline/history.h"
#include "selfdrive/pipeline/pairer.h"

namespace camwarp {

// Makes a group's tensors from a set of frames, with their history and metadata.
class TensorMaker {
 public:
  // The references are kept.
  TensorMaker(const Rig& rig, const GroupShape& shape, TensorSink& sink);

  bool has_room() const;
  // Leaves no trace unless publish() follows, and may be repeated.
  void warp(const FrameSet& set, const GroupPlans& plans, Backend& backend);
  // Enters what warp() made into the history, and publishes it.
  void publish(const FrameSet& set, const GroupPlans& plans);

  void clear_history();
  // The latest capture time in the last set published since then, or kLongAgo.
  int64_t last_capture_ns() const { return last_capture_ns_; }

 private:
  struct Product {
    int index;  // As the sink knows it.
    TensorInfo info;
    std::vector<int> cameras;
    std::vector<int> offsets;                // Of its history entries; {0} without history.
    std::optional<History<uint8_t>> frames;  // Without it, the warp writes straight into `bytes`.
    std::span<uint8_t> bytes;
  };

  // What a camera gave to one history entry.
  struct Origin {
    bool is_missing = true;
    FrameInfo frame;
    uint64_t calibration_id = 0;
  };

  void describe(Product& product, const PlanInputs& inputs) const;

  const Rig& rig_;
  const GroupShape& shape_;
  TensorSink& sink_;
  std::vector<Product> products_;  // The outputs, then the stack.
  History<Origin> origins_;        // For each of Rig::cameras.
  int64_t max_gap_ns_ = kNever;
  int64_t last_capture_ns_ = kLongAgo;
  uint64_t set_number_ = 0;
};

}  // namespace camwarp
