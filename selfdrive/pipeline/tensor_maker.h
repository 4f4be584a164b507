#pragma once

#include <vector>

#include "selfdrive/pipeline/group_plans.h"
#include "selfdrive/pipeline/output_history.h"
#include "selfdrive/pipeline/pairer.h"
#include "selfdrive/pipeline/tensor_spec.h"

namespace camwarp {

// Makes a group's tensors from a set of frames: pictures with their history, the stack, side tensors and metadata.
//
// Each picture is warped where it is needed: into the stack if that is made, else into its own tensor. Older entries
// are read from the tensors that the sink still holds, where it holds enough of them.
class TensorMaker {
 public:
  // The references are kept.
  TensorMaker(const Rig& rig, const GroupShape& shape, TensorSink& sink);

  bool has_room() const;
  // Leaves no trace unless publish() follows, and may be repeated. A camera with no frame in `set` shows as border.
  void warp(const FrameSet& set, const GroupPlans& plans, Backend& backend);
  // Enters what warp() made into the history, and publishes it.
  void publish(const FrameSet& set, const GroupPlans& plans);

  void clear_history();
  // At a reload, before the first frame: takes the history of each output that `before` makes in the very same way.
  void continue_history(TensorMaker& before);
  // The latest capture time in the last set published since history was cleared, or kLongAgo.
  int64_t last_capture_ns() const { return last_capture_ns_; }

 private:
  struct Picture {
    const RigOutput& output;
    int tensor;
    std::vector<int> offsets;  // Of its history entries; {0} without history.
    OutputHistory history;
    std::span<uint8_t> bytes;  // Where all its entries are put together.

    std::span<uint8_t> newest() const { return bytes.last(output.format.frame_bytes()); }
    bool has_entry(int camera, int offset) const;
    // Null where it has no such entry, or the entry is absent.
    const OutputHistory::Origin* origin(int camera, int offset) const;
  };

  struct Product {
    int tensor;  // As the sink knows it.
    TensorSpec spec;
    std::vector<int> parts;  // Indices into `pictures_`.
    std::vector<int> cameras;
    std::vector<int> offsets;  // Of the entries that its metadata names.
    TensorInfo spares;         // Entries of its metadata that are out of use.
    std::span<uint8_t> bytes;  // Empty if nobody wants it this time.

    std::span<uint8_t> part(size_t index) const {
      return bytes.subspan(bytes.size() / parts.size() * index, bytes.size() / parts.size());
    }
  };

  bool needs_own_pictures(const RigOutput& output) const;
  void begin_tensors();
  void remember(Picture& picture, const FrameSet& set, const PlanInputs& inputs) const;
  void place_history(Picture& picture) const;
  std::span<const uint8_t> published_picture(const Picture& picture, int age) const;
  void describe(Product& product, const PlanInputs& inputs) const;

  const Rig& rig_;
  const GroupShape& shape_;
  TensorSink& sink_;
  std::vector<Picture> pictures_;  // For each of the group's outputs.
  std::vector<Product> products_;  // For each of its tensors, the outputs first.
  int64_t last_capture_ns_ = kLongAgo;
  uint64_t set_number_ = 0;
};

}  // namespace camwarp
