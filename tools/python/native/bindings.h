#pragma once

// `camwarp._native` is private: the Python modules beside it check arguments, hold the locks and document the API.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/frame_layout.h"
#include "msgs/tensors.h"

namespace camwarp::python {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_rig(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_batch(nb::module_& module);
void bind_recordings(nb::module_& module);
void bind_bus(nb::module_& module);

// An array's memory, which cannot be freed or resized while this lives. Make and destroy it with the GIL held.
class Borrowed {
 public:
  static constexpr int kRows = PyBUF_STRIDES;
  static constexpr int kPacked = PyBUF_C_CONTIGUOUS;
  static constexpr int kWritable = PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE;

  Borrowed(nb::handle array, int access);
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  // From the first byte to the last, with any padding between rows.
  std::span<uint8_t> bytes() const { return bytes_; }
  // Throws InputError unless the array can hold such a frame.
  FrameLayout frame_layout(Size size, PixelFormat format) const;

 private:
  Py_buffer view_{};
  std::span<uint8_t> bytes_;
  size_t row_stride_ = 0;  // 0 if there is no padding.
};

// A flat NumPy array that takes over the vector's storage.
template <typename T>
nb::object to_array(std::vector<T> values) {
  auto* owned = new std::vector<T>(std::move(values));
  const nb::capsule owner(owned, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::cast(nb::ndarray<nb::numpy, T>(owned->data(), {owned->size()}, owner));
}

nb::dict to_python(const TensorInfo& info);
// (metadata, bytes); the tensor is left empty.
nb::tuple to_python(Tensor&& tensor);
// For text that may hold a file's name or bytes.
nb::object to_text(std::string_view text);
// From a camwarp.Pose.
Calibration to_calibration(const std::string& camera, nb::handle pose, uint64_t id);
// From os.fsencode().
inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename Enum, size_t N>
Enum named(const std::array<std::string_view, N>& names, std::string_view what, std::string_view name) {
  std::string choices;
  for (size_t index = 0; index < N; ++index) {
    if (names[index] == name) return static_cast<Enum>(index);
    choices += fmt::format("{}{}", index == 0 ? "" : ", ", names[index]);
  }
  refuse("there is no {} \"{}\"; choose from {}", what, name, choices);
}

}  // namespace camwarp::python
