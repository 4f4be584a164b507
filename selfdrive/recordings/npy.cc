#include "selfdrive/recordings/npy.h"

#include <fmt/format.h>

#include <stdexcept>

namespace camwarp {
namespace {

struct NpyType {
  std::string_view name;
  std::string_view descr;
  size_t bytes;
};

const NpyType& npy_type(std::string_view name) {
  static constexpr NpyType kTypes[] = {
      {"bool", "|b1", 1},  {"uint8", "|u1", 1},   {"int8", "|i1", 1},    {"uint16", "<u2", 2},
      {"int16", "<i2", 2}, {"uint32", "<u4", 4},  {"int32", "<i4", 4},   {"uint64", "<u8", 8},
      {"int64", "<i8", 8}, {"float16", "<f2", 2}, {"float32", "<f4", 4}, {"float64", "<f8", 8},
  };
  for (const NpyType& type : kTypes) {
    if (type.name == name) return type;
  }
  throw std::invalid_argument(fmt::format("{} is not a .npy type", name));
}

size_t array_bytes(std::string_view dtype, std::span<const int64_t> shape) {
  size_t bytes = npy_type(dtype).bytes;
  for (const int64_t extent : shape) bytes *= static_cast<size_t>(extent);
  return bytes;
}

void check_size(size_t given, size_t wanted) {
  if (given != wanted) throw std::invalid_argument(fmt::format("{} bytes given for an array of {}", given, wanted));
}

// Format 1.0. Its length depends on the rank alone, so that the frame count can be filled in last.
std::string npy_header(std::string_view dtype, std::span<const int64_t> shape) {
  constexpr size_t kPreambleBytes = 10;
  constexpr size_t kAlignment = 64;
  constexpr size_t kFixedTextBytes = 64;
  constexpr size_t kMaxExtentBytes = 21;
  const size_t length =
      (kPreambleBytes + kFixedTextBytes + kMaxExtentBytes * shape.size() + kAlignment - 1) / kAlignment * kAlignment -
      kPreambleBytes;
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (", npy_type(dtype).descr);
  for (const int64_t extent : shape) text += fmt::format("{}, ", extent);
  text += "), }";
  text.resize(length - 1, ' ');
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(length & 0xff) + static_cast<char>(length >> 8) +
         text + '\n';
}

}  // namespace

NpyWriter::NpyWriter(const std::filesystem::path& path, std::string_view dtype, std::span<const int64_t> frame_shape,
                     FileOptions options)
    : file_(path, options), dtype_(dtype), shape_(1, 0), frame_bytes_(array_bytes(dtype, frame_shape)) {
  for (const int64_t extent : frame_shape) shape_.push_back(extent);
  file_.append(npy_header(dtype_, shape_));
}

void NpyWriter::append(std::span<const uint8_t> frame) {
  check_size(frame.size(), frame_bytes_);
  file_.append(frame);
  ++shape_.front();
}

void NpyWriter::drop_last() {
  file_.cut_to(file_.size() - frame_bytes_);
  --shape_.front();
}

void NpyWriter::update_header() { file_.overwrite(0, npy_header(dtype_, shape_)); }

void NpyWriter::commit() {
  update_header();
  file_.commit();
}

void write_npy(const std::filesystem::path& path, std::string_view dtype, std::span<const int64_t> shape,
               std::span<const uint8_t> bytes) {
  check_size(bytes.size(), array_bytes(dtype, shape));
  AtomicFile file(path);
  file.append(npy_header(dtype, shape));
  file.append(bytes);
  file.commit();
}

}  // namespace camwarp
