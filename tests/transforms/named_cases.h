#pragma once

// The cases that the benchmark times and that the tests check against the reference.

#include <string>
#include <string_view>
#include <vector>

#include "transforms/geometry/make_map.h"

namespace camwarp {

struct NamedOutput {
  std::vector<CameraModel> cameras;
  View view;
  Sampling sampling;
  TensorFormat format;
  size_t first_frame = 0;  // Its cameras' frames follow one another in a set.
};

// Makes all its outputs from one set of frames.
struct NamedCase {
  std::string name;
  FrameLayout layout;  // Of every frame.
  std::vector<NamedOutput> outputs;

  size_t frames() const { return outputs.back().first_frame + outputs.back().cameras.size(); }
  std::vector<FrameLayout> layouts_of(const NamedOutput& output) const { return {output.cameras.size(), layout}; }
  // Overwrites `reads`, whose storage is reused.
  void make_reads_of(const NamedOutput& output, Reads& reads) const;
};

// driving, detector, undistort, surround, area_4k, area_1080p, opencv_linear, pillow_bilinear, pillow_bicubic and
// detector_uyvy. They hold no maps, and so cost nothing to make.
std::vector<NamedCase> named_cases();
// Throws InputError for any other name.
NamedCase named_case(std::string_view name);

// The pose of the `driving` cameras; each `step` up to 100 turns it a little further.
Pose driving_pose(int step = 0);
// `cameras` fisheyes of `size`, each undistorted to half that size.
NamedCase growth_case(int cameras, Size size);

}  // namespace camwarp
