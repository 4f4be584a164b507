#include "selfdrive/bridges/ros/node.h"

#include <algorithm>
#include <cctype>
#include <memory>

#include "common/text.h"
#include "selfdrive/bridges/ros/outgoing.h"

namespace camwarp::ros {
namespace {

constexpr std::string_view kGraphTopic = "ros_discovery_info";
constexpr std::string_view kGraphType = "rmw_dds_common/msg/ParticipantEntitiesInfo";
constexpr int kMessagesKept = 4, kLatchedMessagesKept = 256;
constexpr size_t kMostEndpoints = 256;

struct TypeHash {
  std::string_view type;
  std::string_view hash;
};

// ROS's RIHS01 hashes of these definitions, which it looks for from Iron on.
constexpr auto kTypeHashes = std::to_array<TypeHash>({
    {"sensor_msgs/msg/Image", "d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47"},
    {"sensor_msgs/msg/CompressedImage", "15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a"},
    {"sensor_msgs/msg/CameraInfo", "b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275"},
    {"tf2_msgs/msg/TFMessage", "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"},
    {"diagnostic_msgs/msg/DiagnosticArray", "5a8a36efb05fb25070fa0fb3810290c0e6cd4862b54a8fb975a1ee8dc55a333e"},
    {"rmw_dds_common/msg/ParticipantEntitiesInfo", "e725f4a506958c79f95dd693b965722c57b19cd18e7eff984f49561b93dc985d"},
});

using Qos = std::unique_ptr<dds_qos_t, decltype(&dds_delete_qos)>;

Qos with_user_data(const std::string& text) {
  Qos qos(dds_create_qos(), dds_delete_qos);
  dds_qset_userdata(qos.get(), text.data(), text.size());
  return qos;
}

Qos endpoint_qos(std::string_view type, bool is_reliable, bool is_latched, int depth) {
  const std::string_view hash = std::ranges::find(kTypeHashes, type, &TypeHash::type)->hash;
  Qos qos = with_user_data(fmt::format("typehash=RIHS01_{};", hash));
  dds_qset_reliability(qos.get(), is_reliable ? DDS_RELIABILITY_RELIABLE : DDS_RELIABILITY_BEST_EFFORT, DDS_MSECS(100));
  dds_qset_durability(qos.get(), is_latched ? DDS_DURABILITY_TRANSIENT_LOCAL : DDS_DURABILITY_VOLATILE);
  dds_qset_history(qos.get(), DDS_HISTORY_KEEP_LAST, depth);
  dds_qset_writer_data_lifecycle(qos.get(), /*autodispose=*/false);
  return qos;
}

// sensor_msgs/msg/Image is sensor_msgs::msg::dds_::Image_.
std::string dds_type_name(std::string_view type) {
  return fmt::format("{}::msg::dds_::{}_", type.substr(0, type.find('/')), type.substr(type.rfind('/') + 1));
}

dds_entity_t create_topic(dds_entity_t parent, std::string_view topic, ddsi_sertype*& type) {
  const std::string name = fmt::format("{}{}", topic.starts_with('/') ? "rt" : "", topic);
  const dds_entity_t handle =
      dds_create_topic_sertype(dds_get_participant(parent), name.c_str(), &type, nullptr, nullptr, nullptr);
  if (handle < 0) free_raw_type(type);
  return handle;
}

const std::string& checked_node_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, is_allowed) ||
      (name[0] >= '0' && name[0] <= '9')) {
    refuse("\"{}\" is no node's name: use up to 64 letters, digits and _, and no digit first", printable(name));
  }
  return name;
}

Offer offer_of(const dds_builtintopic_endpoint_t& publisher) {
  Offer offer;
  for (size_t index = 0; index < kTypeNames.size(); ++index) {
    if (dds_type_name(kTypeNames[index]) == publisher.type_name) offer.type = static_cast<Type>(index);
  }
  dds_durability_kind_t durability = DDS_DURABILITY_VOLATILE;
  dds_reliability_kind_t reliability = DDS_RELIABILITY_RELIABLE;
  dds_qget_durability(publisher.qos, &durability);
  dds_qget_reliability(publisher.qos, &reliability, nullptr);
  offer.is_latched = durability != DDS_DURABILITY_VOLATILE && reliability == DDS_RELIABILITY_RELIABLE;
  return offer;
}

EntityId id_of(dds_entity_t entity) {
  dds_guid_t guid{};
  dds_get_guid(entity, &guid);
  return std::to_array(guid.v);
}

std::vector<EntityId> ids_of_children(dds_entity_t parent) {
  std::vector<dds_entity_t> children(kMostEndpoints);
  const dds_return_t count = dds_get_children(parent, children.data(), children.size());
  children.resize(std::min(children.size(), static_cast<size_t>(std::max(count, 0))));
  std::vector<EntityId> ids(children.size());
  std::ranges::transform(children, ids.begin(), id_of);
  return ids;
}

}  // namespace

Entity::Entity(dds_entity_t handle, std::string_view what) : handle_(handle) {
  // Not an InputError: a network that is down at boot will come up, and systemd is to try again.
  if (handle < 0) throw std::runtime_error(fmt::format("cannot {}: {}", what, dds_strretcode(handle)));
}

Topic::Topic(dds_entity_t parent, std::string_view topic, std::string_view type)
    : type_(new_raw_type(dds_type_name(type))),
      entity_(create_topic(parent, topic, type_), fmt::format("use the topic {}", topic)) {}

Reader::Reader(dds_entity_t parent, std::string_view topic, std::string_view type, bool is_latched)
    : topic_(parent, topic, type),
      reader_(dds_create_reader(
                  parent, topic_.get(),
                  endpoint_qos(type, is_latched, is_latched, is_latched ? kLatchedMessagesKept : kMessagesKept).get(),
                  nullptr),
              "subscribe"),
      wait_set_(dds_create_waitset(dds_get_participant(parent)), "wait for messages") {
  dds_waitset_attach(wait_set_.get(), dds_create_readcondition(reader_.get(), DDS_ANY_STATE), 0);
}

void Reader::wait(Timeout timeout) const { dds_waitset_wait(wait_set_.get(), nullptr, 0, DDS_MSECS(timeout.count())); }

Sample Reader::take() const {
  ddsi_serdata* taken = nullptr;
  dds_sample_info_t info;
  while (dds_takecdr(reader_.get(), &taken, 1, &info, DDS_ANY_STATE) == 1) {
    Sample sample(taken);
    if (info.valid_data) return sample;
  }
  return nullptr;
}

Writer::Writer(dds_entity_t parent, std::string_view topic, std::string_view type, bool is_latched)
    : topic_(parent, topic, type),
      writer_(dds_create_writer(parent, topic_.get(), endpoint_qos(type, true, is_latched, 1).get(), nullptr),
              "advertise") {}

bool Writer::has_readers() const {
  dds_publication_matched_status_t status{};
  dds_get_publication_matched_status(writer_.get(), &status);
  return status.current_count > 0;
}

void Writer::write(std::vector<uint8_t> message) const {
  dds_writecdr(writer_.get(), make_sample(topic_.type(), std::move(message)).release());
}

Node::Node(const std::string& name, const Network& network)
    : name_(checked_node_name(name)),
      domain_(dds_create_domain(network.domain, network.cyclone_config.c_str()),
              "join the network; check its interfaces and CYCLONEDDS_URI"),
      participant_(dds_create_participant(network.domain, with_user_data("enclave=/;").get(), nullptr),
                   "join the domain"),
      subscriber_(dds_create_subscriber(participant_.get(), nullptr, nullptr), "subscribe"),
      publisher_(dds_create_publisher(participant_.get(), nullptr, nullptr), "advertise"),
      publications_(dds_create_reader(participant_.get(), DDS_BUILTIN_TOPIC_DCPSPUBLICATION, nullptr, nullptr),
                    "follow the graph"),
      graph_reader_(participant_.get(), kGraphTopic, kGraphType, true),
      graph_writer_(participant_.get(), kGraphTopic, kGraphType, true) {}

void Node::tend() {
  follow_publishers();
  announce();
}

std::map<std::string, Offer> Node::offers() const {
  const std::lock_guard lock(mutex_);
  return offers_;
}

std::optional<Offer> Node::offer(const std::string& topic) const {
  const std::lock_guard lock(mutex_);
  const auto found = offers_.find(topic);
  return found == offers_.end() ? std::nullopt : std::optional(found->second);
}

void Node::follow_publishers() {
  const EntityId own = id_of(participant_.get());
  bool changed = false;
  dds_sample_info_t info;
  for (void* loan = nullptr; dds_take(publications_.get(), &loan, &info, 1, 1) == 1; loan = nullptr) {
    const auto& publisher = *static_cast<const dds_builtintopic_endpoint_t*>(loan);
    if (info.instance_state != DDS_IST_ALIVE) {
      publishers_.erase(info.instance_handle);
    } else if (info.valid_data && std::string_view(publisher.topic_name).starts_with("rt/") &&
               !std::ranges::equal(publisher.participant_key.v, own)) {
      publishers_[info.instance_handle] = {publisher.topic_name + 2, offer_of(publisher)};
    }
    dds_return_loan(publications_.get(), &loan, 1);
    changed = true;
  }
  if (!changed) return;
  std::map<std::string, Offer> offers;
  for (const auto& [handle, publisher] : publishers_) {
    // Of several, one that camwarp can read counts. A reader of latched messages would not hear the others.
    Offer& offer = offers.insert(publisher).first->second;
    if (!offer.type) offer.type = publisher.second.type;
    offer.is_latched &= publisher.second.is_latched;
  }
  const std::lock_guard lock(mutex_);
  offers_ = std::move(offers);
}

// Ids have 24 bytes up to Humble and 16 since, under one type's name, and a node may crash on the other kind. So this
// one says nothing until it has heard which kind the others speak.
void Node::announce() {
  while (const Sample sample = graph_reader_.take()) {
    if (const std::optional<size_t> bytes = graph_id_bytes(bytes_of(sample))) id_bytes_ = bytes;
  }
  if (!id_bytes_) return;
  std::vector<uint8_t> entry = graph_message(*id_bytes_, id_of(participant_.get()), name_,
                                             ids_of_children(subscriber()), ids_of_children(publisher()));
  if (entry == announced_) return;
  announced_ = entry;
  graph_writer_.write(std::move(entry));
}

}  // namespace camwarp::ros
