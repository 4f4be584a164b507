#pragma once

#include <cstring>

#include "selfdrive/rig/calibration_file.h"
#include "selfdrive/rig/document.h"

namespace camwarp {

// One camera of a file. It is read only if chosen, so a fault in another camera's entry does not matter.
struct CalibrationEntry {
  std::vector<std::string> names;  // What `camera:` may call it; messages show the first.
  std::function<CalibratedCamera()> read;
};
using CalibrationEntries = std::vector<CalibrationEntry>;

// Each gives no entries for a file that is not of its kind.
CalibrationEntries entries_of_document(const Node& root, const CalibrationChoice& choice);
CalibrationEntries entries_of_named_numbers(const Node& root, const CalibrationChoice& choice);
CalibrationEntries entries_of_colmap(std::string_view name, std::string_view bytes);
CalibrationEntries entries_of_kitti(std::string_view name, std::string_view text, const CalibrationChoice& choice);
CalibrationEntries entries_of_hugin(std::string_view name, std::string_view text);

// Other files as the documents that they amount to; nothing for a file that is not of that kind.
std::optional<Node> document_of_ini(std::string_view name, std::string_view text);
std::optional<Node> document_of_npz(std::string_view name, std::string_view bytes);

// A map with a camera matrix and distortion terms, whose keys may carry `tag`, as in K1 or left_camera_matrix.
CalibratedCamera read_matrix_and_terms(const Node& map, std::string_view tag, const CalibrationChoice& choice);
std::optional<Size> size_in(const Node& map);
// From a 3x3 camera matrix, by rows or by columns. Throws InputError if it is not one.
Lens lens_from_matrix(const Mat3& matrix);
[[noreturn]] void refuse_lens_model(const Node& model);

inline constexpr std::string_view kTypeTheLens =
    "In place of `file`, type its numbers into the rig, in pixels:\n"
    "    size: [WIDTH, HEIGHT]\n"
    "    lens: {model: radtan, focal: [FX, FY], center: [CX, CY], coefficients: [K1, K2, P1, P2, K3]}\n"
    "For a fisheye, that is `model: fisheye` and `coefficients: [K1, K2, K3, K4]`";

// Takes a number off the front of `bytes`.
template <typename Number>
Number take_little_endian(std::string_view name, std::string_view& bytes) {
  if (bytes.size() < sizeof(Number)) refuse("{} is cut short or damaged", name);
  Number value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace camwarp
