// Another maker's DDS, Fast DDS, as a ROS 2 node would use it. It carries serialised messages, which the tests make and
// read. Run it only in a network namespace of its own. Each line of standard input is one of:
//
//   advertise TOPIC TYPE QOS       QOS is reliable, best_effort or latched; names are DDS's
//   subscribe TOPIC TYPE QOS DIR   each message becomes DIR/0, DIR/1...
//   send TOPIC FILE
//
// It prints "matched TOPIC COUNT" and "writer TOPIC USER_DATA" as things happen, and "sent TOPIC BOOTTIME_NS".

#include <fastdds/dds/domain/DomainParticipant.hpp>
#include <fastdds/dds/domain/DomainParticipantFactory.hpp>
#include <fastdds/dds/domain/DomainParticipantListener.hpp>
#include <fastdds/dds/publisher/DataWriter.hpp>
#include <fastdds/dds/publisher/Publisher.hpp>
#include <fastdds/dds/subscriber/DataReader.hpp>
#include <fastdds/dds/subscriber/SampleInfo.hpp>
#include <fastdds/dds/subscriber/Subscriber.hpp>
#if __has_include(<fastdds/rtps/transport/UDPv4TransportDescriptor.hpp>)
#define FAST_DDS_3
#include <fastdds/rtps/builtin/data/PublicationBuiltinTopicData.hpp>
#include <fastdds/rtps/transport/UDPv4TransportDescriptor.hpp>
#else
#include <fastdds/rtps/transport/UDPv4TransportDescriptor.h>
#endif
#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "common/clock.h"

namespace {

using namespace eprosima::fastdds::dds;
#ifdef FAST_DDS_3
namespace rtps = eprosima::fastdds::rtps;
#else
namespace rtps = eprosima::fastrtps::rtps;
#endif

void say(const std::string& line) { std::cout << line + "\n" << std::flush; }

bool pack(const void* data, rtps::SerializedPayload_t& payload) {
  const auto& bytes = *static_cast<const std::string*>(data);
  std::memcpy(payload.data, bytes.data(), bytes.size());
  payload.length = static_cast<uint32_t>(bytes.size());
  return true;
}

bool unpack(const rtps::SerializedPayload_t& payload, void* data) {
  static_cast<std::string*>(data)->assign(reinterpret_cast<const char*>(payload.data), payload.length);
  return true;
}

uint32_t size_of(const void* data) { return static_cast<uint32_t>(static_cast<const std::string*>(data)->size()); }

class Bytes final : public TopicDataType {
 public:
#ifdef FAST_DDS_3
  explicit Bytes(const std::string& name) {
    set_name(name);
    max_serialized_type_size = 4096;
  }

  bool serialize(const void* data, rtps::SerializedPayload_t& payload, DataRepresentationId_t /*kind*/) override {
    return pack(data, payload);
  }
  bool deserialize(rtps::SerializedPayload_t& payload, void* data) override { return unpack(payload, data); }
  uint32_t calculate_serialized_size(const void* data, DataRepresentationId_t /*kind*/) override {
    return size_of(data);
  }
  void* create_data() override { return new std::string(); }
  void delete_data(void* data) override { delete static_cast<std::string*>(data); }
  bool compute_key(rtps::SerializedPayload_t& /*payload*/, InstanceHandle_t& /*handle*/, bool /*md5*/) override {
    return false;
  }
  bool compute_key(const void* /*data*/, InstanceHandle_t& /*handle*/, bool /*md5*/) override { return false; }
#else
  explicit Bytes(const std::string& name) {
    setName(name.c_str());
    m_typeSize = 4096;
    auto_fill_type_object(false);
    auto_fill_type_information(false);
  }

  bool serialize(void* data, rtps::SerializedPayload_t* payload) override { return pack(data, *payload); }
  bool deserialize(rtps::SerializedPayload_t* payload, void* data) override { return unpack(*payload, data); }
  std::function<uint32_t()> getSerializedSizeProvider(void* data) override {
    return [data] { return size_of(data); };
  }
  void* createData() override { return new std::string(); }
  void deleteData(void* data) override { delete static_cast<std::string*>(data); }
  bool getKey(void* /*data*/, InstanceHandle_t* /*handle*/, bool /*force_md5*/) override { return false; }
#endif
};

class Reporter final : public DomainParticipantListener {
 public:
  void on_publication_matched(DataWriter* writer, const PublicationMatchedStatus& status) override {
    say(fmt::format("matched {} {}", writer->get_topic()->get_name(), status.total_count));
  }
#ifdef FAST_DDS_3
  void on_data_writer_discovery(DomainParticipant* /*participant*/, rtps::WriterDiscoveryStatus /*reason*/,
                                const PublicationBuiltinTopicData& found, bool& /*is_ignored*/) override {
    say_writer(found.topic_name.c_str(), found.user_data.data_vec());
  }
#else
  void on_publisher_discovery(DomainParticipant* /*participant*/, rtps::WriterDiscoveryInfo&& found) override {
    say_writer(found.info.topicName().c_str(), found.info.m_qos.m_userData.data_vec());
  }
#endif

 private:
  static void say_writer(const char* topic, const std::vector<uint8_t>& data) {
    say(fmt::format("writer {} {}", topic, std::string(data.begin(), data.end())));
  }
};

class Saver final : public DataReaderListener {
 public:
  explicit Saver(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void on_data_available(DataReader* reader) override {
    std::string bytes;
    for (SampleInfo info; reader->take_next_sample(&bytes, &info) == ReturnCode_t{};) {
      if (!info.valid_data) continue;
      std::ofstream(folder_ / "partial", std::ios::binary) << bytes;
      std::filesystem::rename(folder_ / "partial", folder_ / std::to_string(count_++));
    }
  }

 private:
  std::filesystem::path folder_;
  int count_ = 0;
};

template <typename Qos>
Qos with_policy(Qos qos, const std::string& policy) {
  qos.reliability().kind = policy == "best_effort" ? BEST_EFFORT_RELIABILITY_QOS : RELIABLE_RELIABILITY_QOS;
  qos.durability().kind = policy == "latched" ? TRANSIENT_LOCAL_DURABILITY_QOS : VOLATILE_DURABILITY_QOS;
  qos.history().depth = 10;
  qos.endpoint().history_memory_policy = rtps::PREALLOCATED_WITH_REALLOC_MEMORY_MODE;
  qos.data_sharing().off();
  return qos;
}

DomainParticipant* join(int domain, Reporter& reporter) {
  const auto udp = std::make_shared<eprosima::fastdds::rtps::UDPv4TransportDescriptor>();
  udp->receiveBufferSize = udp->sendBufferSize = 4 << 20;
  DomainParticipantQos qos;
  qos.transport().use_builtin_transports = false;  // Shared memory would reach outside the namespace.
  qos.transport().user_transports.push_back(udp);
  return DomainParticipantFactory::get_instance()->create_participant(domain, qos, &reporter,
                                                                      StatusMask::publication_matched());
}

}  // namespace

int main(int argc, char** argv) {
  Reporter reporter;
  DomainParticipant* participant = join(argc > 1 ? std::stoi(argv[1]) : 0, reporter);
  Publisher* publisher = participant->create_publisher(PUBLISHER_QOS_DEFAULT, nullptr, StatusMask::none());
  Subscriber* subscriber = participant->create_subscriber(SUBSCRIBER_QOS_DEFAULT, nullptr, StatusMask::none());
  std::map<std::string, Topic*> topics;
  std::map<std::string, DataWriter*> writers;
  for (std::string line; std::getline(std::cin, line);) {
    std::string verb, name, subject, policy, folder;
    std::istringstream(line) >> verb >> name >> subject >> policy >> folder;
    if (verb == "send") {
      std::string bytes(std::filesystem::file_size(subject), '\0');
      std::ifstream(subject, std::ios::binary).read(bytes.data(), std::ssize(bytes));
      const int64_t sent_ns = camwarp::boottime_ns();
      writers.at(name)->write(&bytes);
      say(fmt::format("sent {} {}", name, sent_ns));
      continue;
    }
    if (participant->find_type(subject).empty()) participant->register_type(TypeSupport(new Bytes(subject)));
    Topic*& topic = topics[name];
    if (topic == nullptr) topic = participant->create_topic(name, subject, TOPIC_QOS_DEFAULT);
    if (verb == "advertise") {
      writers[name] =
          publisher->create_datawriter(topic, with_policy(DATAWRITER_QOS_DEFAULT, policy), nullptr, StatusMask::none());
    } else {
      subscriber->create_datareader(topic, with_policy(DATAREADER_QOS_DEFAULT, policy), new Saver(folder));
    }
  }
  std::_Exit(0);
}
