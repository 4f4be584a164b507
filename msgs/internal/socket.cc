#include "msgs/internal/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <zmq.hpp>

#include <array>
#include <cstring>
#include <mutex>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kKeyChars = 40;
constexpr int kHandshakeEvents = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                                 ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;

// A forked child has the parent's context but not its threads, so ending it there would wait for ever.
std::shared_ptr<zmq::context_t> new_context() {
  return {new zmq::context_t, [maker = ::getpid()](zmq::context_t* context) {
            if (maker == ::getpid()) delete context;
          }};
}

// One I/O thread for the process. It ends with the last socket, which flushes what that still had to send.
std::shared_ptr<zmq::context_t> shared_context() {
  static std::mutex mutex;
  static std::weak_ptr<zmq::context_t> current;
  static pid_t maker = 0;
  const std::lock_guard lock(mutex);
  std::shared_ptr<zmq::context_t> context = maker == ::getpid() ? current.lock() : nullptr;
  if (!context) {
    current = context = new_context();
    maker = ::getpid();
  }
  return context;
}

// Even calls that do not wait can be interrupted.
template <typename Call>
auto despite_signals(Call call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

zmq::socket_type zmq_type(Socket::Type type) {
  switch (type) {
    case Socket::Type::kXpub:
      return zmq::socket_type::xpub;
    case Socket::Type::kXsub:
      return zmq::socket_type::xsub;
    case Socket::Type::kPush:
      return zmq::socket_type::push;
    case Socket::Type::kPull:
      return zmq::socket_type::pull;
    case Socket::Type::kRep:
      return zmq::socket_type::rep;
    case Socket::Type::kPair:
      break;
  }
  return zmq::socket_type::pair;
}

}  // namespace

KeyPair new_key_pair() {
  std::array<char, kKeyChars + 1> public_key{}, secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) throw_errno("cannot make a CURVE key");
  return {public_key.data(), secret_key.data()};
}

std::string public_key_of(const std::string& secret_key) {
  std::array<char, kKeyChars + 1> public_key{};
  if (std::strlen(secret_key.c_str()) != kKeyChars) return "";
  return zmq_curve_public(public_key.data(), secret_key.c_str()) == 0 ? public_key.data() : "";
}

std::string to_z85(Bytes binary_key) {
  std::array<char, kKeyChars + 1> text{};
  if (binary_key.size() == kKeyBytes) zmq_z85_encode(text.data(), binary_key.data(), kKeyBytes);
  return text.data();
}

struct Socket::Impl {
  std::shared_ptr<zmq::context_t> context;
  zmq::socket_t socket;
  zmq::message_t received;
};

Socket::Socket(Type type, const Options& options, const Socket* beside) : impl_(std::make_unique<Impl>()) {
  impl_->context = beside != nullptr ? beside->impl_->context : options.own_context ? new_context() : shared_context();
  zmq::socket_t& socket = impl_->socket = zmq::socket_t(*impl_->context, zmq_type(type));
  socket.set(zmq::sockopt::linger, options.linger_ms);
  socket.set(zmq::sockopt::sndhwm, options.send_queue);
  socket.set(zmq::sockopt::rcvhwm, options.receive_queue);
  socket.set(zmq::sockopt::maxmsgsize, options.max_message_bytes);
  socket.set(zmq::sockopt::reconnect_ivl, options.reconnect_ms);
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 2);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, 1);
  if (options.every_subscription) socket.set(zmq::sockopt::xpub_verbose, true);
  if (options.secret_key.empty()) return;
  socket.set(zmq::sockopt::curve_secretkey, options.secret_key);
  if (options.server_key.empty()) {
    socket.set(zmq::sockopt::curve_server, true);
    socket.set(zmq::sockopt::zap_domain, "camwarp");
  } else {
    socket.set(zmq::sockopt::curve_publickey, public_key_of(options.secret_key));
    socket.set(zmq::sockopt::curve_serverkey, options.server_key);
  }
}

Socket::Socket(Socket&&) noexcept = default;
Socket::~Socket() = default;

void Socket::bind(SocketFile& file) {
  // Our own listener has the right permissions from the start, and ZeroMQ then unlinks nothing.
  const UniqueFd listener = file.listen(SOCK_STREAM);
  const int handed_over = ::fcntl(listener.get(), F_DUPFD_CLOEXEC, 0);
  if (handed_over < 0) throw_errno("cannot listen at " + file.path());
  impl_->socket.set(zmq::sockopt::use_fd, handed_over);
  despite_signals([&] { impl_->socket.bind("ipc://" + file.path()); });
}

std::string Socket::bind(const std::string& address) {
  try {
    impl_->socket.set(zmq::sockopt::ipv6, address.find('[') != std::string::npos);
    despite_signals([&] { impl_->socket.bind(address); });
    return impl_->socket.get(zmq::sockopt::last_endpoint);
  } catch (const zmq::error_t& error) {
    refuse("cannot listen at {}: {}", address, error.what());
  }
}

void Socket::connect(const std::string& address) {
  try {
    impl_->socket.set(zmq::sockopt::ipv6, address.find('[') != std::string::npos);
    despite_signals([&] { impl_->socket.connect(address); });
  } catch (const zmq::error_t& error) {
    refuse("cannot connect to {}: {}", address, error.what());
  }
}

void Socket::disconnect(const std::string& address) {
  // It is no error that ZeroMQ has already forgotten the address.
  while (zmq_disconnect(impl_->socket.handle(), address.c_str()) != 0 && errno == EINTR) continue;
}

void Socket::set_linger_ms(int linger_ms) {
  zmq_setsockopt(impl_->socket.handle(), ZMQ_LINGER, &linger_ms, sizeof(int));
}

void Socket::send(Bytes part, bool more_follow) {
  const zmq::send_flags flags =
      zmq::send_flags::dontwait | (more_follow ? zmq::send_flags::sndmore : zmq::send_flags::none);
  (void)despite_signals([&] { return impl_->socket.send(zmq::buffer(part.data(), part.size()), flags); });
}

std::optional<Bytes> Socket::receive() {
  if (!despite_signals([&] { return impl_->socket.recv(impl_->received, zmq::recv_flags::dontwait); })) return {};
  return Bytes(impl_->received.data<uint8_t>(), impl_->received.size());
}

bool Socket::more_parts() const { return impl_->received.more(); }

int Socket::fd() const { return impl_->socket.get(zmq::sockopt::fd); }

bool Socket::has_input() {
  return (despite_signals([&] { return impl_->socket.get(zmq::sockopt::events); }) & ZMQ_POLLIN) != 0;
}

Subscription::Subscription(std::string address, const Socket::Options& options, std::span<const std::string> topics)
    : address_(std::move(address)),
      patience_ns_(5 * options.reconnect_ms * kNsPerMs),
      socket_(Socket::Type::kXsub, options),
      // The I/O thread would block on a full queue of events.
      events_(Socket::Type::kPair, {.receive_queue = 0}, &socket_),
      timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) {
  if (!timer_) throw_errno("cannot make a timer");
  const std::string events_address = fmt::format("inproc://events-{}", random_id());
  if (zmq_socket_monitor(socket_.impl_->socket.handle(), events_address.c_str(),
                         ZMQ_EVENT_CONNECTED | ZMQ_EVENT_DISCONNECTED | kHandshakeEvents) != 0) {
    throw_errno("cannot watch a socket");
  }
  events_.connect(events_address);
  for (const int fd : {socket_.fd(), events_.fd(), timer_.get()}) readiness_.watch(fd);
  for (const std::string& topic : topics) socket_.send(bytes_of(kSubscribe + topic));
  socket_.connect(address_);
  readiness_.set_raised(settle());
}

Subscription::~Subscription() { zmq_socket_monitor(socket_.impl_->socket.handle(), nullptr, 0); }

std::optional<Bytes> Subscription::receive() {
  std::optional<Bytes> part = socket_.receive();
  while (part && socket_.more_parts()) part = socket_.receive();
  return part;
}

void Subscription::read_events() {
  while (const std::optional<Bytes> part = events_.receive()) {
    uint16_t event = 0;
    if (!events_.more_parts() || part->size() < sizeof event) continue;  // The second part is the address.
    std::memcpy(&event, part->data(), sizeof event);
    if ((event & kHandshakeEvents) != 0) {
      handshake_ = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED     ? Handshake::kSucceeded
                   : event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH ? Handshake::kKeyRefused
                                                              : Handshake::kFailed;
      continue;  // A failure is followed by a disconnection.
    }
    cut_ = event != ZMQ_EVENT_CONNECTED;
    overdue_ = false;
    const int64_t delay_ns = cut_ ? patience_ns_ : 0;
    const itimerspec once{.it_value = {.tv_sec = delay_ns / kNsPerSecond, .tv_nsec = delay_ns % kNsPerSecond}};
    ::timerfd_settime(timer_.get(), 0, &once, nullptr);
  }
}

bool Subscription::settle() {
  read_events();
  if (uint64_t expiries = 0; cut_ && ::read(timer_.get(), &expiries, sizeof expiries) > 0) overdue_ = true;
  // Connecting afresh throws away what is queued, so it waits until that has been read.
  if (overdue_ && !socket_.has_input()) {
    socket_.disconnect(address_);
    socket_.connect(address_);
    cut_ = overdue_ = false;
    stayed_cut_ = true;
  }
  return socket_.has_input();
}

}  // namespace camwarp
