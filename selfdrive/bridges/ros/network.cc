#include "selfdrive/bridges/ros/network.h"

#include <dds/version.h>
#include <sys/socket.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"

namespace camwarp::ros {
namespace {

constexpr uint32_t kLastDomain = 232;
constexpr size_t kUsualBufferBytes = size_t{16} << 20, kMostBufferBytes = size_t{1} << 29;
constexpr bool kHasOldKeys = DDS_VERSION_MAJOR == 0 && DDS_VERSION_MINOR < 10;

// With its history of one message a writer holds little, so it need never wait for a slow or dead reader.
constexpr std::string_view kLimits =
    "<Internal><MaxSampleSize>256 MiB</MaxSampleSize><Watermarks><WhcAdaptive>false</WhcAdaptive>"
    "<WhcHighInit>1 GiB</WhcHighInit><WhcHigh>1 GiB</WhcHigh></Watermarks></Internal>";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

uint32_t domain_id() {
  const std::string text = variable("ROS_DOMAIN_ID");
  if (text.empty()) return 0;
  uint32_t domain = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), domain);
  if (error != std::errc() || *end != '\0' || domain > kLastDomain) {
    refuse("ROS_DOMAIN_ID is \"{}\"; it must be a number from 0 to {}", printable(text), kLastDomain);
  }
  return domain;
}

// Without multicast, nodes find each other by trying the first ports of each of these hosts.
std::string peers_config(const std::string& hosts) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == ':' || c == '_';
  };
  std::string peers;
  std::istringstream list(hosts);
  for (std::string host; std::getline(list >> std::ws, host, ';');) {
    if (!std::ranges::all_of(host, is_plain)) refuse("ROS_STATIC_PEERS has \"{}\", which is no host", printable(host));
    if (!host.empty()) peers += fmt::format("<Peer address=\"{}\"/>", host);
  }
  if (peers.empty()) return {};
  return fmt::format(
      "<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>119</MaxAutoParticipantIndex>"
      "<Peers>{}</Peers></Discovery>",
      peers);
}

std::string reach_config() {
  if (variable("ROS_LOCALHOST_ONLY") == "1") {
    return fmt::format("<General>{}</General>{}",
                       kHasOldKeys ? "<NetworkInterfaceAddress>127.0.0.1</NetworkInterfaceAddress>"
                                   : "<Interfaces><NetworkInterface address=\"127.0.0.1\"/></Interfaces>",
                       peers_config("127.0.0.1"));
  }
  const std::string range = variable("ROS_AUTOMATIC_DISCOVERY_RANGE"), peers = variable("ROS_STATIC_PEERS");
  if (range.empty() || range == "SUBNET") return peers_config(peers);
  if (range == "SYSTEM_DEFAULT") return {};
  if (range != "LOCALHOST") {
    refuse(
        "ROS_AUTOMATIC_DISCOVERY_RANGE is \"{}\"; to hear other nodes it must be LOCALHOST, SUBNET or SYSTEM_DEFAULT",
        printable(range));
  }
  return "<General><AllowMulticast>false</AllowMulticast></General>" + peers_config("127.0.0.1;" + peers);
}

// Asked of a socket, since a container may not show net.core.rmem_max.
size_t granted_buffer_bytes(size_t wanted) {
  const UniqueFd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int bytes = static_cast<int>(wanted);
  socklen_t length = sizeof(bytes);
  if (::setsockopt(probe.get(), SOL_SOCKET, SO_RCVBUF, &bytes, length) != 0 ||
      ::getsockopt(probe.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &length) != 0) {
    throw_errno("cannot make a UDP socket");
  }
  return static_cast<size_t>(bytes) / 2;  // The kernel doubles it, for its own records.
}

}  // namespace

Network::Network(size_t burst_bytes) : domain(domain_id()) {
  const size_t wanted = std::clamp(2 * burst_bytes, kUsualBufferBytes, kMostBufferBytes);
  const size_t granted = granted_buffer_bytes(wanted);
  if (granted < std::min(burst_bytes, wanted)) {
    buffer_warning = fmt::format(
        "the kernel's socket buffers hold {} KiB, and one frame of each camera is {} KiB, so frames may be lost. "
        "Run `sudo sysctl net.core.rmem_max={}`, and keep it in /etc/sysctl.d.",
        granted >> 10, burst_bytes >> 10, wanted);
  }
  const std::string buffer =
      kHasOldKeys ? fmt::format("<MinimumSocketReceiveBufferSize>{} B</MinimumSocketReceiveBufferSize>", granted)
                  : fmt::format("<SocketReceiveBufferSize max=\"{} B\"/>", wanted);
  cyclone_config = fmt::format(
      "<CycloneDDS><Domain>{}</Domain></CycloneDDS>,<CycloneDDS><Domain><Internal>{}</Internal>{}</Domain></"
      "CycloneDDS>,{}",
      kLimits, buffer, reach_config(), variable("CYCLONEDDS_URI"));
}

}  // namespace camwarp::ros
