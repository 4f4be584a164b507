#include "selfdrive/recordings/v4l2/camera.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

#include "common/clock.h"

namespace camwarp {
namespace {

constexpr int kWaitMs = 20;
constexpr int64_t kLongestAbsenceNs = 200 * kNsPerMs;
constexpr int64_t kFirstFrameWaitNs = 5 * kNsPerSecond;
constexpr int kMostBuffers = 64;

int64_t now_ns(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * kNsPerSecond + now.tv_nsec;
}

// A driver that stamps nothing, or will not say on which clock, gets the time of arrival.
int64_t timestamp_ns(const v4l2_buffer& buffer, clockid_t clock) {
  const int64_t stamp_ns = buffer.timestamp.tv_sec * kNsPerSecond + buffer.timestamp.tv_usec * 1000;
  if (stamp_ns == 0 || (buffer.flags & V4L2_BUF_FLAG_TIMESTAMP_MASK) != V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC) {
    return now_ns(clock);
  }
  return clock == CLOCK_MONOTONIC ? stamp_ns : stamp_ns + now_ns(clock) - now_ns(CLOCK_MONOTONIC);
}

}  // namespace

// A v4l2_buffer whose planes read alike on single- and multi-planar devices.
struct V4l2Camera::BufferQuery {
  BufferQuery(const V4l2Device& device, int index) : is_multi_planar(device.is_multi_planar()) {
    buffer.index = static_cast<uint32_t>(index);
    buffer.type = device.buffer_type();
    buffer.memory = V4L2_MEMORY_MMAP;
    if (is_multi_planar) {
      buffer.m.planes = planes.data();
      buffer.length = VIDEO_MAX_PLANES;
    }
  }
  BufferQuery(const BufferQuery&) = delete;

  v4l2_plane plane(size_t index) const {
    return is_multi_planar ? planes[index] : v4l2_plane{buffer.bytesused, buffer.length, {buffer.m.offset}};
  }

  bool is_multi_planar;
  v4l2_buffer buffer{};
  std::array<v4l2_plane, VIDEO_MAX_PLANES> planes{};
};

V4l2Camera::V4l2Camera(const std::string& path, const V4l2Wish& wish, int buffer_count, clockid_t clock)
    : device_(path), mode_(negotiate(device_, wish)), clock_(clock) {
  v4l2_requestbuffers request{static_cast<uint32_t>(buffer_count), device_.buffer_type(), V4L2_MEMORY_MMAP};
  device_.demand(VIDIOC_REQBUFS, &request, "allocate buffers");
  if (request.count < 2) throw V4l2Unavailable(fmt::format("{} has no memory for two frames", path));
  buffers_.resize(std::min<size_t>(request.count, kMostBuffers));
  for (int index = 0; index < this->buffer_count(); ++index) {
    BufferQuery query(device_, index);
    device_.demand(VIDIOC_QUERYBUF, &query.buffer, "describe its buffers");
    for (size_t part = 0; part < static_cast<size_t>(mode_.buffers_per_frame); ++part) {
      const v4l2_plane plane = query.plane(part);
      buffers_[static_cast<size_t>(index)][part] =
          Mapping(device_.fd(), plane.length, Mapping::Access::kReadOnly, plane.m.mem_offset);
    }
    give_back(index);
  }
  v4l2_buf_type type = device_.buffer_type();
  device_.demand(VIDIOC_STREAMON, &type, "start streaming");
  seen_empty_ns_ = last_frame_ns_ = boottime_ns();
}

std::vector<UniqueFd> V4l2Camera::export_buffers() const {
  if (mode_.is_jpeg || mode_.buffers_per_frame != 1) return {};
  std::vector<UniqueFd> fds;
  for (uint32_t index = 0; index < buffers_.size(); ++index) {
    v4l2_exportbuffer request{.type = device_.buffer_type(), .index = index, .flags = O_RDONLY | O_CLOEXEC};
    if (!device_.ask(VIDIOC_EXPBUF, &request)) return {};
    fds.emplace_back(request.fd);
  }
  return fds;
}

void V4l2Camera::give_back(int buffer) const {
  BufferQuery query(device_, buffer);
  device_.demand(VIDIOC_QBUF, &query.buffer, "take a buffer");
}

std::optional<V4l2Shot> V4l2Camera::dequeue() {
  BufferQuery query(device_, 0);
  if (!device_.ask(VIDIOC_DQBUF, &query.buffer)) {
    if (errno == EAGAIN) return std::nullopt;
    throw V4l2Unavailable(fmt::format("{} has failed: {}", path(), std::generic_category().message(errno)));
  }
  const v4l2_buffer& buffer = query.buffer;
  // The driver's count wraps at 32 bits, and ours does not.
  const uint64_t before = last_id_.value_or(buffer.sequence);
  const uint32_t step = buffer.sequence - static_cast<uint32_t>(before);
  last_id_ = step <= INT32_MAX ? before + step : buffer.sequence;
  last_frame_ns_ = boottime_ns();

  V4l2Shot shot{.buffer = static_cast<int>(buffer.index),
                .info = {.frame_id = *last_id_,
                         .capture_ns = timestamp_ns(buffer, clock_),
                         .incomplete = (buffer.flags & V4L2_BUF_FLAG_ERROR) != 0}};
  for (size_t part = 0; part < static_cast<size_t>(mode_.buffers_per_frame); ++part) {
    const std::span<const uint8_t> memory = buffers_.at(buffer.index)[part].bytes();
    const size_t used = std::min<size_t>(query.plane(part).bytesused, memory.size());
    const size_t header = std::min<size_t>(query.plane(part).data_offset, used);
    shot.parts[part] = memory.subspan(header, used - header);
    if (part == 0) shot.header_bytes = header;
  }
  for (int index = 0; !mode_.is_jpeg && index < mode_.layout.plane_count(); ++index) {
    if (plane(shot, index).empty()) shot.info.incomplete = true;
  }
  return shot;
}

std::optional<V4l2Shot> V4l2Camera::next() {
  pollfd watched{.fd = device_.fd(), .events = POLLIN};
  ::poll(&watched, 1, kWaitMs);
  const int64_t look_ns = boottime_ns();
  std::optional<V4l2Shot> newest;
  // Bounded, since a device without a clock of its own refills each buffer at once.
  for (int taken = 0; taken < buffer_count(); ++taken) {
    const std::optional<V4l2Shot> shot = dequeue();
    if (!shot) break;
    if (newest) give_back(newest->buffer);
    newest = shot;
  }
  // A driver that has run out of buffers stops, so its newest frame is as old as our absence. Timestamps would tell,
  // but some drivers take them from another clock than they say.
  if (boottime_ns() - std::exchange(seen_empty_ns_, look_ns) > kLongestAbsenceNs && newest) {
    give_back(newest->buffer);
    return std::nullopt;
  }
  // An error that only poll() reports would otherwise have the caller spin until it sees the stall.
  if (!newest && watched.revents != 0) std::this_thread::sleep_for(std::chrono::milliseconds(kWaitMs));
  return newest;
}

std::span<const uint8_t> V4l2Camera::plane(const V4l2Shot& shot, int plane) const {
  const FrameLayout& layout = mode_.layout;
  const bool is_joined = mode_.buffers_per_frame == 1;
  const PlaneLayout& place = layout.planes[static_cast<size_t>(plane)];
  const std::span<const uint8_t> part = shot.parts[is_joined ? 0 : static_cast<size_t>(plane)];
  const size_t offset = is_joined ? place.offset : 0;
  const size_t length = place.stride * static_cast<size_t>(layout.rows(plane) - 1) + layout.row_bytes(plane);
  return offset + length <= part.size() ? part.subspan(offset, length) : std::span<const uint8_t>();
}

void V4l2Camera::copy(const V4l2Shot& shot, std::span<uint8_t> frame) const {
  for (int index = 0; index < mode_.layout.plane_count(); ++index) {
    std::ranges::copy(plane(shot, index), &frame[mode_.layout.planes[static_cast<size_t>(index)].offset]);
  }
}

bool V4l2Camera::is_stalled() const {
  const auto three_periods_ns = static_cast<int64_t>(3.0 * kNsPerSecond / mode_.rate_hz.value_or(3));
  return seen_empty_ns_ - last_frame_ns_ > std::max(three_periods_ns, last_id_ ? kNsPerSecond : kFirstFrameWaitNs);
}

}  // namespace camwarp
