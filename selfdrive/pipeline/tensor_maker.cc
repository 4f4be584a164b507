#include "selfdrive/pipeline/tensor_maker.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace camwarp {
namespace {

int history_depth(const RigOutput& output) { return output.history.empty() ? 1 : 1 - output.history.front(); }

int deepest_history(const Rig& rig, const GroupShape& shape) {
  int depth = 1;
  for (const int output : shape.outputs) depth = std::max(depth, history_depth(rig.outputs[output]));
  return depth;
}

// Refills a vector in place, so that the strings in it keep their storage.
template <typename T>
class Refill {
 public:
  explicit Refill(std::vector<T>& values) : values_(values) {}
  ~Refill() { values_.resize(count_); }

  T& next() { return count_++ < values_.size() ? values_[count_ - 1] : values_.emplace_back(); }

 private:
  std::vector<T>& values_;
  size_t count_ = 0;
};

}  // namespace

TensorMaker::TensorMaker(const Rig& rig, const GroupShape& shape, TensorSink& sink)
    : rig_(rig), shape_(shape), sink_(sink), origins_(deepest_history(rig, shape), rig.cameras.size()) {
  const std::vector<TensorInfo> tensors = describe_tensors(rig);
  std::set<int> all_offsets;
  for (const int index : shape.outputs) {
    const RigOutput& output = rig.outputs[index];
    Product& product = products_.emplace_back(Product{index, tensors[index], output.cameras, output.history});
    if (history_depth(output) > 1) {
      product.frames.emplace(history_depth(output), output.format.frame_bytes());
      max_gap_ns_ = std::min(max_gap_ns_, ns_from_ms(output.history_gap_ms));
    } else {
      product.offsets = {0};
    }
    all_offsets.insert(product.offsets.begin(), product.offsets.end());
  }
  if (shape.stack >= 0) {
    products_.push_back({shape.stack, tensors[shape.stack], shape.cameras, {all_offsets.begin(), all_offsets.end()}});
  }
  for (Product& product : products_) {
    product.info.sources.reserve(product.offsets.size() * product.cameras.size());
    product.info.missing_sources.reserve(product.offsets.size() * (product.cameras.size() - 1));
    product.info.missing_cameras.reserve(product.cameras.size() - 1);
    product.info.calibrations.resize(product.cameras.size());
  }
}

bool TensorMaker::has_room() const {
  return std::ranges::all_of(products_, [&](const Product& product) { return sink_.has_room(product.index); });
}

void TensorMaker::warp(const FrameSet& set, const GroupPlans& plans, Backend& backend) {
  // The sink may throw, so it is asked before anything is in flight.
  const std::span outputs = std::span(products_).first(shape_.outputs.size());
  for (Product& output : outputs) {
    if (!output.frames) output.bytes = sink_.begin(output.index);
  }
  std::array<std::optional<DmaBufRead>, kMaxCameras> reads;
  for_each_lane(set.lanes, [&](int lane) { reads[lane].emplace(set.frames[lane].frame.buffer.dma_buf_fd); });

  std::array<FrameBuffer, kMaxCameras> buffers;
  for (size_t index = 0; index < outputs.size(); ++index) {
    Product& output = outputs[index];
    for (size_t place = 0; place < output.cameras.size(); ++place) {
      const int lane = shape_.lane_of(rig_.cameras[output.cameras[place]]);
      buffers[place] = (set.lanes & lane_bit(lane)) != 0 ? set.frames[lane].frame.buffer : FrameBuffer{};
    }
    plans.plan(index).start(std::span(buffers).first(output.cameras.size()),
                            output.frames ? output.frames->next() : output.bytes.first(output.info.byte_count()));
  }
  backend.finish();
}

void TensorMaker::publish(const FrameSet& set, const GroupPlans& plans) {
  int64_t earliest_ns = kNever;
  int64_t latest_ns = kLongAgo;
  for_each_lane(set.lanes, [&](int lane) {
    earliest_ns = std::min(earliest_ns, set.frames[lane].capture_ns());
    latest_ns = std::max(latest_ns, set.frames[lane].capture_ns());
  });
  if (distance_ns(latest_ns, last_capture_ns_) > max_gap_ns_) clear_history();
  last_capture_ns_ = latest_ns;

  for (const int camera : shape_.cameras) {
    const int lane = shape_.lane_of(rig_.cameras[camera]);
    const bool is_missing = (set.lanes & lane_bit(lane)) == 0;
    origins_.next()[camera] = {is_missing, is_missing ? FrameInfo{} : set.frames[lane].frame.info,
                               plans.active().calibrations[camera].id};
  }
  origins_.commit();
  for (Product& product : products_) {
    if (product.frames) product.frames->commit();
  }

  for (Product& product : products_) {
    if (!product.frames) continue;
    product.bytes = sink_.begin(product.index).first(product.info.byte_count());
    const auto count = static_cast<int>(product.offsets.size());
    for (int entry = 0; entry < count; ++entry) {
      place_history_entry(rig_.outputs[product.index].format, product.frames->at(product.offsets[entry]), entry, count,
                          product.bytes);
    }
  }
  if (shape_.stack >= 0) {
    uint8_t* stack = sink_.begin(shape_.stack).data();
    const size_t part_bytes = products_.front().info.byte_count();
    for (size_t part = 0; part < shape_.outputs.size(); ++part) {
      std::memcpy(stack + part * part_bytes, products_[part].bytes.data(), part_bytes);
    }
  }

  ++set_number_;
  for (Product& product : products_) {
    product.info.set_number = set_number_;
    product.info.skew_ns = distance_ns(latest_ns, earliest_ns);
    product.info.lossless = set.pace == Pace::kLossless;
    describe(product, plans.active());
    sink_.publish(product.index, product.info);
  }
}

void TensorMaker::clear_history() {
  origins_.clear();
  for (Product& product : products_) {
    if (product.frames) product.frames->clear();
  }
  last_capture_ns_ = kLongAgo;
}

void TensorMaker::describe(Product& product, const PlanInputs& inputs) const {
  Refill sources(product.info.sources);
  Refill missing_sources(product.info.missing_sources);
  for (const int offset : product.offsets) {
    const std::span<const Origin> entry = origins_.at(offset);
    if (entry.empty()) continue;
    for (const int camera : product.cameras) {
      const Origin& origin = entry[camera];
      TensorSource& source = (origin.is_missing ? missing_sources : sources).next();
      source.camera = rig_.cameras[camera].name;
      source.history = offset;
      source.stream_id = origin.frame.stream_id;
      source.sequence = origin.frame.sequence;
      source.frame_id = origin.frame.frame_id;
      source.capture_ns = origin.frame.capture_ns;
      source.publish_ns = origin.frame.publish_ns;
      source.calibration_id = origin.calibration_id;
    }
  }

  Refill missing_cameras(product.info.missing_cameras);
  Refill calibrations(product.info.calibrations);
  for (const int camera : product.cameras) {
    if (origins_.at(0)[camera].is_missing) missing_cameras.next() = rig_.cameras[camera].name;
    calibrations.next() = inputs.calibrations[camera];
  }
}

}  // namespace camwarp
