#pragma once

// All that we use of ZeroMQ. Nothing here waits.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "msgs/internal/endpoint.h"
#include "msgs/internal/wait.h"

namespace camwarp {

using Bytes = std::span<const uint8_t>;

inline Bytes bytes_of(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
inline std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// The first byte of what a subscriber sends to its publisher. The first two are ZeroMQ's.
inline constexpr char kUnsubscribe = 0;
inline constexpr char kSubscribe = 1;
inline constexpr char kAcknowledge = 2;

// Keys are in Z85.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};
KeyPair new_key_pair();
// Empty if `secret_key` is no key.
std::string public_key_of(const std::string& secret_key);
std::string to_z85(Bytes binary_key);

class Socket {
 public:
  enum class Type { kXpub, kXsub, kPush, kPull, kRep, kPair };
  struct Options {
    int send_queue = 256;  // Messages for each peer; 0 for no limit.
    int receive_queue = 256;
    int64_t max_message_bytes = 4096;  // A peer that sends a longer one is cut off.
    int linger_ms = 0;
    int reconnect_ms = 10;
    bool every_subscription = false;  // XPUB reports repeated subscriptions too.
    bool own_context = false;
    std::string secret_key;  // Turns CURVE on: as a client with `server_key`, otherwise as the server.
    std::string server_key;
  };

  // With `beside`, the two can meet at inproc:// addresses.
  Socket(Type type, const Options& options, const Socket* beside = nullptr);
  Socket(Socket&&) noexcept;
  ~Socket();

  void bind(SocketFile& file);
  // Returns the address with the port that was chosen.
  std::string bind(const std::string& address);
  void connect(const std::string& address);
  void disconnect(const std::string& address);
  void set_linger_ms(int linger_ms);

  // What cannot be queued is dropped.
  void send(Bytes part, bool more_follow = false);
  // Valid until the next call.
  std::optional<Bytes> receive();
  bool more_parts() const;

  // Signals changes only, and any use of the socket may swallow the signal: ask has_input() before sleeping on it.
  int fd() const;
  bool has_input();

 private:
  friend class Subscription;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// A subscriber's socket that always finds its way back to the publisher. ZeroMQ alone gives up for good on a peer
// that once sent garbage or too long a message.
class Subscription {
 public:
  enum class Handshake { kNone, kSucceeded, kFailed, kKeyRefused };

  Subscription(std::string address, const Socket::Options& options, std::span<const std::string> topics);
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription();

  // The last part of the next message.
  std::optional<Bytes> receive();
  void send(Bytes message) { socket_.send(message); }
  // Call after each round of receive() and send(). Looks after the connection, and says whether input waits.
  bool settle();

  Readiness& readiness() { return readiness_; }
  const Readiness& readiness() const { return readiness_; }
  // Each tells of an event once.
  bool take_stayed_cut() { return std::exchange(stayed_cut_, false); }
  Handshake take_handshake() { return std::exchange(handshake_, Handshake::kNone); }

 private:
  void read_events();

  std::string address_;
  int64_t patience_ns_;
  Socket socket_;
  Socket events_;
  UniqueFd timer_;
  Readiness readiness_;
  bool cut_ = false;
  bool overdue_ = false;
  bool stayed_cut_ = false;
  Handshake handshake_ = Handshake::kNone;
};

}  // namespace camwarp
