#pragma once

// `camwarp._native` is private: the Python modules beside it check arguments, hold the locks and document the API.

#include <fmt/ranges.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/frame.h"
#include "msgs/tensors.h"
#include "selfdrive/rig/rig.h"

namespace camwarp::python {

namespace nb = nanobind;

// Releases the GIL. Use it in place of nanobind's: Python ends a thread that wants the GIL back at exit by unwinding
// it, which C++ turns into an abort. This one puts such a thread to sleep instead.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

  // Runs Python's signal handlers, and throws what they raise.
  void check_signals();

 private:
  void release();
  void acquire();

  PyThreadState* state_;
};
using WithoutGil = nb::call_guard<Unlocked>;

void bind_arrays(nb::module_& module);
void bind_rig(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_batch(nb::module_& module);
void bind_images(nb::module_& module);
void bind_recordings(nb::module_& module);
void bind_bus(nb::module_& module);
void bind_bags(nb::module_& module);
void bind_footage(nb::module_& module);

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
  // 0 if there is no padding.
  size_t row_stride() const { return row_stride_; }

 private:
  Py_buffer view_{};
  std::span<uint8_t> bytes_;
  size_t row_stride_ = 0;
};

// A frame in the caller's memory.
class BorrowedFrame {
 public:
  // `arrays` is a list of the whole frame, or of each plane. Throws InputError unless they hold a frame of the size
  // and format of `packed`.
  BorrowedFrame(nb::handle arrays, const FrameLayout& packed);

  // The frame where it lies. Planes in separate arrays count as one buffer only if they are near each other, since
  // their distance is part of the plan, and only if `may_skip`: that is, nothing will read between them.
  std::optional<Frame> in_place(bool may_skip) const;
  // As the packed layout has it.
  void copy_to(std::span<uint8_t> bytes) const;

 private:
  struct Plane {
    std::span<const uint8_t> bytes;
    size_t stride = 0;
  };

  FrameLayout packed_;
  std::array<std::optional<Borrowed>, 3> arrays_;
  std::array<Plane, 3> planes_;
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
// From a dict of a view's keys, each a bool, a str or a list of numbers.
View to_view(const Rig& rig, const RigOutput& output, nb::handle changes);
// From os.fsencode().
inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

template <typename Enum, size_t N>
Enum named(const std::array<std::string_view, N>& names, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) refuse("there is no {} \"{}\"; choose from {}", what, name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

inline PixelFormat to_format(std::string_view name) {
  return named<PixelFormat>(kPixelFormatNames, "pixel format", name);
}

}  // namespace camwarp::python
