#pragma once

// Tensors to another computer. TensorSubscriber(RemoteBus, ...) is the other end.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "msgs/bus.h"

namespace [[gnu::visibility("default")]] camwarp {

// Writes STEM.key, which only its owner can read, and STEM.pub. Throws InputError rather than replace either.
void write_key_pair(const std::filesystem::path& stem);

struct TensorServerOptions {
  std::string address;  // IP:PORT; port 0 takes a free one.
  std::vector<std::string> outputs;
  std::filesystem::path secret_key;
  std::vector<std::filesystem::path> allowed_clients;  // .pub files, or several of them joined.
  // Serves without keys, to every user of this computer. On loopback only.
  bool no_keys = false;
};

// Reads outputs from a bus as any consumer does, and sends the newest tensors on over TCP. Nothing flows back.
class TensorServer {
 public:
  // Throws InputError, before it listens, unless it has keys or may do without.
  TensorServer(const Bus& bus, const TensorServerOptions& options);
  ~TensorServer();

  // IP:PORT, with the port that was taken.
  const std::string& address() const;
  void serve(Timeout duration);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
