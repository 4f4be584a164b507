#pragma once

#include <linux/videodev2.h>

#include <string>

#include "common/error.h"
#include "common/fd.h"

namespace camwarp {

// The camera is absent, busy or failing, which may pass. A camera that cannot do what is asked is an InputError.
class V4l2Unavailable : public InputError {
 public:
  using InputError::InputError;
};

// An open V4L2 capture device, single- or multi-planar.
class V4l2Device {
 public:
  explicit V4l2Device(std::string path);

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }
  v4l2_buf_type buffer_type() const { return type_; }
  bool is_multi_planar() const { return type_ == V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE; }

  // False, with errno set, if the driver refuses. Throws V4l2Unavailable if the device is gone or another's.
  [[nodiscard]] bool ask(unsigned long request, void* argument) const;
  // Throws V4l2Unavailable for any refusal. `action` reads like "start streaming".
  void demand(unsigned long request, void* argument, std::string_view action) const;

 private:
  std::string path_;
  UniqueFd fd_;
  v4l2_buf_type type_ = V4L2_BUF_TYPE_VIDEO_CAPTURE;
};

}  // namespace camwarp
