#include "selfdrive/sources/openpilot/vision_buffers.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "common/error.h"

namespace camwarp::openpilot {
namespace {

constexpr size_t kMaxBuffers = 128;
// Until February 2026, and since. The fields read here lie at the same bytes in both.
constexpr std::array<size_t, 2> kRecordBytes = {136, 112};

// The start of a record.
struct Record {
  uint64_t frame_bytes, mapping_bytes;
  std::array<uint64_t, 3> unused_address_and_fd;
  uint64_t width, height, stride, uv_offset;
  std::array<uint64_t, 2> unused_addresses;
  uint64_t server_id, index;
  uint32_t stream;
};
static_assert(offsetof(Record, width) == 40 && offsetof(Record, server_id) == 88 && sizeof(Record) == 112);

std::vector<UniqueFd> received_fds(msghdr& message) {
  std::vector<UniqueFd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
      fds.emplace_back(fd);
    }
  }
  return fds;
}

VisionBuffers::Buffer map_buffer(const Record& record, UniqueFd fd) {
  const auto side = [](uint64_t pixels) { return static_cast<int>(std::min<uint64_t>(pixels, kMaxSidePx + 1)); };
  const FrameLayout layout{.size = {side(record.width), side(record.height)},
                           .planes = {{{0, record.stride}, {record.uv_offset, record.stride}}}};
  layout.check(record.frame_bytes);

  struct stat file{};
  const bool is_dma_buf = ::fstat(fd.get(), &file) == 0 && !S_ISREG(file.st_mode);
  const off_t real_bytes = is_dma_buf ? ::lseek(fd.get(), 0, SEEK_END) : file.st_size;
  if (record.frame_bytes > kMaxFrameBytes || record.mapping_bytes < record.frame_bytes + sizeof(uint64_t) ||
      record.mapping_bytes > static_cast<uint64_t>(std::max<off_t>(real_bytes, 0))) {
    refuse("a VisionIPC buffer of {} bytes is said to have {}, with a frame of {}", real_bytes, record.mapping_bytes,
           record.frame_bytes);
  }
  Mapping mapping(fd.get(), record.frame_bytes + sizeof(uint64_t), Mapping::Access::kReadOnly);
  return {std::move(mapping), record.frame_bytes, layout, is_dma_buf ? std::move(fd) : UniqueFd()};
}

}  // namespace

uint64_t VisionBuffers::Buffer::trailer() const {
  uint64_t frame_id = 0;  // At any alignment.
  std::memcpy(&frame_id, mapping.data() + frame_bytes, sizeof(frame_id));
  return frame_id;
}

VisionRequest::VisionRequest(const VisionIpcSource& source)
    : stream_(source.stream), socket_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  const char* prefix = std::getenv("OPENPILOT_PREFIX");
  const std::string path = prefix != nullptr ? fmt::format("/tmp/{}_visionipc_{}", prefix, source.server)
                                             : fmt::format("/tmp/visionipc_{}", source.server);
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) refuse("{} is too long for a socket's path", path);
  path.copy(address.sun_path, path.size());

  const auto stream = static_cast<uint32_t>(stream_);
  if (!socket_ || ::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      ::send(socket_.get(), &stream, sizeof(stream), MSG_NOSIGNAL) != sizeof(stream)) {
    refuse("cannot reach {}: {}. Under systemd, add the drop-in for openpilot.", path, std::strerror(errno));
  }
}

std::optional<VisionBuffers> VisionRequest::take_answer() {
  std::array<uint8_t, kMaxBuffers * kRecordBytes[0]> records;
  alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(kMaxBuffers * sizeof(int))> control;
  iovec body{records.data(), records.size()};
  msghdr message{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t received = ::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (received < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (received < 0) refuse("the VisionIPC server did not answer: {}", std::strerror(errno));

  std::vector<UniqueFd> fds = received_fds(message);
  if (received == 0) refuse("the VisionIPC server has no {} stream", kVisionStreamNames[static_cast<size_t>(stream_)]);
  const auto bytes = static_cast<size_t>(received);
  const auto* record_bytes = std::ranges::find(kRecordBytes, fds.empty() ? 0 : bytes / fds.size());
  if (record_bytes == kRecordBytes.end() || bytes % fds.size() != 0 || (message.msg_flags & MSG_CTRUNC) != 0) {
    refuse("unknown VisionIPC layout: {} bytes for {} buffers, where 136 or 112 each are known. Update camwarp.", bytes,
           fds.size());
  }
  if (fds.size() < 2) refuse("the VisionIPC server has one buffer, so no frame is safe from being overwritten");

  VisionBuffers answer;
  for (size_t index = 0; index < fds.size(); ++index) {
    Record record{};
    std::memcpy(&record, &records[index * *record_bytes], sizeof(record));
    if (record.index != index || record.stream != static_cast<uint32_t>(stream_)) {
      refuse("unknown VisionIPC layout: record {} does not name its own index and stream. Update camwarp.", index);
    }
    answer.server_id = record.server_id;
    answer.buffers.push_back(map_buffer(record, std::move(fds[index])));
  }
  return answer;
}

}  // namespace camwarp::openpilot
