// The same work in OpenCV, with maps and buffers made beforehand.

#include <benchmark/benchmark.h>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "tools/bench/warp/methods.h"

namespace camwarp::bench {
namespace {

cv::Size to_cv(Size size) { return {size.width, size.height}; }

Map map_of(const NamedOutput& output) {
  Map map;
  make_map(output.cameras, output.view, output.sampling, output.format, map);
  return map;
}

// The frames of an output's cameras lie one under another, so one call can read them all. A real program could not
// count on that; it saves OpenCV the masks.
class StackedFrames {
 public:
  StackedFrames(const NamedCase& work, const NamedOutput& output)
      : layout_(work.layout),
        cameras_(static_cast<int>(output.cameras.size())),
        rows_apart_(static_cast<int>(frame_distance(work.layout) / work.layout.planes[0].stride)) {}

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
  YuvOutput(const NamedCase& work, const NamedOutput& output, bool split_chroma, Resample resample)
      : output_(output), frames_(work, output), split_chroma_(split_chroma), resample_(std::move(resample)) {
    for (cv::Mat& plane : split_) plane = cv::Mat::zeros(frames_.size(1), CV_8U);
    const GridMap grid = map_of(output).chroma;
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
  const NamedOutput& output_;
  StackedFrames frames_;
  bool split_chroma_;
  Resample resample_;
  std::vector<cv::Rect> read_;  // The part of each camera's chroma that is worth splitting.
  cv::Mat luma_, pairs_;
  std::array<cv::Mat, 2> split_, u_v_;
};

Method yuv_method(const NamedCase& work, bool split_chroma,
                  const std::function<Resample(const NamedOutput&)>& make_resample) {
  std::vector<YuvOutput> outputs;
  for (const NamedOutput& output : work.outputs)
    outputs.emplace_back(work, output, split_chroma, make_resample(output));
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

// With `split_chroma`, U and V are separated first, which opens OpenCV's one-channel SIMD paths.
Method opencv_remap(const NamedCase& work, bool fixed_point, bool split_chroma) {
  return yuv_method(work, split_chroma, [&](const NamedOutput& output) -> Resample {
    const int rows_apart = StackedFrames(work, output).rows_apart();
    const Map map = map_of(output);
    const std::array maps = {remap_maps(map.luma, rows_apart, fixed_point),
                             remap_maps(map.chroma, rows_apart, fixed_point)};
    const int border = output.cameras.size() > 1 ? cv::BORDER_CONSTANT : cv::BORDER_REPLICATE;
    return [maps, border](const cv::Mat& source, cv::Mat& result, int plane, double fill) {
      cv::remap(source, result, maps[plane][0], maps[plane][1], cv::INTER_LINEAR, border, cv::Scalar::all(fill));
    };
  });
}

Method opencv_warp_perspective(const NamedCase& work, bool split_chroma) {
  return yuv_method(work, split_chroma, [](const NamedOutput& output) -> Resample {
    const Mat3 luma = *camera_from_output(output.cameras[0], output.view, output.format.size);
    const std::array matrices = {cv::Matx33d(luma.data()), cv::Matx33d(chroma_matrix(luma).data())};
    return [matrices, size = to_cv(output.format.size)](const cv::Mat& source, cv::Mat& result, int plane, double) {
      cv::warpPerspective(source, result, matrices[plane], size / (plane + 1), cv::INTER_LINEAR | cv::WARP_INVERSE_MAP,
                          cv::BORDER_REPLICATE);
    };
  });
}

// Resizing first is the faster way, though it leaves chroma at half the resolution that camwarp samples.
class Resizer {
 public:
  Resizer(const NamedCase& work, bool resize_first)
      : layout_(work.layout),
        format_(work.outputs[0].format),
        placed_(place_image(work.outputs[0].view, layout_.size, format_.size)),
        filter_(work.outputs[0].sampling.interpolation == Interpolation::kArea ? cv::INTER_AREA : cv::INTER_LINEAR),
        resize_first_(resize_first) {}

  void operator()(std::span<const FrameBuffer> frames, Tensors& tensors) {
    const bool is_final = format_.dtype == DType::kUint8;
    if (is_final) rgb_ = cv::Mat(to_cv(format_.size), CV_8UC3, tensors[0].data());
    scale(frames[0]);
    if (!is_final) write_float_planes(tensors[0].data());
  }

 private:
  void scale(const FrameBuffer& frame) {
    const auto plane = [&](int index, Size size, int channels) {
      const auto [offset, stride] = layout_.planes[index];
      return cv::Mat(to_cv(size), CV_8UC(channels), const_cast<uint8_t*>(&frame.bytes[offset]), stride);
    };
    const auto resize = [&](const cv::Mat& from, cv::Mat& to, Size size) {
      cv::resize(from, to, to_cv(size), 0, 0, filter_);
    };
    const Size from = layout_.size, to = placed_.size;
    if (layout_.format == PixelFormat::kRgb) return resize(plane(0, from, 3), rgb_, to);
    const bool is_nv12 = layout_.format == PixelFormat::kNv12;
    if (!resize_first_) {
      if (is_nv12) cv::cvtColorTwoPlane(plane(0, from, 1), plane(1, from.half(), 2), large_, cv::COLOR_YUV2RGB_NV12);
      if (!is_nv12) cv::cvtColor(plane(0, from, 2), large_, cv::COLOR_YUV2RGB_UYVY);
      resize(large_, rgb_, to);
    } else if (is_nv12) {
      resize(plane(0, from, 1), luma_, to);
      resize(plane(1, from.half(), 2), chroma_, to.half());
      cv::cvtColorTwoPlane(luma_, chroma_, rgb_, cv::COLOR_YUV2RGB_NV12);
    } else {
      // Scaled as pairs of bytes, UYVY gives the right Y; scaled as fours, the right U and V.
      resize(plane(0, from, 2), luma_, to);
      resize(plane(0, {from.width / 2, from.height}, 4), chroma_, {to.width / 2, to.height});
      const cv::Mat pairs = chroma_.reshape(2);
      cv::mixChannels(&pairs, 1, &luma_, 1, std::array{0, 0}.data(), 1);
      cv::cvtColor(luma_, rgb_, cv::COLOR_YUV2RGB_UYVY);
    }
  }

  // The picture is as wide as the tensor, with bars above and below.
  void write_float_planes(uint8_t* tensor) {
    cv::split(rgb_, planes_.data());
    const int top = placed_.y, bottom = top + placed_.size.height;
    for (size_t c = 0; c < 3; ++c) {
      const double gain = 1 / (format_.normalize.divisor * format_.normalize.std[c]);
      const double bias = -format_.normalize.mean[c] / format_.normalize.std[c];
      const cv::Mat plane(to_cv(format_.size), CV_32F, tensor + c * format_.size.area() * sizeof(float));
      plane.rowRange(0, top).setTo(format_.border_value[c] * gain + bias);
      planes_[c].convertTo(plane.rowRange(top, bottom), CV_32F, gain, bias);
      plane.rowRange(bottom, format_.size.height).setTo(format_.border_value[c] * gain + bias);
    }
  }

  FrameLayout layout_;
  TensorFormat format_;
  Rect placed_;
  int filter_;
  bool resize_first_;
  cv::Mat luma_, chroma_, large_, rgb_;
  std::array<cv::Mat, 3> planes_;
};

Method opencv_resize(const NamedCase& work, bool resize_first) { return Resizer(work, resize_first); }

const Peer kOpenCv([](Suite& suite) {
  const NamedOutput& output = suite.work().outputs[0];
  if (suite.work().name == "driving") {
    cv::setNumThreads(0);
    benchmark::AddCustomContext("OpenCV", cv::getVersionString());
    suite.add_peer("opencv_warp_perspective", opencv_warp_perspective, false);
    suite.add_peer("opencv_warp_perspective_split", opencv_warp_perspective, true);
  }
  if (output.view.type != ViewType::kResize) {
    suite.add_peer("opencv_remap_fixed", opencv_remap, true, false);
    suite.add_peer("opencv_remap_fixed_split", opencv_remap, true, true);
    suite.add_peer("opencv_remap_float", opencv_remap, false, false);
    suite.add_peer("opencv_remap_float_split", opencv_remap, false, true);
  } else if (output.sampling.interpolation == Interpolation::kOpenCvLinear) {
    suite.add_peer("opencv_resize", opencv_resize, true);
  } else if (!is_exact_resize(output.sampling.interpolation)) {
    suite.add_peer("opencv_convert_first", opencv_resize, false);
    suite.add_peer("opencv_resize_first", opencv_resize, true);
  }
});

}  // namespace
}  // namespace camwarp::bench
