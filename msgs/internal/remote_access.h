#pragma once

// Addresses and keys: who may talk to whom over TCP.

#include "msgs/internal/socket.h"
#include "msgs/remote.h"
#include "msgs/tensors.h"

namespace camwarp {

struct TcpAddress {
  std::string url;  // For ZeroMQ.
  bool is_loopback = false;
};

// HOST:PORT or [IPV6]:PORT, with or without tcp://. Throws InputError for anything else.
TcpAddress parse_tcp_address(std::string_view text);

// The first part of each message over TCP. It ends in a colon because topics match by prefix.
std::string remote_topic(std::string_view output);

// These throw InputError for a file that holds anything else, the other kind of key included.
std::vector<std::string> read_public_keys(const std::filesystem::path& path);
std::string read_secret_key(const std::filesystem::path& path);

// These throw InputError for an address off loopback without keys. They open no socket.
Socket::Options server_options(const TensorServerOptions& options);
Socket::Options client_options(const RemoteBus& remote);

}  // namespace camwarp
