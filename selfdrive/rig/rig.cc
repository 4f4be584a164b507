#include "selfdrive/rig/rig.h"

#include "common/hash.h"
#include "selfdrive/rig/document.h"

namespace camwarp {
namespace {

template <typename Item>
int find_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

template <typename Item>
int index_of(const std::vector<Item>& items, std::string_view kind, std::string_view name) {
  const int index = find_named(items, name);
  if (index >= 0) return index;
  std::vector<std::string_view> names;
  for (const Item& item : items) names.push_back(item.name);
  refuse("the rig has no {} \"{}\"; it has {}", kind, name, listed(names));
}

}  // namespace

// Saved calibrations hold this value, so what goes into it stays as it is.
uint64_t RigCamera::fingerprint() const {
  std::vector<double> values;
  const auto add = [&](const auto& numbers) {
    for (const auto number : numbers) values.push_back(number + 0.0);  // -0 is 0.
  };
  add(std::array{region.x, region.y, model.size.width, model.size.height});
  add(model.pose.vehicle_from_body);
  add(model.pose.position_m);
  if (const std::optional<Lens>& lens = model.lens) {
    add(std::array{static_cast<double>(lens->model), lens->skew_px, lens->unit_radius});
    add(lens->focal_px);
    add(lens->center_px);
    add(lens->coefficients);
  }
  return hash_bytes({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(double)});
}

int Rig::find_source(std::string_view name) const { return find_named(sources, name); }
int Rig::find_camera(std::string_view name) const { return find_named(cameras, name); }
int Rig::find_output(std::string_view name) const { return find_named(outputs, name); }

int Rig::source_index(std::string_view name) const {
  if (const int camera = find_camera(name); camera >= 0 && find_source(name) < 0) {
    refuse("the camera \"{}\" takes its frames from the source \"{}\"; name that instead", name,
           sources[cameras[camera].source].name);
  }
  return index_of(sources, "camera or source", name);
}

int Rig::camera_index(std::string_view name) const { return index_of(cameras, "camera", name); }
int Rig::output_index(std::string_view name) const { return index_of(outputs, "output", name); }

std::vector<int> Rig::output_indices(std::string_view name) const {
  if (const int output = find_output(name); output >= 0) return {output};
  std::vector<std::string_view> names;
  for (const RigOutput& output : outputs) names.push_back(output.name);
  for (const RigSet& set : sets) {
    if (set.stack.empty()) continue;
    if (set.stack == name) return set.outputs;
    names.push_back(set.stack);
  }
  refuse("the rig has no output \"{}\"; it has {}", name, listed(names));
}

std::vector<Pose> Rig::poses() const {
  std::vector<Pose> result;
  for (const RigCamera& camera : cameras) result.push_back(camera.model.pose);
  return result;
}

std::vector<CameraModel> output_cameras(const Rig& rig, const RigOutput& output, std::span<const Pose> poses) {
  if (!poses.empty() && poses.size() != rig.cameras.size()) {
    refuse("got {} poses for a rig of {} cameras", poses.size(), rig.cameras.size());
  }
  std::vector<CameraModel> models;
  for (const int camera : output.cameras) {
    models.push_back(rig.cameras[camera].model);
    if (!poses.empty()) models.back().pose = poses[camera];
  }
  return models;
}

void make_output_map(const Rig& rig, const RigOutput& output, std::span<const Pose> poses, Map& map) {
  // A map comes with two plans of about its size.
  make_map(output_cameras(rig, output, poses), output.view, output.sampling, output.format, map,
           rig.settings.memory_budget_bytes / 2);
}

int output_without_picture(const Rig& rig, std::span<const Pose> poses, int camera) {
  for (int index = 0; index < std::ssize(rig.outputs); ++index) {
    const RigOutput& output = rig.outputs[index];
    if (!output.view.follows_pose() || std::ranges::count(output.cameras, camera) == 0) continue;
    if (!shows_picture(output_cameras(rig, output, poses), output.view, output.format.size)) return index;
  }
  return -1;
}

MemoryEstimate estimate_memory(const Rig& rig, const RigOutput& output) {
  const size_t map = estimate_map_bytes(output_cameras(rig, output), output.view, output.sampling, output.format);
  const size_t kept_frames = output.history.empty() ? 0 : 1 - output.history.front();
  const size_t rings = output.set >= 0 && !rig.sets[output.set].stack.empty() ? 2 : 1;
  return {3 * map, kept_frames * output.format.frame_bytes(), rings * rig.settings.ring_slots * output.tensor_bytes()};
}

MemoryEstimate estimate_memory(const Rig& rig) {
  MemoryEstimate sum;
  for (const RigOutput& output : rig.outputs) {
    const MemoryEstimate part = estimate_memory(rig, output);
    sum = {sum.maps_and_plans + part.maps_and_plans, sum.history + part.history, sum.rings + part.rings};
  }
  return sum;
}

}  // namespace camwarp
