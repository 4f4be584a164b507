// The caller's memory.

#include <algorithm>

#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

uintptr_t address_of(std::span<const uint8_t> bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); }

bool has_whole_rows(const Py_buffer& view) {
  if (view.ndim < 2 || view.itemsize != 1 || view.len == 0) return false;
  Py_ssize_t row_bytes = 1;
  for (int axis = view.ndim - 1; axis > 0; row_bytes *= view.shape[axis--]) {
    if (view.shape[axis] > 1 && view.strides[axis] != row_bytes) return false;
  }
  return view.strides[0] >= row_bytes;
}

// (rows, bytes a row, bytes from one sample to the next) of each plane.
nb::list frame_planes(int width, int height, const std::string& format) {
  const FrameLayout layout = FrameLayout::packed({width, height}, to_format(format));
  nb::list planes;
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    const auto channel = std::ranges::find(info_of(layout.format).channels, plane, &ChannelPlace::plane);
    planes.append(nb::make_tuple(layout.rows(plane), layout.row_bytes(plane), channel->step));
  }
  return planes;
}

// A NumPy array of the bytes of one that came by DLPack.
nb::object writable_bytes(nb::handle given) {
  nb::ndarray<nb::c_contig> array;
  if (!nb::try_cast(given, array, /*convert=*/false)) refuse("an array in `out` must be writable and contiguous");
  auto* kept = new nb::ndarray<nb::c_contig>(array);
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<nb::ndarray<nb::c_contig>*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, uint8_t>(array.data(), {array.nbytes()}, owner));
}

}  // namespace

Borrowed::Borrowed(nb::handle array, int access) {
  if (PyObject_GetBuffer(array.ptr(), &view_, access) != 0) throw nb::python_error();
  auto length = static_cast<size_t>(view_.len);
  if (PyBuffer_IsContiguous(&view_, 'C') == 0) {
    if (!has_whole_rows(view_)) {
      PyBuffer_Release(&view_);
      refuse("the array's rows must each be contiguous, and in order");
    }
    const auto rows = static_cast<size_t>(view_.shape[0]);
    row_stride_ = static_cast<size_t>(view_.strides[0]);
    length = row_stride_ * (rows - 1) + length / rows;
  }
  bytes_ = {static_cast<uint8_t*>(view_.buf), length};
}

BorrowedFrame::BorrowedFrame(nb::handle arrays, const FrameLayout& packed) : packed_(packed) {
  const bool is_whole = nb::len(arrays) == 1;
  for (int plane = 0; plane < packed.plane_count(); ++plane) {
    if (plane == 0 || !is_whole) arrays_[plane].emplace(arrays[plane], Borrowed::kRows);
    const Borrowed& array = *arrays_[is_whole ? 0 : plane];
    PlaneLayout place{0, array.row_stride() != 0 ? array.row_stride() : packed.row_bytes(plane)};
    if (is_whole) place = FrameLayout::packed(packed.size, packed.format, array.row_stride()).planes[plane];
    const size_t length = place.stride * (packed.rows(plane) - 1) + packed.row_bytes(plane);
    if (place.offset + length > array.bytes().size()) refuse("the array is too short for plane {} of its frame", plane);
    planes_[plane] = {array.bytes().subspan(place.offset, length), place.stride};
  }
}

std::optional<Frame> BorrowedFrame::in_place(bool may_skip) const {
  const std::span planes = std::span(planes_).first(packed_.plane_count());
  const Plane& first =
      *std::ranges::min_element(planes, {}, [](const Plane& plane) { return address_of(plane.bytes); });
  FrameLayout layout = packed_;
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    layout.planes[plane] = {address_of(planes[plane].bytes) - address_of(first.bytes), planes[plane].stride};
  }
  // A camera's own buffer has some rows between its planes, never several pictures.
  constexpr size_t kMostLumaPlanes = 4;
  const bool is_near = layout.end() <= kMostLumaPlanes * planes[0].bytes.size();
  if (layout.end() > kMaxFrameBytes || (arrays_[1] && !(is_near && may_skip))) return std::nullopt;
  return Frame::of({first.bytes.data(), layout.end()}, layout);
}

void BorrowedFrame::copy_to(std::span<uint8_t> bytes) const {
  for (int plane = 0; plane < packed_.plane_count(); ++plane) {
    const PlaneLayout& to = packed_.planes[plane];
    for (int row = 0; row < packed_.rows(plane); ++row) {
      std::copy_n(&planes_[plane].bytes[row * planes_[plane].stride], packed_.row_bytes(plane),
                  &bytes[to.offset + row * to.stride]);
    }
  }
}

void bind_arrays(nb::module_& module) {
  module.def("frame_planes", &frame_planes);
  module.def("writable_bytes", &writable_bytes);
}

}  // namespace camwarp::python
