#pragma once

// A ROS 2 node, spoken as plain DDS. Topics go by their ROS names, such as /front/image_raw.

#include <dds/dds.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "msgs/bus.h"
#include "selfdrive/bridges/ros/network.h"
#include "selfdrive/bridges/ros/raw_type.h"
#include "selfdrive/recordings/ros/messages.h"

namespace camwarp::ros {

inline constexpr std::string_view kDiagnosticsType = "diagnostic_msgs/msg/DiagnosticArray";

// Owns a DDS entity. Throws for an error code in its place.
class Entity {
 public:
  Entity(dds_entity_t handle, std::string_view what);
  Entity(const Entity&) = delete;
  ~Entity() { dds_delete(handle_); }

  dds_entity_t get() const { return handle_; }

 private:
  dds_entity_t handle_;
};

class Topic {
 public:
  // `type` is as ROS spells it, such as sensor_msgs/msg/Image.
  Topic(dds_entity_t parent, std::string_view topic, std::string_view type);

  dds_entity_t get() const { return entity_.get(); }
  const ddsi_sertype* type() const { return type_; }

 private:
  ddsi_sertype* type_;
  Entity entity_;
};

// What a topic's publisher sends.
struct Offer {
  std::optional<Type> type;  // Nothing for one that camwarp does not read.
  bool is_latched = false;   // It keeps its last message for readers that come later.

  bool operator==(const Offer&) const = default;
};

// Best effort, which matches every publisher and holds up none; reliable only for what is latched.
class Reader {
 public:
  Reader(dds_entity_t parent, std::string_view topic, std::string_view type, bool is_latched);

  void wait(Timeout timeout) const;
  // The oldest of the few messages that are kept, or null.
  Sample take() const;

 private:
  Topic topic_;
  Entity reader_;
  Entity wait_set_;
};

// Reliable, which matches every reader. It keeps only its last message, and waits for nobody.
class Writer {
 public:
  Writer(dds_entity_t parent, std::string_view topic, std::string_view type, bool is_latched = false);

  bool has_readers() const;
  void write(std::vector<uint8_t> message) const;

 private:
  Topic topic_;
  Entity writer_;
};

class Node {
 public:
  // Throws InputError for a name that ROS does not allow.
  Node(const std::string& name, const Network& network);

  const std::string& name() const { return name_; }
  // The parents of the node's readers and writers.
  dds_entity_t subscriber() const { return subscriber_.get(); }
  dds_entity_t publisher() const { return publisher_.get(); }

  // Follows the other nodes' publishers, and keeps this node's entry in the graph true. Call it often, on one thread.
  void tend();
  // By topic, as of the last tend(). Any thread may ask.
  std::map<std::string, Offer> offers() const;
  std::optional<Offer> offer(const std::string& topic) const;

 private:
  void follow_publishers();
  void announce();

  std::string name_;
  Entity domain_;
  Entity participant_;
  Entity subscriber_;
  Entity publisher_;
  Entity publications_;
  Reader graph_reader_;
  Writer graph_writer_;
  std::optional<size_t> id_bytes_;
  std::vector<uint8_t> announced_;

  std::map<dds_instance_handle_t, std::pair<std::string, Offer>> publishers_;
  mutable std::mutex mutex_;
  std::map<std::string, Offer> offers_;
};

}  // namespace camwarp::ros
