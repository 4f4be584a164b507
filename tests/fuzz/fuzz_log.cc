// A segment of our own log, with every frame and tensor in it.

#include <fmt/format.h>

#include "common/error.h"
#include "selfdrive/recordings/cwlog/log_format.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "tests/fuzz/input.h"

// Logging needs this one. Clang and GCC mangle its name differently, so fmt 9's library does not supply it.
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);

namespace camwarp {
namespace {

void read_all(std::span<const uint8_t> segment) {
  try {
    LogReader reader(segment);
    reader.problems().keep_quiet();
    while (const std::optional<LogRecord> record = reader.next()) {
      if (const auto* frame = std::get_if<LoggedFrame>(&*record)) reader.read(*frame);
      if (const auto* tensor = std::get_if<LoggedTensor>(&*record)) reader.read(*tensor);
    }
  } catch (const InputError&) {
  }
}

template <typename Header>
void append_header(const Header& header, std::vector<uint8_t>& out) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&header);
  out.insert(out.end(), bytes, bytes + sizeof header);
}

// Checksums would keep a fuzzer out of the index, so this wraps one as a writer would. The payload is two blobs of
// 24 bytes, which is a 4x4 frame.
std::vector<uint8_t> segment_around(std::span<const uint8_t> index) {
  std::vector<uint8_t> body, segment;
  ChunkHeader header{.index_bytes = pack(index, body)};
  for (int i = 0; i < 2; ++i) header.payload_bytes += pack(std::vector<uint8_t>(24), body);
  header.hash = header.hash_of_fields();
  append_header(SegmentHeader{}, segment);
  append_header(header, segment);
  segment.insert(segment.end(), body.begin(), body.end());
  return segment;
}

}  // namespace
}  // namespace camwarp

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  if (as_text(data, size).starts_with("CAMWLOG")) {
    read_all({data, size});
  } else {
    read_all(segment_around({data, size}));
  }
  return 0;
}
