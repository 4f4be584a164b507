#include "selfdrive/pipeline/side_tensors.h"

#include <algorithm>
#include <cstring>

namespace camwarp {
namespace {

void write_floats(std::span<const double> values, std::span<uint8_t> part) {
  for (size_t index = 0; index < values.size(); ++index) {
    const auto value = static_cast<float>(values[index]);
    std::memcpy(&part[index * sizeof(value)], &value, sizeof(value));
  }
}

bool has_matrix(std::span<const SideTensor> sides) {
  return std::ranges::any_of(sides, [](const SideTensor& side) { return side.kind != SideKind::kPresent; });
}

}  // namespace

std::vector<int64_t> side_shape(SideKind kind) {
  if (kind == SideKind::kPresent) return {};
  const int64_t side = kind == SideKind::kIntrinsics ? 3 : 4;
  return {side, side};
}

ViewMatrices side_matrices(const Rig& rig, const RigOutput& output, const View& view, std::span<const Pose> poses) {
  if (!has_matrix(output.side) && (output.set < 0 || !has_matrix(rig.sets[output.set].side))) return {};
  return view_matrices(output_cameras(rig, output, poses), view, output.format.size);
}

void write_side_part(SideKind kind, const ViewMatrices& matrices, bool is_present, std::span<uint8_t> part) {
  switch (kind) {
    case SideKind::kIntrinsics:
      return write_floats(matrices.intrinsics, part);
    case SideKind::kVehicleFromCamera:
      return write_floats(matrices.vehicle_from_camera, part);
    case SideKind::kImageFromVehicle:
      return write_floats(matrices.image_from_vehicle, part);
    case SideKind::kPresent:
      return write_floats(std::array{is_present ? 1.0 : 0.0}, part);
  }
}

}  // namespace camwarp
