#include "msgs/tensors.h"

#include <algorithm>

#include "common/error.h"
#include "msgs/internal/remote_access.h"
#include "msgs/internal/stream_reader.h"
#include "msgs/internal/stream_writer.h"

namespace camwarp {
namespace {

constexpr Timeout kConsumerPatience = std::chrono::seconds(30);

[[nodiscard]] bool copy_out(const SharedTensor& shared, Tensor& tensor) {
  tensor.info = shared.info;
  return shared.read([&](std::span<const uint8_t> bytes) { tensor.bytes.assign(bytes.begin(), bytes.end()); });
}

}  // namespace

struct TensorPublisher::Impl {
  Impl(const Endpoint& endpoint, const StreamWriter::Options& options, const StreamWriter::Slots& slots)
      : writer(endpoint, options, slots), tensor_bytes(slots.payload_bytes), slot_count(slots.count) {}

  StreamWriter writer;
  size_t tensor_bytes;
  int slot_count;
  Message message{.kind = Message::Kind::kTensor};
};

TensorPublisher::TensorPublisher(const Bus& bus, std::string_view output, size_t tensor_bytes, int slots)
    : impl_(std::make_unique<Impl>(
          Endpoint::tensors(bus, output),
          StreamWriter::Options{.name = fmt::format("output \"{}\"", output), .patience = kConsumerPatience},
          StreamWriter::Slots{tensor_bytes, slots})) {}

TensorPublisher::TensorPublisher(TensorPublisher&&) noexcept = default;
TensorPublisher::~TensorPublisher() = default;

std::span<uint8_t> TensorPublisher::begin() { return impl_->writer.begin(); }

void TensorPublisher::publish(TensorInfo& info) {
  if (info.byte_count() != impl_->tensor_bytes) {
    refuse("the shape and type of a tensor make {} bytes, not {}", info.byte_count(), impl_->tensor_bytes);
  }
  Message& message = impl_->message;
  message.lossless = info.lossless;
  std::swap(message.tensor, info);  // A copy would allocate whenever there are more sources than last time.
  impl_->writer.publish(message);
  std::swap(message.tensor, info);
  info.stream_id = message.stream_id;
  info.sequence = message.sequence;
  info.publish_ns = message.publish_ns;
}

void TensorPublisher::restart(size_t tensor_bytes) {
  impl_->writer.restart({tensor_bytes, impl_->slot_count});
  impl_->tensor_bytes = tensor_bytes;
}

std::span<const uint8_t> TensorPublisher::earlier(int age) const { return impl_->writer.earlier(age); }
bool TensorPublisher::wait_for_room(Timeout timeout) { return impl_->writer.wait_for_room(timeout); }
bool TensorPublisher::wait_until_read(Timeout timeout) { return impl_->writer.wait_until_read(timeout); }
bool TensorPublisher::finish(Timeout timeout) { return impl_->writer.finish(timeout); }
bool TensorPublisher::wait_for_watchers(Timeout timeout) { return impl_->writer.wait_for_watchers(timeout); }
bool TensorPublisher::has_readers() { return impl_->writer.has_readers(); }
int TensorPublisher::fd() const { return impl_->writer.fd(); }

struct TensorSubscriber::Impl {
  template <typename... Arguments>
  explicit Impl(const Arguments&... arguments) : reader(arguments...) {}

  void release_last() {
    if (unacknowledged_sequence != 0) reader.acknowledge(last_stream_id, std::exchange(unacknowledged_sequence, 0));
  }

  StreamReader reader;
  SharedTensor shared;
  uint64_t last_stream_id = 0;
  uint64_t unacknowledged_sequence = 0;
};

TensorSubscriber::TensorSubscriber(const Bus& bus, std::string_view output, const TensorSubscriberOptions& options)
    : impl_(std::make_unique<Impl>(Endpoint::tensors(bus, output),
                                   StreamReader::Options{.kind = Message::Kind::kTensor,
                                                         .delivery = options.delivery,
                                                         .receive_inline = options.receive_inline,
                                                         .max_age = options.max_age})) {}

TensorSubscriber::TensorSubscriber(const RemoteBus& remote, std::string_view output,
                                   const TensorSubscriberOptions& options)
    : impl_(std::make_unique<Impl>(parse_tcp_address(remote.address).url, remote_topic(output), client_options(remote),
                                   StreamReader::Options{.kind = Message::Kind::kTensor,
                                                         .delivery = options.delivery,
                                                         .receive_inline = true,
                                                         .max_age = options.max_age})) {}

TensorSubscriber::TensorSubscriber(TensorSubscriber&&) noexcept = default;
TensorSubscriber::~TensorSubscriber() = default;

bool TensorSubscriber::receive(SharedTensor& tensor, Timeout timeout) {
  impl_->release_last();
  const Message* message = impl_->reader.next(Deadline(timeout), tensor.slot_);
  if (message == nullptr) return false;
  tensor.slot_.bytes = tensor.slot_.bytes.first(message->tensor.byte_count());
  tensor.info = message->tensor;
  tensor.info.stream_id = impl_->last_stream_id = message->stream_id;
  tensor.info.sequence = message->sequence;
  tensor.info.publish_ns = message->publish_ns;
  tensor.info.lossless = message->lossless;
  if (message->lossless) impl_->unacknowledged_sequence = message->sequence;
  return true;
}

bool TensorSubscriber::receive(Tensor& tensor, Timeout timeout) {
  const Deadline deadline(timeout);
  while (receive(impl_->shared, deadline.left())) {
    const bool whole = copy_out(impl_->shared, tensor);
    impl_->release_last();
    if (whole) return true;
    impl_->reader.count_overwritten();
    if (deadline.left() == Timeout()) break;
  }
  return false;
}

int TensorSubscriber::fd() const { return impl_->reader.fd(); }
bool TensorSubscriber::ended() const { return impl_->reader.ended(); }
bool TensorSubscriber::has_publisher() const { return impl_->reader.has_publisher(); }
const StreamCounts& TensorSubscriber::counts() const { return impl_->reader.counts(); }

SetSubscriber::SetSubscriber(const Bus& bus, const std::vector<std::string>& outputs,
                             const TensorSubscriberOptions& options)
    : SetSubscriber([&] {
        std::vector<TensorSubscriber> members;
        for (const std::string& output : outputs) members.emplace_back(bus, output, options);
        return members;
      }()) {}

SetSubscriber::SetSubscriber(std::vector<TensorSubscriber> members)
    : members_(std::move(members)), heads_(members_.size()), has_head_(members_.size()) {
  if (members_.empty()) refuse("a set needs at least one output");
}

// A member whose head has grown old while it waited, or can no longer find its partners.
std::optional<size_t> SetSubscriber::straggler() const {
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (members_[i].impl_->reader.is_stale(heads_[i].info.publish_ns, heads_[i].info.lossless)) return i;
  }
  const TensorInfo& first = heads_[0].info;
  for (size_t i = 1; i < heads_.size(); ++i) {
    const TensorInfo& other = heads_[i].info;
    if (other.run_id != first.run_id) return other.publish_ns < first.publish_ns ? i : 0;
    if (first.set.empty() || other.set != first.set) {
      refuse("the outputs \"{}\" and \"{}\" are not in one set. List them under `sets` in the rig.", first.output,
             other.output);
    }
    if (other.set_number != first.set_number) return other.set_number < first.set_number ? i : 0;
  }
  return std::nullopt;
}

bool SetSubscriber::receive(std::vector<Tensor>& tensors, Timeout timeout) {
  const Deadline deadline(timeout);
  tensors.resize(members_.size());
  for (int late_rounds = 0; late_rounds <= kMaxSlots; late_rounds += deadline.left() == Timeout() ? 1 : 0) {
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!has_head_[i] && !members_[i].receive(heads_[i], deadline.left())) {
        if (members_[i].ended()) look_for_ends();
        return false;
      }
      has_head_[i] = true;
    }
    if (const std::optional<size_t> behind = straggler()) {
      drop_head(*behind);
      continue;
    }
    bool whole = true;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!copy_out(heads_[i], tensors[i])) {
        members_[i].impl_->reader.count_overwritten();
        whole = false;
      }
      members_[i].impl_->release_last();
      has_head_[i] = false;
    }
    if (whole) return true;
  }
  return false;
}

void SetSubscriber::drop_head(size_t member) {
  has_head_[member] = false;
  ++unpaired_;
}

// Once one output has ended, nobody waits on the others, but the daemon wants to hear that their ends were seen.
void SetSubscriber::look_for_ends() {
  for (size_t i = 0; i < members_.size(); ++i) {
    if (members_[i].ended() || has_head_[i]) continue;
    has_head_[i] = members_[i].receive(heads_[i], Timeout());
  }
}

bool SetSubscriber::ended() const { return std::ranges::any_of(members_, &TensorSubscriber::ended); }
bool SetSubscriber::has_publisher() const { return std::ranges::all_of(members_, &TensorSubscriber::has_publisher); }

}  // namespace camwarp
