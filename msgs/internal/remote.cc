#include "msgs/remote.h"

#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "common/log.h"
#include "msgs/internal/remote_access.h"
#include "msgs/internal/wire.h"

namespace camwarp {
namespace {

constexpr int64_t kRefusalLogIntervalNs = 10 * kNsPerSecond;

}  // namespace

struct TensorServer::Impl {
  struct Output {
    std::string topic;
    TensorSubscriber subscriber;
    bool wanted = false;
    bool end_sent = false;
  };

  explicit Impl(const TensorServerOptions& options)
      : socket(Socket::Type::kXpub, server_options(options)), gate(Socket::Type::kRep, {}, &socket) {}

  // ZeroMQ asks here about each client that has proved that it holds a key (RFC 27).
  void answer_gate() {
    while (std::optional<Bytes> part = gate.receive()) {
      std::vector<std::string> request{std::string(text_of(*part))};
      while (gate.more_parts() && (part = gate.receive())) request.emplace_back(text_of(*part));
      request.resize(7);
      const std::string &id = request[1], &peer = request[3], &mechanism = request[5];
      const std::string key = to_z85(bytes_of(request[6]));
      const bool allowed = mechanism == "CURVE" && std::ranges::find(allowed_keys, key) != allowed_keys.end();
      if (!allowed && boottime_ns() >= next_refusal_log_ns) {
        log_warning("refused a client at {}: its key {} is not allowed", peer, key);
        next_refusal_log_ns = boottime_ns() + kRefusalLogIntervalNs;
      }
      for (const std::string_view word :
           std::initializer_list<std::string_view>{"1.0", id, allowed ? "200" : "400", "", ""}) {
        gate.send(bytes_of(word), true);
      }
      gate.send({});
    }
  }

  void hear_clients() {
    std::optional<Bytes> heard;
    for (int i = 0; i < 1024 && (heard = socket.receive()); ++i) {
      if (heard->empty() || (*heard)[0] > kSubscribe) continue;
      const std::string_view topic = text_of(heard->subspan(1));
      const bool subscribes = (*heard)[0] == kSubscribe;
      if (topic.empty()) all_wanted = subscribes;
      for (Output& output : outputs) output.wanted = output.topic == topic ? subscribes : output.wanted;
    }
  }

  void send(const Output& output, Bytes body) {
    socket.send(bytes_of(output.topic), true);
    socket.send(body);
  }

  void forward(Output& output) {
    if (!output.subscriber.receive(tensor, Timeout())) {
      if (output.subscriber.ended() && !std::exchange(output.end_sent, true)) {
        send(output, serialize(Message{.kind = Message::Kind::kEndOfStream}, scratch));
      }
      return;
    }
    output.end_sent = false;
    if ((!output.wanted && !all_wanted) || tensor.info.byte_count() > kMaxInlineBytes) return;
    message.tensor = tensor.info;
    message.stream_id = tensor.info.stream_id;
    message.sequence = tensor.info.sequence;
    message.publish_ns = tensor.info.publish_ns;
    message.lossless = tensor.info.lossless;
    Bytes body;
    const bool whole = tensor.read([&](Bytes bytes) {
      message.data = bytes;
      body = serialize(message, scratch);
    });
    if (whole) send(output, body);
  }

  Socket socket;
  Socket gate;
  std::vector<std::string> allowed_keys;
  int64_t next_refusal_log_ns = 0;
  std::string address;
  std::vector<Output> outputs;
  bool all_wanted = false;
  Readiness readiness;
  SharedTensor tensor;
  Message message{.kind = Message::Kind::kTensor};
  Words scratch;
};

TensorServer::TensorServer(const Bus& bus, const TensorServerOptions& options)
    : impl_(std::make_unique<Impl>(options)) {
  for (const std::filesystem::path& file : options.allowed_clients) {
    for (std::string& key : read_public_keys(file)) impl_->allowed_keys.push_back(std::move(key));
  }
  for (const std::string& output : options.outputs) {
    if (std::ranges::count(options.outputs, output) > 1) refuse("the output \"{}\" is named twice", output);
    impl_->outputs.push_back({remote_topic(output), TensorSubscriber(bus, output)});
    impl_->readiness.watch(impl_->outputs.back().subscriber.fd());
  }
  // Before the port opens: without a gate, ZeroMQ lets every key in.
  impl_->gate.bind("inproc://zeromq.zap.01");
  impl_->address = impl_->socket.bind(parse_tcp_address(options.address).url).substr(std::strlen("tcp://"));
  impl_->readiness.watch(impl_->gate.fd());
  impl_->readiness.watch(impl_->socket.fd());
}

TensorServer::~TensorServer() = default;

const std::string& TensorServer::address() const { return impl_->address; }

void TensorServer::serve(Timeout duration) {
  const Deadline deadline(duration);
  do {
    impl_->answer_gate();
    impl_->hear_clients();
    for (Impl::Output& output : impl_->outputs) impl_->forward(output);
    impl_->readiness.set_raised(impl_->socket.has_input());
  } while (deadline.wait(impl_->readiness.fd()));
}

}  // namespace camwarp
