#include "selfdrive/recordings/video/exif.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace camwarp {
namespace {

using namespace std::string_view_literals;

enum class Endian : uint8_t { kLittle, kBig };

constexpr std::string_view kExifHeader = "Exif\0\0"sv;

// By the tag's value, from 1.
constexpr std::array<Orientation, 8> kOrientations = {{
    {},
    {.mirror_x = true},
    {.mirror_x = true, .mirror_y = true},
    {.mirror_y = true},
    {.transpose = true},
    {.transpose = true, .mirror_x = true},
    {.transpose = true, .mirror_x = true, .mirror_y = true},
    {.transpose = true, .mirror_y = true},
}};

// As much of that part as there is.
std::string_view part(std::string_view bytes, size_t offset, size_t count = std::string_view::npos) {
  return bytes.substr(std::min(offset, bytes.size()), count);
}

// 0 past the end.
size_t number(std::string_view bytes, size_t offset, size_t count, Endian endian) {
  const std::string_view digits = part(bytes, offset, count);
  size_t value = 0;
  for (size_t i = 0; i < count && digits.size() == count; ++i) {
    value = value << 8 | static_cast<uint8_t>(digits[endian == Endian::kBig ? i : count - 1 - i]);
  }
  return value;
}

std::string_view jpeg_exif(std::string_view file) {
  constexpr size_t kApp1 = 0xffe1, kStartOfScan = 0xffda, kFill = 0xffff;
  for (size_t at = 2; part(file, at).starts_with('\xff');) {
    const size_t marker = number(file, at, 2, Endian::kBig), length = number(file, at + 2, 2, Endian::kBig);
    if (marker == kStartOfScan) break;
    const std::string_view data = part(part(file, at + 2, length), 2);
    if (marker == kApp1 && data.starts_with(kExifHeader)) return data;
    at += marker == kFill ? 1 : 2 + length;
  }
  return {};
}

std::string_view png_exif(std::string_view file) {
  for (size_t at = 8; at < file.size();) {  // Each chunk has a length, a name, data and a checksum.
    const size_t length = number(file, at, 4, Endian::kBig);
    if (part(file, at + 4, 4) == "eXIf") return part(file, at + 8, length);
    at += 12 + length;
  }
  return {};
}

std::string_view webp_exif(std::string_view file) {
  for (size_t at = 12; at < file.size();) {  // Each chunk has a name, a length and data, padded to an even length.
    const size_t length = number(file, at + 4, 4, Endian::kLittle);
    if (part(file, at, 4) == "EXIF") return part(file, at + 8, length);
    at += 8 + length + length % 2;
  }
  return {};
}

Orientation tiff_orientation(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x112, kEntryBytes = 12, kLongType = 4;
  if (!tiff.starts_with("II*\0"sv) && !tiff.starts_with("MM\0*"sv)) return {};
  const Endian endian = tiff[0] == 'M' ? Endian::kBig : Endian::kLittle;
  const std::string_view directory = part(tiff, number(tiff, 4, 4, endian));
  for (size_t index = 0; index < number(directory, 0, 2, endian); ++index) {
    const std::string_view entry = part(directory, 2 + index * kEntryBytes, kEntryBytes);
    if (number(entry, 0, 2, endian) != kOrientationTag) continue;
    const size_t value = number(entry, 8, number(entry, 2, 2, endian) == kLongType ? 4 : 2, endian);
    if (value >= 1 && value <= kOrientations.size()) return kOrientations[value - 1];
  }
  return {};
}

}  // namespace

Orientation exif_orientation(std::span<const uint8_t> file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  std::string_view tiff = bytes.starts_with("\xff\xd8")  ? jpeg_exif(bytes)
                          : bytes.starts_with("\x89PNG") ? png_exif(bytes)
                          : bytes.starts_with("RIFF")    ? webp_exif(bytes)
                                                         : bytes;
  if (tiff.starts_with(kExifHeader)) tiff.remove_prefix(kExifHeader.size());
  return tiff_orientation(tiff);
}

}  // namespace camwarp
