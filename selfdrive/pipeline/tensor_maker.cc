#include "selfdrive/pipeline/tensor_maker.h"

#include <algorithm>
#include <set>

#include "selfdrive/pipeline/side_tensors.h"

namespace camwarp {
namespace {

using Origin = OutputHistory::Origin;

// Refills a vector in place. What it no longer needs waits among the spares, so that strings keep their storage.
template <typename T>
class Refill {
 public:
  Refill(std::vector<T>& values, std::vector<T>& spares) : values_(values), spares_(spares) {
    std::ranges::move(values_.rbegin(), values_.rend(), std::back_inserter(spares_));
    values_.clear();
  }

  T& next() {
    if (spares_.empty()) return values_.emplace_back();
    values_.push_back(std::move(spares_.back()));
    spares_.pop_back();
    return values_.back();
  }

 private:
  std::vector<T>&values_, &spares_;
};

int place_of(std::span<const int> values, int value) {
  const auto found = std::ranges::find(values, value);
  return found == values.end() ? -1 : static_cast<int>(found - values.begin());
}

bool makes_the_same(const Rig& rig, const RigOutput& output, const Rig& other_rig, const RigOutput& other) {
  const auto is_same_camera = [&](int index, int other_index) {
    const RigCamera &camera = rig.cameras[index], &other_camera = other_rig.cameras[other_index];
    return camera.name == other_camera.name && camera.region == other_camera.region &&
           camera.model == other_camera.model &&
           rig.sources[camera.source].name == other_rig.sources[other_camera.source].name;
  };
  return output.name == other.name && output.view == other.view && output.sampling == other.sampling &&
         output.format == other.format && output.history == other.history &&
         output.history_gap_ms == other.history_gap_ms &&
         std::ranges::equal(output.cameras, other.cameras, is_same_camera);
}

void describe_source(const RigCamera& camera, int offset, const Origin& origin, TensorSource& source) {
  source.camera = camera.name;
  source.history = offset;
  source.stream_id = origin.frame.stream_id;
  source.sequence = origin.frame.sequence;
  source.frame_id = origin.frame.frame_id;
  source.capture_ns = origin.frame.capture_ns;
  source.end_ns = origin.frame.end_ns;
  source.publish_ns = origin.frame.publish_ns;
  source.frozen = origin.frame.frozen;
  source.calibration_id = origin.calibration_id;
}

}  // namespace

bool TensorMaker::Picture::has_entry(int camera, int offset) const {
  return place_of(output.cameras, camera) >= 0 && (offset == 0 || place_of(offsets, offset) >= 0);
}

const Origin* TensorMaker::Picture::origin(int camera, int offset) const {
  if (!has_entry(camera, offset) || history.origins(offset).empty()) return nullptr;
  return &history.origins(offset)[place_of(output.cameras, camera)];
}

TensorMaker::TensorMaker(const Rig& rig, const GroupShape& shape, TensorSink& sink)
    : rig_(rig), shape_(shape), sink_(sink) {
  for (const int index : shape.outputs) {
    const RigOutput& output = rig.outputs[index];
    pictures_.push_back({output, index, output.history.empty() ? std::vector{0} : output.history,
                         OutputHistory(output, needs_own_pictures(output))});
  }
  const std::vector<TensorSpec> specs = tensor_specs(rig);
  for (const int tensor : shape.tensors) {
    Product product{tensor, specs[tensor]};
    std::set<int> offsets;
    for (const int output : product.spec.outputs) {
      const Picture& picture = pictures_[product.parts.emplace_back(place_of(shape.outputs, output))];
      offsets.insert(picture.offsets.begin(), picture.offsets.end());
      for (const int camera : picture.output.cameras) {
        if (place_of(product.cameras, camera) < 0) product.cameras.push_back(camera);
      }
    }
    product.offsets =
        product.spec.kind == TensorKind::kSide ? std::vector{0} : std::vector(offsets.begin(), offsets.end());
    for (TensorInfo* info : {&product.spec.info, &product.spares}) {
      info->sources.reserve(product.offsets.size() * product.cameras.size());
      info->missing_sources.reserve(product.offsets.size() * (product.cameras.size() + product.parts.size()));
      info->missing_cameras.reserve(product.cameras.size());
      info->calibrations.reserve(product.cameras.size());
    }
    products_.push_back(std::move(product));
  }
}

// Published tensors can stand in if each ends with its newest picture, whole, and none is passed over.
bool TensorMaker::needs_own_pictures(const RigOutput& output) const {
  const int oldest_age = OutputHistory::depth_of(output) - 1;
  return oldest_age > 0 && (oldest_age > sink_.kept_count() || output.history.back() != 0 ||
                            is_channels_last(output.format.layout) || shape_.stack >= 0);
}

bool TensorMaker::has_room() const {
  return std::ranges::all_of(shape_.tensors, [&](int tensor) { return sink_.has_room(tensor); });
}

void TensorMaker::begin_tensors() {
  bool has_unwanted = false;
  for (Product& product : products_) {
    const TensorKind kind = product.spec.kind;
    const bool is_wanted = kind == TensorKind::kSide || shape_.stack < 0 || sink_.is_wanted(product.tensor) ||
                           (kind == TensorKind::kStack && has_unwanted);
    has_unwanted |= !is_wanted;
    product.bytes =
        is_wanted ? sink_.begin(product.tensor).first(product.spec.info.byte_count()) : std::span<uint8_t>();
    if (!is_wanted || kind == TensorKind::kSide) continue;
    for (size_t part = 0; part < product.parts.size(); ++part)
      pictures_[product.parts[part]].bytes = product.part(part);
  }
}

void TensorMaker::warp(const FrameSet& set, const GroupPlans& plans, Backend& backend) {
  // The sink may throw, so it is asked before anything is in flight.
  begin_tensors();
  std::array<std::optional<DmaBufRead>, kMaxCameras> reads;
  for_each_lane(set.lanes, [&](int lane) { reads[lane].emplace(set.frames[lane].frame.buffer.dma_buf_fd); });

  std::array<FrameBuffer, kMaxCameras> buffers;
  for (size_t index = 0; index < pictures_.size(); ++index) {
    Picture& picture = pictures_[index];
    const std::vector<int>& cameras = picture.output.cameras;
    for (size_t place = 0; place < cameras.size(); ++place) {
      const int lane = shape_.lane_of(rig_.cameras[cameras[place]]);
      buffers[place] = (set.lanes & lane_bit(lane)) != 0 ? set.frames[lane].frame.buffer : FrameBuffer{};
    }
    plans.plan(index).start(std::span(buffers).first(cameras.size()),
                            picture.history.keeps_pictures() ? picture.history.next_picture() : picture.newest());
  }
  backend.finish();
}

void TensorMaker::publish(const FrameSet& set, const GroupPlans& plans) {
  int64_t earliest_ns = kNever;
  int64_t period_ns = 0;  // A set comes at the pace of its slowest camera.
  last_capture_ns_ = kLongAgo;
  for_each_lane(set.lanes, [&](int lane) {
    earliest_ns = std::min(earliest_ns, set.frames[lane].capture_ns());
    last_capture_ns_ = std::max(last_capture_ns_, set.frames[lane].capture_ns());
    period_ns = std::max(period_ns, set.frames[lane].period_ns);
  });

  for (size_t index = 0; index < pictures_.size(); ++index) {
    Picture& picture = pictures_[index];
    remember(picture, set, plans.active());
    picture.history.commit(last_capture_ns_, period_ns);
    place_history(picture);
    const std::span<uint8_t> own = products_[index].bytes;
    if (!own.empty() && own.data() != picture.bytes.data()) std::ranges::copy(picture.bytes, own.begin());
  }
  for (const Product& product : products_) {
    for (size_t part = 0; product.spec.kind == TensorKind::kSide && part < product.parts.size(); ++part) {
      const int index = product.parts[part];
      const bool is_present = !std::ranges::all_of(pictures_[index].history.origins(0), &Origin::is_missing);
      write_side_part(product.spec.side, plans.matrices(index), is_present, product.part(part));
    }
  }

  ++set_number_;
  for (Product& product : products_) {
    TensorInfo& info = product.spec.info;
    info.set_number = set_number_;
    info.skew_ns = distance_ns(last_capture_ns_, earliest_ns);
    info.lossless = set.pace == Pace::kLossless;
    describe(product, plans.active());
    if (product.bytes.empty()) {
      sink_.pass_over(product.tensor, info);
    } else {
      sink_.publish(product.tensor, info);
    }
  }
}

void TensorMaker::remember(Picture& picture, const FrameSet& set, const PlanInputs& inputs) const {
  const std::vector<int>& cameras = picture.output.cameras;
  for (size_t place = 0; place < cameras.size(); ++place) {
    const int lane = shape_.lane_of(rig_.cameras[cameras[place]]);
    const bool is_missing = (set.lanes & lane_bit(lane)) == 0;
    picture.history.next_origins()[place] = {is_missing, is_missing ? FrameInfo{} : set.frames[lane].frame.info,
                                             inputs.calibrations[cameras[place]].id};
  }
}

void TensorMaker::place_history(Picture& picture) const {
  OutputHistory& history = picture.history;
  const auto count = static_cast<int>(picture.offsets.size());
  // Newest first, since a picture that is gone takes the older ones with it.
  for (int entry = count - 1; entry >= 0; --entry) {
    const int offset = picture.offsets[entry];
    std::span<const uint8_t> bytes;
    if (history.keeps_pictures()) {
      bytes = history.picture(offset);
    } else if (offset == 0) {
      continue;
    } else if (!history.origins(offset).empty()) {
      bytes = published_picture(picture, -offset);
      if (bytes.empty()) history.keep(-offset);
    }
    place_history_entry(picture.output.format, bytes, entry, count, picture.bytes);
  }
}

std::span<const uint8_t> TensorMaker::published_picture(const Picture& picture, int age) const {
  const std::span<const uint8_t> tensor = sink_.earlier(picture.tensor, age);
  const size_t bytes = picture.output.format.frame_bytes();
  return tensor.empty() ? tensor : tensor.subspan(picture.output.tensor_bytes() - bytes, bytes);
}

void TensorMaker::clear_history() {
  for (Picture& picture : pictures_) picture.history.keep(0);
  last_capture_ns_ = kLongAgo;
}

void TensorMaker::continue_history(TensorMaker& before) {
  for (Picture& picture : pictures_) {
    for (Picture& old : before.pictures_) {
      if (!makes_the_same(rig_, picture.output, before.rig_, old.output)) continue;
      std::swap(picture.history, old.history);
      if (picture.history.keeps_pictures() || !needs_own_pictures(picture.output)) continue;
      picture.history.keep_pictures(picture.output.format.frame_bytes(),
                                    [&](int age) { return published_picture(picture, age + 1); });
    }
  }
}

void TensorMaker::describe(Product& product, const PlanInputs& inputs) const {
  TensorInfo& info = product.spec.info;
  Refill sources(info.sources, product.spares.sources);
  Refill missing_sources(info.missing_sources, product.spares.missing_sources);
  const auto first_origin = [&](int camera, int offset) {
    const Origin* origin = nullptr;
    for (const int part : product.parts) origin = origin ? origin : pictures_[part].origin(camera, offset);
    return origin;
  };

  for (const int offset : product.offsets) {
    for (const int camera : product.cameras) {
      const Origin* origin = first_origin(camera, offset);
      if (!origin) continue;
      describe_source(rig_.cameras[camera], offset, *origin, (origin->is_missing ? missing_sources : sources).next());
      for (size_t part = 0; part < product.parts.size(); ++part) {
        const Picture& picture = pictures_[product.parts[part]];
        if (!picture.has_entry(camera, offset) || picture.origin(camera, offset)) continue;
        const Origin absent{.frame = {.sequence = absent_part_mark(part)}};
        describe_source(rig_.cameras[camera], offset, absent, missing_sources.next());
      }
    }
  }

  Refill missing_cameras(info.missing_cameras, product.spares.missing_cameras);
  Refill calibrations(info.calibrations, product.spares.calibrations);
  for (const int camera : product.cameras) {
    if (first_origin(camera, 0)->is_missing) missing_cameras.next() = rig_.cameras[camera].name;
    calibrations.next() = inputs.calibrations[camera];
  }
}

}  // namespace camwarp
