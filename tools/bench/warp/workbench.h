#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/mapping.h"
#include "tests/transforms/named_cases.h"
#include "transforms/backend.h"

namespace camwarp::bench {

// Page-aligned, as ring slots are.
using Tensors = std::vector<Mapping>;
// A way to make all of a case's outputs from one set of frames.
using Method = std::function<void(std::span<const FrameBuffer> frames, Tensors& tensors)>;

// What a method must show before it is timed.
enum class Check : uint8_t {
  kNothing,
  kSameWork,   // On smooth frames its result is the reference's but for rounding.
  kSameBytes,  // On noise.
};

class Workbench;

// Registers the methods of one case. Nothing is built until a benchmark that needs it runs.
class Suite {
 public:
  // Sets the second argument to the size of its plans, if it has any.
  using Maker = std::function<Method(const NamedCase&, size_t& plan_bytes)>;

  explicit Suite(NamedCase work) : work_(std::make_shared<NamedCase>(std::move(work))) {}

  const NamedCase& work() const { return *work_; }
  void add(const std::string& name, Check check, const Maker& make);

  template <typename... Options>
  void add_peer(const std::string& name, Method (*make)(const NamedCase&, Options...), Options... options) {
    add(name, Check::kSameWork, [=](const NamedCase& work, size_t&) { return make(work, options...); });
  }

 private:
  std::shared_ptr<const NamedCase> work_;
  std::shared_ptr<std::shared_ptr<Workbench>> bench_ = std::make_shared<std::shared_ptr<Workbench>>();
};

// Each peer's file has one of these, whose function adds the peer's ways to do a case. A build may leave any out.
struct Peer {
  explicit Peer(void (*add_methods)(Suite&)) { all().push_back(add_methods); }
  static std::vector<void (*)(Suite&)>& all();
};

// From one frame of a set to the next: whole pages, and whole rows where that wastes little.
size_t frame_distance(const FrameLayout& layout);

}  // namespace camwarp::bench
