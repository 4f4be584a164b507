#include "selfdrive/bridges/ros/raw_type.h"

#include <dds/ddsi/ddsi_serdata.h>
#include <dds/ddsi/q_radmin.h>

#include <algorithm>
#include <cstring>

namespace camwarp::ros {
namespace {

struct RawSample : ddsi_serdata {
  RawSample(const ddsi_sertype* of_type, ddsi_serdata_kind of_kind) : ddsi_serdata{} {
    ddsi_serdata_init(this, of_type, of_kind);
  }

  std::vector<uint8_t> bytes;
};

const std::vector<uint8_t>& stored(const ddsi_serdata* sample) { return static_cast<const RawSample*>(sample)->bytes; }

// Fragments come in order, and may overlap.
ddsi_serdata* from_fragments(const ddsi_sertype* type, ddsi_serdata_kind kind, const nn_rdata* fragment,
                             size_t size) noexcept {
  auto* sample = new RawSample(type, kind);
  std::vector<uint8_t>& bytes = sample->bytes;
  bytes.reserve(size);
  for (; fragment != nullptr && fragment->min <= bytes.size(); fragment = fragment->nextfrag) {
    const size_t end = std::min<size_t>(fragment->maxp1, size);
    if (end <= bytes.size()) continue;
    const uint8_t* payload = NN_RMSG_PAYLOADOFF(fragment->rmsg, NN_RDATA_PAYLOAD_OFF(fragment));
    bytes.insert(bytes.end(), payload + (bytes.size() - fragment->min), payload + (end - fragment->min));
  }
  return sample;
}

ddsi_serdata* from_pieces(const ddsi_sertype* type, ddsi_serdata_kind kind, ddsrt_msg_iovlen_t count,
                          const ddsrt_iovec_t* pieces, size_t /*size*/) noexcept {
  auto* sample = new RawSample(type, kind);
  for (const ddsrt_iovec_t& piece : std::span(pieces, count)) {
    const auto* first = static_cast<const uint8_t*>(piece.iov_base);
    sample->bytes.insert(sample->bytes.end(), first, first + piece.iov_len);
  }
  return sample;
}

// ROS messages have no keys, so every key is empty and equal.
ddsi_serdata* empty_key(const ddsi_sertype* type) { return new RawSample(type, SDK_KEY); }

const ddsi_serdata_ops kSampleOperations = [] {
  ddsi_serdata_ops ops{};
  ops.free = [](ddsi_serdata* sample) { delete static_cast<RawSample*>(sample); };
  ops.get_size = [](const ddsi_serdata* sample) { return static_cast<uint32_t>(stored(sample).size()); };
  ops.from_ser = from_fragments;
  ops.from_ser_iov = from_pieces;
  ops.to_ser = [](const ddsi_serdata* sample, size_t offset, size_t size, void* target) {
    std::memcpy(target, stored(sample).data() + offset, size);
  };
  ops.to_ser_ref = [](const ddsi_serdata* sample, size_t offset, size_t size, ddsrt_iovec_t* piece) {
    *piece = {const_cast<uint8_t*>(stored(sample).data()) + offset, size};
    return ddsi_serdata_ref(sample);
  };
  ops.to_ser_unref = [](ddsi_serdata* sample, const ddsrt_iovec_t*) { ddsi_serdata_unref(sample); };
  ops.eqkey = [](const ddsi_serdata*, const ddsi_serdata*) { return true; };
  ops.from_keyhash = [](const ddsi_sertype* type, const ddsi_keyhash*) { return empty_key(type); };
  ops.get_keyhash = [](const ddsi_serdata*, ddsi_keyhash* hash, bool) { *hash = {}; };
  ops.to_untyped = [](const ddsi_serdata* sample) {
    ddsi_serdata* key = empty_key(sample->type);
    key->type = nullptr;
    return key;
  };
  ops.print = [](const ddsi_sertype*, const ddsi_serdata*, char* text, size_t) {
    text[0] = '\0';
    return size_t{0};
  };
  return ops;
}();

// Those left out serve only dds_read(), dds_take() and dds_write(), which are never called with this type.
const ddsi_sertype_ops kTypeOperations = [] {
  ddsi_sertype_ops ops{};
  ops.version = ddsi_sertype_v0;
  ops.free = free_raw_type;
  ops.equal = [](const ddsi_sertype*, const ddsi_sertype*) { return true; };
  ops.hash = [](const ddsi_sertype*) { return uint32_t{0}; };
  return ops;
}();

}  // namespace

void DropSample::operator()(ddsi_serdata* sample) const { ddsi_serdata_unref(sample); }

ddsi_sertype* new_raw_type(const std::string& name) {
  auto* type = new ddsi_sertype{};
  ddsi_sertype_init(type, name.c_str(), &kTypeOperations, &kSampleOperations, /*topickind_no_key=*/true);
  return type;
}

void free_raw_type(ddsi_sertype* type) {
  ddsi_sertype_fini(type);
  delete type;
}

Sample make_sample(const ddsi_sertype* type, std::vector<uint8_t> bytes) {
  auto* sample = new RawSample(type, SDK_DATA);
  sample->bytes = std::move(bytes);
  sample->bytes.resize((sample->bytes.size() + 3) / 4 * 4);  // Cyclone sends whole words.
  return Sample(sample);
}

std::span<const uint8_t> bytes_of(const Sample& sample) { return stored(sample.get()); }

}  // namespace camwarp::ros
