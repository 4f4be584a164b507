#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/mapping.h"
#include "transforms/backend.h"
#include "transforms/geometry/make_map.h"

namespace camwarp::bench {

struct Output {
  std::vector<CameraModel> cameras;
  View view;
  TensorFormat format;
  Map map;
  size_t first_frame = 0;  // Its cameras' frames follow one another in a set.
};

// One iteration of a case makes all its outputs from a set of frames.
struct Case {
  FrameLayout layout;  // Of every frame.
  std::vector<Output> outputs;

  size_t frames() const { return outputs.back().first_frame + outputs.back().cameras.size(); }
  // From one frame of a set to the next: whole rows and whole pages.
  size_t frame_distance() const;
};

Case driving_case();
Case detector_case();
Case undistort_case();
Case surround_case();
// `cameras` fisheyes of `size`, each undistorted to half that size.
Case growth_case(int cameras, Size size);

// Page-aligned, as ring slots are.
using Tensors = std::vector<Mapping>;
// A way to do one iteration.
using Method = std::function<void(std::span<const FrameBuffer> frames, Tensors& tensors)>;

// `plan_bytes` receives the size of the plans.
Method camwarp_method(const Case& work, const std::string& backend, int threads, size_t& plan_bytes);
// Makes the map and the plan anew each time, for a slightly different pose.
Method new_pose_method(const Case& work);
// Reads a word from each source cache line that the maps need, and writes the outputs. Computes nothing.
Method floor_method(const Case& work);

// OpenCV's ways. With `split_chroma`, U and V are separated first, which opens its one-channel SIMD paths.
Method opencv_remap(const Case& work, bool fixed_point, bool split_chroma);
Method opencv_warp_perspective(const Case& work, bool split_chroma);
Method opencv_letterbox(const Case& work, bool resize_first);
// Limits OpenCV to one thread and returns its version.
std::string prepare_opencv();

// A launch for each plane with coordinates computed in the kernel, then one that packs luma.
Method opencl_per_plane(const Case& work);

// Output chroma sample to camera chroma sample, for centred siting.
Mat3 chroma_matrix(const Mat3& camera_from_output);

}  // namespace camwarp::bench
