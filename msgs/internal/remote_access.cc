#include "msgs/internal/remote_access.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <charconv>
#include <cstring>
#include <sstream>

#include "common/error.h"
#include "common/files.h"

namespace camwarp {
namespace {

constexpr std::string_view kPublicLabel = "camwarp-public-key";
constexpr std::string_view kSecretLabel = "camwarp-secret-key";

// Each line is a label, a key and an optional remark; or is blank; or starts with #.
std::vector<std::string> read_keys(const std::filesystem::path& path, std::string_view wanted_label) {
  std::string text = read_file(path, 1 << 20);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::istringstream lines(text);
  std::vector<std::string> keys;
  int number = 0;
  for (std::string line; ++number, std::getline(lines, line);) {
    std::string label, key;
    std::istringstream(line) >> label >> key;
    if (label.empty() || label[0] == '#') continue;
    // Any 32 bytes are a key of either kind, so this checks the spelling of a public one too.
    if (label != wanted_label || public_key_of(key).empty()) {
      refuse("{}:{}: expected \"{} KEY\", as in the {} file from `camwarp keygen`", path.string(), number, wanted_label,
             wanted_label == kPublicLabel ? ".pub" : ".key");
    }
    keys.push_back(key);
  }
  if (keys.empty()) refuse("{} holds no key. Make one with `camwarp keygen`.", path.string());
  return keys;
}

std::string read_one_key(const std::filesystem::path& path, std::string_view label) {
  const std::vector<std::string> keys = read_keys(path, label);
  if (keys.size() > 1) refuse("{} holds {} keys where one is needed", path.string(), keys.size());
  return keys[0];
}

void write_new_file(const std::string& path, const std::string& text, mode_t mode) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) refuse("cannot create {}: {}", path, std::strerror(errno));
  if (::write(file.get(), text.data(), text.size()) != std::ssize(text) || ::fsync(file.get()) != 0) {
    ::unlink(path.c_str());
    throw_errno("cannot write " + path);
  }
}

}  // namespace

TcpAddress parse_tcp_address(std::string_view text) {
  if (text.starts_with("tcp://")) text.remove_prefix(6);
  const size_t colon = text.rfind(':');
  std::string host(text.substr(0, colon));
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(colon == std::string_view::npos ? end : text.data() + colon + 1, end, port);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  // ZeroMQ gives a semicolon a meaning of its own.
  if (parsed.ec != std::errc() || parsed.ptr != end || host.empty() ||
      host.find_first_of(bracketed ? ";/ " : ";/ :") != std::string::npos) {
    refuse("\"{}\" is not an address of the form HOST:PORT, such as 127.0.0.1:7450", text);
  }
  if (host == "localhost") host = "127.0.0.1";
  in_addr v4{};
  in6_addr v6{};
  const bool is_loopback =
      bracketed ? ::inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6)
                : ::inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == 127;
  return {fmt::format("tcp://{}:{}", host, port), is_loopback};
}

std::string remote_topic(std::string_view output) {
  check_name("output", output);
  return fmt::format("{}:", output);
}

std::vector<std::string> read_public_keys(const std::filesystem::path& path) { return read_keys(path, kPublicLabel); }
std::string read_secret_key(const std::filesystem::path& path) { return read_one_key(path, kSecretLabel); }

Socket::Options client_options(const RemoteBus& remote) {
  Socket::Options options{.reconnect_ms = 200};
  if (remote.server_public_key.empty() && remote.client_secret_key.empty() &&
      parse_tcp_address(remote.address).is_loopback) {
    return options;
  }
  if (remote.server_public_key.empty() || remote.client_secret_key.empty()) {
    refuse("reading from {} needs both the server's public key and a secret key of your own (`camwarp keygen`)",
           remote.address);
  }
  options.server_key = read_one_key(remote.server_public_key, kPublicLabel);
  options.secret_key = read_secret_key(remote.client_secret_key);
  return options;
}

Socket::Options server_options(const TensorServerOptions& options) {
  const bool has_keys = !options.secret_key.empty() || !options.allowed_clients.empty();
  if (!has_keys && !parse_tcp_address(options.address).is_loopback) {
    refuse(
        "{} is not a loopback address, so it needs a secret key (--key) and a list of allowed clients (--allow). "
        "Make keys with `camwarp keygen`.",
        options.address);
  }
  if (!has_keys && !options.no_keys) {
    refuse(
        "without keys, every user of this computer could read the tensors. Make keys with `camwarp keygen` and give "
        "--key and --allow, or say --no-keys.");
  }
  if (has_keys && options.no_keys) refuse("--no-keys goes with neither --key nor --allow");
  if (has_keys && (options.secret_key.empty() || options.allowed_clients.empty())) {
    refuse("a secret key (--key) and a list of allowed clients (--allow) go together");
  }
  // The queue is short, so that a slow link loses tensors and does not fall behind.
  return {.send_queue = 2 * static_cast<int>(options.outputs.size()) + 2,
          .own_context = true,
          .secret_key = has_keys ? read_secret_key(options.secret_key) : ""};
}

void write_key_pair(const std::filesystem::path& stem) {
  const std::string secret_path = stem.string() + ".key", public_path = stem.string() + ".pub";
  for (const std::string& path : {secret_path, public_path}) {
    if (::access(path.c_str(), F_OK) == 0) refuse("{} exists. Choose another name, or remove it first.", path);
  }
  const KeyPair keys = new_key_pair();
  write_new_file(secret_path, fmt::format("{} {}\n", kSecretLabel, keys.secret_key), 0600);
  write_new_file(public_path, fmt::format("{} {}\n", kPublicLabel, keys.public_key), 0644);
}

}  // namespace camwarp
