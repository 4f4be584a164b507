// The same work in OpenCV, with maps and buffers made beforehand.

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "tools/bench/warp/cases.h"

namespace camwarp::bench {
namespace {

cv::Size to_cv(Size size) { return {size.width, size.height}; }

// The frames of an output's cameras lie one under another, so one call can read them all. A real program could not
// count on that; it saves OpenCV the masks.
class StackedFrames {
 public:
  StackedFrames(const Case& work, const Output& output)
      : layout_(work.layout),
        cameras_(static_cast<int>(output.cameras.size())),
        rows_apart_(static_cast<int>(work.frame_distance() / work.layout.planes[0].stride)) {}

  int rows_apart() const { return rows_apart_; }
  cv::Size size(int plane) const {
    const Size one = plane == 0 ? layout_.size : layout_.size.half();
    return {one.width, (cameras_ - 1) * rows_apart_ + one.height};
  }
  cv::Mat plane(const FrameBuffer& first, int plane) const {
    return {size(plane), CV_8UC(plane + 1), const_cast<uint8_t*>(&first.bytes[layout_.planes[plane].offset]),
            layout_.planes[plane].stride};
  }

 private:
  FrameLayout layout_;
  int cameras_, rows_apart_;
};

// `resample(source, result, plane, border_value)` warps one plane; this does the rest of a YUV output.
using Resample = std::function<void(const cv::Mat&, cv::Mat&, int, double)>;

class YuvOutput {
 public:
  YuvOutput(const Case& work, const Output& output, bool split_chroma, Resample resample)
      : output_(output), frames_(work, output), split_chroma_(split_chroma), resample_(std::move(resample)) {
    for (cv::Mat& plane : split_) plane = cv::Mat::zeros(frames_.size(1), CV_8U);
    const GridMap& grid = output.map.chroma;
    const cv::Rect image({}, to_cv(work.layout.size.half()));
    read_.resize(output.cameras.size());
    for (size_t i = 0; i < grid.camera.size(); ++i) {
      if (grid.camera[i] == kNoCamera) continue;
      const cv::Rect taps = cv::Rect((grid.x32[i] >> 5) - 1, (grid.y32[i] >> 5) - 1, 4, 4) & image;
      read_[grid.camera[i]] |= taps + cv::Point(0, grid.camera[i] * frames_.rows_apart());
    }
  }

  void run(std::span<const FrameBuffer> frames, uint8_t* tensor) {
    const cv::Size size = to_cv(output_.format.size), half = size / 2;
    const auto quarter = [&](size_t index) { return cv::Mat(half, CV_8U, tensor + index * half.area()); };
    const bool yuv6 = output_.format.layout == Layout::kYuv6;
    if (yuv6) {
      u_v_ = {quarter(4), quarter(5)};
    } else {
      luma_ = cv::Mat(size, CV_8U, tensor);
      pairs_ = cv::Mat(half, CV_8UC2, tensor + size.area());
    }

    resample_(frames_.plane(frames[output_.first_frame], 0), luma_, 0, output_.format.border_value[0]);
    for (int row = 0; yuv6 && row < 2; ++row) {
      std::array columns = {quarter(row), quarter(row + 2)};
      cv::split(cv::Mat(half, CV_8UC2, luma_.ptr(row), 2 * luma_.step), columns.data());
    }

    const cv::Mat chroma = frames_.plane(frames[output_.first_frame], 1);
    if (!split_chroma_) {
      resample_(chroma, pairs_, 1, 128);
      if (yuv6) cv::split(pairs_, u_v_.data());
      return;
    }
    for (const cv::Rect& part : read_) {
      std::array parts = {split_[0](part), split_[1](part)};
      cv::split(chroma(part), parts.data());
    }
    for (int c = 0; c < 2; ++c) resample_(split_[c], u_v_[c], 1, 128);
    if (!yuv6) cv::merge(u_v_.data(), 2, pairs_);
  }

 private:
  const Output& output_;
  StackedFrames frames_;
  bool split_chroma_;
  Resample resample_;
  std::vector<cv::Rect> read_;  // The part of each camera's chroma that is worth splitting.
  cv::Mat luma_, pairs_;
  std::array<cv::Mat, 2> split_, u_v_;
};

Method yuv_method(const Case& work, bool split_chroma, const std::function<Resample(const Output&)>& make_resample) {
  std::vector<YuvOutput> outputs;
  for (const Output& output : work.outputs) outputs.emplace_back(work, output, split_chroma, make_resample(output));
  return [outputs](std::span<const FrameBuffer> frames, Tensors& tensors) mutable {
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].run(frames, tensors[i].data());
  };
}

std::array<cv::Mat, 2> remap_maps(const GridMap& grid, int rows_apart, bool fixed_point) {
  cv::Mat_<float> x(to_cv(grid.size)), y(to_cv(grid.size));
  for (int i = 0; i < static_cast<int>(grid.camera.size()); ++i) {
    const bool seen = grid.camera[i] != kNoCamera;
    x(i) = seen ? static_cast<float>(grid.x32[i]) / 32 : -8;
    y(i) = seen ? static_cast<float>(grid.y32[i] + 32 * grid.camera[i] * rows_apart) / 32 : -8;
  }
  if (!fixed_point) return {x, y};
  std::array<cv::Mat, 2> maps;
  cv::convertMaps(x, y, maps[0], maps[1], CV_16SC2);
  return maps;
}

}  // namespace

Method opencv_remap(const Case& work, bool fixed_point, bool split_chroma) {
  return yuv_method(work, split_chroma, [&](const Output& output) -> Resample {
    const int rows_apart = StackedFrames(work, output).rows_apart();
    const std::array maps = {remap_maps(output.map.luma, rows_apart, fixed_point),
                             remap_maps(output.map.chroma, rows_apart, fixed_point)};
    const int border = output.cameras.size() > 1 ? cv::BORDER_CONSTANT : cv::BORDER_REPLICATE;
    return [maps, border](const cv::Mat& source, cv::Mat& result, int plane, double fill) {
      cv::remap(source, result, maps[plane][0], maps[plane][1], cv::INTER_LINEAR, border, cv::Scalar::all(fill));
    };
  });
}

Method opencv_warp_perspective(const Case& work, bool split_chroma) {
  return yuv_method(work, split_chroma, [](const Output& output) -> Resample {
    const Mat3 luma = *camera_from_output(output.cameras[0], output.view, output.format.size);
    const std::array matrices = {cv::Matx33d(luma.data()), cv::Matx33d(chroma_matrix(luma).data())};
    return [matrices, size = to_cv(output.format.size)](const cv::Mat& source, cv::Mat& result, int plane, double) {
      cv::warpPerspective(source, result, matrices[plane], size / (plane + 1), cv::INTER_LINEAR | cv::WARP_INVERSE_MAP,
                          cv::BORDER_REPLICATE);
    };
  });
}

// Resizing first is the faster way, though it leaves chroma at half the resolution that camwarp samples.
Method opencv_letterbox(const Case& work, bool resize_first) {
  const TensorFormat& format = work.outputs[0].format;
  const cv::Size size = to_cv(format.size),
                 picture(size.width, size.width * work.layout.size.height / work.layout.size.width);
  return [=, source = StackedFrames(work, work.outputs[0]), luma = cv::Mat(), chroma = cv::Mat(), large = cv::Mat(),
          rgb = cv::Mat(),
          planes = std::array<cv::Mat, 3>()](std::span<const FrameBuffer> frames, Tensors& tensors) mutable {
    if (resize_first) {
      cv::resize(source.plane(frames[0], 0), luma, picture);
      cv::resize(source.plane(frames[0], 1), chroma, picture / 2);
      cv::cvtColorTwoPlane(luma, chroma, rgb, cv::COLOR_YUV2RGB_NV12);
    } else {
      cv::cvtColorTwoPlane(source.plane(frames[0], 0), source.plane(frames[0], 1), large, cv::COLOR_YUV2RGB_NV12);
      cv::resize(large, rgb, picture);
    }
    cv::split(rgb, planes.data());
    const int top = (size.height - picture.height) / 2;
    for (size_t c = 0; c < 3; ++c) {
      const double gain = 1 / (format.normalize.divisor * format.normalize.std[c]);
      const double bias = -format.normalize.mean[c] / format.normalize.std[c];
      const cv::Mat plane(size, CV_32F, tensors[0].data() + c * size.area() * sizeof(float));
      plane.rowRange(0, top).setTo(format.border_value[c] * gain + bias);
      planes[c].convertTo(plane.rowRange(top, top + picture.height), CV_32F, gain, bias);
      plane.rowRange(top + picture.height, size.height).setTo(format.border_value[c] * gain + bias);
    }
  };
}

std::string prepare_opencv() {
  cv::setNumThreads(0);
  return cv::getVersionString();
}

}  // namespace camwarp::bench
