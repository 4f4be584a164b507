// Every message of the bus. What is accepted must survive being written and read again.

#include <algorithm>

#include "common/error.h"
#include "msgs/internal/wire.h"
#include "tests/fuzz/input.h"

namespace camwarp {
namespace {

template <typename Parsed>
bool accepted(std::span<const uint8_t> bytes, Words& scratch, Parsed& parsed) {
  try {
    parse(bytes, scratch, parsed);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void fuzz_message(std::span<const uint8_t> bytes) {
  Words scratch, first_scratch, second_scratch;
  Message message, again;
  if (!accepted(bytes, scratch, message) || message.kind == Message::Kind::kUnknown) return;
  touch(message.data);
  if (message.kind == Message::Kind::kFrame) message.frame.layout.check(kMaxFrameBytes);
  if (message.kind == Message::Kind::kFrame || message.kind == Message::Kind::kTensor) {
    require(message.payload_bytes() > 0 && (message.data.empty() || message.payload_bytes() <= message.data.size()));
  }
  const std::span<const uint8_t> first = serialize(message, first_scratch);
  Words again_scratch;
  parse(first, again_scratch, again);
  require(std::ranges::equal(first, serialize(again, second_scratch)));
}

}  // namespace
}  // namespace camwarp

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  fuzz_message({data, size});
  Words scratch;
  RingDescription ring;
  Acknowledgement acknowledgement;
  accepted({data, size}, scratch, ring);
  accepted({data, size}, scratch, acknowledgement);
  return 0;
}
