#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "msgs/messages.h"
#include "msgs/stream.h"

namespace [[gnu::visibility("default")]] camwarp {

class TensorPublisher {
 public:
  // Throws InputError for a bad name, or if `output` already has a publisher.
  TensorPublisher(const Bus& bus, std::string_view output, size_t tensor_bytes, int slots = 8);
  TensorPublisher(TensorPublisher&&) noexcept;
  ~TensorPublisher();

  // Withdraws the oldest tensor and returns its slot to fill, page-aligned. Until publish() it returns the same slot,
  // so a spoilt tensor is simply not published. Never waits.
  std::span<uint8_t> begin();
  // Sets stream_id, sequence and publish_ns in `info` and publishes the slot. Set `info.lossless` if its frames were.
  void publish(TensorInfo& info);

  // Begins a new stream in a new ring. Consumers stay connected, but may lose what they have not read yet.
  void restart(size_t tensor_bytes);

  // The tensor published `age` tensors ago, from 1 to `slots` - 1; empty if there is none.
  std::span<const uint8_t> earlier(int age) const;

  // For lossless runs, before begin(): true once every kEvery consumer that has been started is subscribed and has
  // finished with that slot. One that makes no progress for 30 s is left behind, with a warning.
  [[nodiscard]] bool wait_for_room(Timeout timeout = {});
  // True once they have finished with every tensor.
  [[nodiscard]] bool wait_until_read(Timeout timeout);
  // Marks the end of a stream; more tensors may follow. True once those consumers have seen it and finished.
  // May be called again to go on waiting.
  bool finish(Timeout timeout = {});
  // For a publisher that lives only as long as its stream. True once the kNewest consumers that have been started are
  // subscribed too or, after finish(), have seen the end. They may never look, so do not wait for long.
  [[nodiscard]] bool wait_for_watchers(Timeout timeout);
  // Whether any consumer is subscribed, or has been started and soon will be.
  bool has_readers();
  // For poll(), only while wait_for_room() or finish() says false: readable when it is worth asking again. Ask each
  // second in any case.
  int fd() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// A tensor of the caller's own. Receiving into the same one again reuses its storage.
struct Tensor {
  TensorInfo info;
  std::vector<uint8_t> bytes;
};

// A tensor still in the daemon's ring.
class SharedTensor {
 public:
  TensorInfo info;

  // Calls `use(bytes)`. False if the daemon overwrote them meanwhile: whatever `use` made must be thrown away.
  template <typename Use>
  [[nodiscard]] bool read(Use&& use) const {
    if (!slot_.intact()) return false;
    use(slot_.bytes);
    return slot_.intact();
  }

 private:
  friend class TensorSubscriber;
  FrameBuffer slot_;
};

// A `camwarp serve` on another computer.
struct RemoteBus {
  std::string address;  // HOST:PORT
  // Files from `camwarp keygen`. Both or, for a server on loopback that has none, neither.
  std::filesystem::path server_public_key;
  std::filesystem::path client_secret_key;
};

struct TensorSubscriberOptions {
  // kEvery acknowledges a tensor when the next is asked for.
  Delivery delivery = Delivery::kNewest;
  // Tensors published longer ago are dropped as stale; zero for no limit. Not for lossless streams. Over TCP, age
  // counts from when the quickest tensor so far would have come.
  Timeout max_age{1000};
  // Has the bytes sent in the messages, and maps no ring. Such a reader paces nothing.
  bool receive_inline = false;
};

// Follows an output through the daemon's starts and restarts.
class TensorSubscriber {
 public:
  TensorSubscriber(const Bus& bus, std::string_view output, const TensorSubscriberOptions& options = {});
  TensorSubscriber(const RemoteBus& remote, std::string_view output, const TensorSubscriberOptions& options = {});
  TensorSubscriber(TensorSubscriber&&) noexcept;
  ~TensorSubscriber();

  // Copies a tensor out; it is never torn. False at the timeout, or on coming to the end of a stream.
  [[nodiscard]] bool receive(Tensor& tensor, Timeout timeout);
  // The same without the copy.
  [[nodiscard]] bool receive(SharedTensor& tensor, Timeout timeout);

  // For poll(): readable for as long as receive() has work to do.
  int fd() const;
  // receive() has come to the end of a replay. A later tensor clears it.
  bool ended() const;
  // Whether a daemon holds this output at this moment: false after its death. Always true for a remote bus.
  bool has_publisher() const;
  const StreamCounts& counts() const;

 private:
  friend class SetSubscriber;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Reads several outputs of one set, and hands them out only together.
class SetSubscriber {
 public:
  SetSubscriber(const Bus& bus, const std::vector<std::string>& outputs, const TensorSubscriberOptions& options = {});
  explicit SetSubscriber(std::vector<TensorSubscriber> members);

  // Copies out one tensor for each output, in their order, all of one set number. False at the timeout, or on coming
  // to the end of a stream. Throws InputError if there are several outputs and they are not of one set.
  [[nodiscard]] bool receive(std::vector<Tensor>& tensors, Timeout timeout);

  bool ended() const;
  bool has_publisher() const;
  const std::vector<TensorSubscriber>& members() const { return members_; }
  // Tensors dropped because their partners never came.
  uint64_t unpaired() const { return unpaired_; }

 private:
  std::optional<size_t> straggler() const;
  void drop_head(size_t member);
  void look_for_ends();

  std::vector<TensorSubscriber> members_;
  std::vector<SharedTensor> heads_;
  std::vector<bool> has_head_;
  uint64_t unpaired_ = 0;
};

}  // namespace camwarp
