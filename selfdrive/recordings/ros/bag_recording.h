#pragma once

#include <map>
#include <memory>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/ros/messages.h"

namespace camwarp::ros {

struct BagMessage {
  std::string topic;
  Type type = Type::kImage;
  bool is_ros1 = false;
  int64_t logged_ns = 0;
  std::vector<uint8_t> bytes;

  Serialized serialized() const { return {type, is_ros1, bytes}; }
};

// A bag's containers, which the Python package opens. It is used only on the thread that reads the recording.
class Bag {
 public:
  virtual ~Bag() = default;

  virtual std::string name() const = 0;
  virtual std::vector<std::filesystem::path> files() const = 0;
  // Those that have messages of a Type.
  virtual std::map<std::string, Type> topics() const = 0;
  // Begins at the first message of these topics.
  virtual void select(const std::vector<std::string>& topics) = 0;
  // In the order of logging. Damage that it passes over goes to `problems`.
  virtual std::optional<BagMessage> next(Problems& problems) = 0;
};

// The frames on the topics that the rig names, in the order of their headers' stamps. A rig of one source needs no
// `ros` key for a bag of one camera. Throws InputError, listing the bag's topics, if it has none of the rig's.
std::unique_ptr<Recording> open_bag_recording(std::unique_ptr<Bag> bag, const RecordingOptions& options);

}  // namespace camwarp::ros
