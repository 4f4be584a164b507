#pragma once

// A DDS type whose samples are their serialised bytes, so that camwarp's own parser is the only one that reads them.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct ddsi_serdata;
struct ddsi_sertype;

namespace camwarp::ros {

struct DropSample {
  void operator()(ddsi_serdata* sample) const;
};
using Sample = std::unique_ptr<ddsi_serdata, DropSample>;

// For dds_create_topic_sertype(), which takes it over if it succeeds. Otherwise call free_raw_type().
ddsi_sertype* new_raw_type(const std::string& name);
void free_raw_type(ddsi_sertype* type);

Sample make_sample(const ddsi_sertype* type, std::vector<uint8_t> bytes);
std::span<const uint8_t> bytes_of(const Sample& sample);

}  // namespace camwarp::ros
