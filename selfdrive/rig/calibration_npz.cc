// What numpy.savez and savez_compressed write: a zip of .npy files. Only small arrays are unpacked, and never a pickle.

#include <zlib.h>

#include <algorithm>

#include "selfdrive/rig/calibration_formats.h"

namespace camwarp {
namespace {

constexpr size_t kMostArrays = 256;
constexpr size_t kMostArrayBytes = 8192;

struct ZipMember {
  std::string_view name;
  std::optional<std::string> content;  // Nothing if it is too large to matter.
};

template <typename Number>
Number field_at(std::string_view name, std::string_view bytes, size_t offset) {
  bytes.remove_prefix(std::min(offset, bytes.size()));
  return take_little_endian<Number>(name, bytes);
}

std::string inflated(std::string_view packed, size_t size) {
  std::string content(size, '\0');
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  stream.avail_out = static_cast<uInt>(size);
  inflate(&stream, Z_FINISH);  // The checksum judges the result.
  inflateEnd(&stream);
  return content;
}

// The offsets are those of a central directory's entry and a local header, in PKWARE's APPNOTE.
std::vector<ZipMember> zip_members(std::string_view name, std::string_view zip) {
  const auto u16 = [&](size_t offset) -> size_t { return field_at<uint16_t>(name, zip, offset); };
  const auto u32 = [&](size_t offset) -> size_t { return field_at<uint32_t>(name, zip, offset); };
  const auto part = [&](size_t offset, size_t length) { return zip.substr(std::min(offset, zip.size()), length); };
  const size_t end = std::min(zip.rfind("PK\5\6"), zip.size()), count = u16(end + 10);
  if (count > kMostArrays) refuse("{} holds more than {} arrays, so it is not a calibration", name, kMostArrays);
  std::vector<ZipMember> members;
  for (size_t at = u32(end + 16); members.size() < count; at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32)) {
    if (part(at, 4) != "PK\1\2") refuse("{} is cut short or damaged", name);
    ZipMember& member = members.emplace_back(ZipMember{part(at + 46, u16(at + 28))});
    const size_t size = u32(at + 24), header = u32(at + 42);
    if (size > kMostArrayBytes) continue;
    const std::string_view packed = part(header + 30 + u16(header + 26) + u16(header + 28), u32(at + 20));
    const std::string content =
        u16(at + 10) == Z_DEFLATED ? inflated(packed, size) : std::string(packed.substr(0, size));
    if (crc32(0, reinterpret_cast<const Bytef*>(content.data()), static_cast<uInt>(content.size())) != u32(at + 16)) {
      refuse("{} is damaged: {:.40} fails its checksum", name, member.name);
    }
    member.content = content;
  }
  return members;
}

template <typename Number>
std::vector<double> all_numbers(std::string_view name, std::string_view bytes) {
  std::vector<double> values;
  while (!bytes.empty()) values.push_back(static_cast<double>(take_little_endian<Number>(name, bytes)));
  return values;
}

// What cannot be read becomes a few words, which a message then shows if the array is needed.
Node node_of_npy(std::string_view name, std::string_view npy) {
  const bool is_version_1 = field_at<uint8_t>(name, npy, 6) == 1;
  const size_t length = is_version_1 ? field_at<uint16_t>(name, npy, 8) : field_at<uint32_t>(name, npy, 8);
  npy.remove_prefix(is_version_1 ? 10 : 12);
  // The header is a Python dict, which is YAML once its tuples are lists.
  std::string literal(npy.substr(0, length));
  npy.remove_prefix(literal.size());
  std::ranges::replace(literal, '(', '[');
  std::ranges::replace(literal, ')', ']');
  const Node header = Node::from_yaml(name, literal);
  const std::string type = header.at("descr").is_scalar() ? header.at("descr").text() : "record";
  if (type.starts_with("<U") || type.starts_with("|S")) {
    std::string text(npy);
    std::erase(text, '\0');
    return Node::of_text(name, text);
  }
  constexpr auto kReaders = std::to_array<std::pair<std::string_view, decltype(&all_numbers<double>)>>({
      {"<f8", all_numbers<double>},
      {"<f4", all_numbers<float>},
      {"<i8", all_numbers<int64_t>},
      {"<i4", all_numbers<int32_t>},
      {"|b1", all_numbers<uint8_t>},
  });
  const auto reader = std::ranges::find_if(kReaders, [&](const auto& row) { return row.first == type; });
  if (reader == kReaders.end()) return Node::of_text(name, type == "|O" ? "a pickle" : "an array of " + type);
  // `fortran_order` plays no part, since a camera matrix is read either way round.
  const Node list = Node::of_numbers(name, reader->second(name, npy));
  return header.at("shape").size() == 0 && list.size() == 1 ? list.items()[0] : list;
}

}  // namespace

std::optional<Node> document_of_npz(std::string_view name, std::string_view bytes) {
  if (!bytes.starts_with("PK\3\4")) return std::nullopt;
  std::vector<Node::Entry> arrays;
  for (const auto& [file, content] : zip_members(name, bytes)) {
    if (!file.ends_with(".npy")) continue;
    arrays.push_back({std::string(file.substr(0, file.size() - 4)),
                      content ? node_of_npy(name, *content) : Node::of_text(name, "a large array")});
  }
  // Saved without names, calibrateCamera's results keep their order: the matrix, then the terms.
  const auto matrix = std::ranges::find_if(arrays, [](const Node::Entry& array) { return array.value.size() == 9; });
  const auto is_unnamed = [](const Node::Entry& array) { return array.key.starts_with("arr_"); };
  if (arrays.end() - matrix >= 2 && std::ranges::all_of(arrays, is_unnamed) &&
      std::none_of(matrix + 1, arrays.end(), [](const Node::Entry& array) { return array.value.size() == 9; })) {
    matrix[0].key = "camera_matrix";
    matrix[1].key = "dist";
  }
  return Node::of_entries(name, arrays);
}

}  // namespace camwarp
