#include "msgs/calibrations.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "common/error.h"
#include "msgs/internal/socket.h"
#include "msgs/internal/wire.h"

namespace camwarp {
namespace {

constexpr size_t kMaxCalibrationBytes = 4096;
constexpr int kMostCalibrationsAtOnce = 64;
constexpr int kFlushMs = 1000;
constexpr int64_t kScanIntervalNs = 500 * kNsPerMs;
// The daemon's "stream id" once the fingerprints in the .kept files are its own.
constexpr uint64_t kKeptIsCurrent = 1;

// Where a camera's latest message stays.
std::string retained_path(const Bus& bus, std::string_view camera) {
  return bus.directory() / fmt::format("calibration.{}.state", camera);
}

std::string kept_path(const Bus& bus, std::string_view camera) {
  return bus.directory() / fmt::format("calibration.{}.kept", camera);
}

UniqueFd open_state(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
}

Bytes read_state(const UniqueFd& file, std::span<uint8_t> buffer) {
  return buffer.first(static_cast<size_t>(std::max<ssize_t>(::read(file.get(), buffer.data(), buffer.size()), 0)));
}

// Empty if no daemon has left one that can be read.
KeptCalibration read_kept(const Bus& bus, std::string_view camera) {
  const UniqueFd file = open_state(kept_path(bus, camera));
  if (!file) return {};
  std::array<uint8_t, 2 * kMaxCalibrationBytes> buffer;
  try {
    KeptCalibration kept;
    Words scratch;
    parse(read_state(file, buffer), scratch, kept);
    return kept.in_use.camera == camera ? kept : KeptCalibration{};
  } catch (const InputError&) {
    return {};
  }
}

// Not synced, unlike an AtomicFile: this is the bus's state, which need not outlive the machine's uptime.
void retain(const std::string& path, Bytes message) {
  const std::string partial = fmt::format("{}.{}", path, random_id());
  const UniqueFd file = open_for_group(partial, O_EXCL);
  errno = ENOSPC;  // What a short write means.
  if (::write(file.get(), message.data(), message.size()) != std::ssize(message) ||
      ::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    ::unlink(partial.c_str());
    errno = cause;
    throw_errno("cannot write " + path);
  }
}

}  // namespace

struct CalibrationPublisher::Impl {
  // One socket for each camera, so that a flood for one crowds out no other. Not ZMQ_CONFLATE: closing such a socket
  // overwrites the message that it has yet to send.
  struct Camera {
    std::string name;
    Socket socket;
  };

  Socket& socket_for(const std::string& name) {
    if (const auto found = std::ranges::find(cameras, name, &Camera::name); found != cameras.end())
      return found->socket;
    if (cameras.size() == kMaxCameras) refuse("a rig has at most {} cameras to calibrate", kMaxCameras);
    Socket socket(Socket::Type::kPush, {.reconnect_ms = 50});
    socket.connect("ipc://" + Endpoint::calibrations(bus).socket_path());
    cameras.push_back({name, std::move(socket)});
    return cameras.back().socket;
  }

  uint64_t send(const Calibration& calibration, uint64_t id) {
    check(calibration);
    Socket& socket = socket_for(calibration.camera);
    Calibration& sent = message.calibration = calibration;
    sent.id = id;
    sent.publish_ns = boottime_ns();
    if (sent.fingerprint == 0 && roster.stream_id() == kKeptIsCurrent) {
      sent.fingerprint = read_kept(bus, sent.camera).in_use.fingerprint;
    }
    const Bytes bytes = serialize(message, scratch);
    socket.send(bytes);  // First, so that a full disk does not keep it from a running daemon.
    retain(retained_path(bus, sent.camera), bytes);
    return id;
  }

  Bus bus;
  Roster roster{Endpoint::calibrations(bus)};
  std::vector<Camera> cameras;
  Message message{.kind = Message::Kind::kCalibration};
  Words scratch;
};

CalibrationPublisher::CalibrationPublisher(const Bus& bus) : impl_(new Impl{bus}) {}
CalibrationPublisher::CalibrationPublisher(CalibrationPublisher&&) noexcept = default;

CalibrationPublisher::~CalibrationPublisher() {
  // A daemon that starts after this look finds the files.
  if (!impl_ || !impl_->roster.has_publisher()) return;
  for (Impl::Camera& camera : impl_->cameras) camera.socket.set_linger_ms(kFlushMs);
}

uint64_t CalibrationPublisher::publish(const Calibration& calibration) {
  return impl_->send(calibration, calibration.id != 0 ? calibration.id : random_id());
}

void CalibrationPublisher::reset(std::string_view camera) { impl_->send({.camera = std::string(camera)}, 0); }

struct CalibrationSubscriber::Impl {
  struct Camera {
    std::string name;
    std::string path;
    // Each calibration can come twice, by socket and by file, and in either order.
    Calibration latest;
    ino_t file_inode = 0;
    timespec file_time{};
    KeptCalibration kept;
    bool is_unwritten = false;
  };

  // Gives a message the fingerprint that it got when it was first seen. False if it has since been overtaken.
  static bool tie(Camera& camera, Calibration& heard, bool from_file) {
    KeptCalibration& kept = camera.kept;
    Calibration as_seen = heard;
    if (heard.fingerprint == 0) as_seen.fingerprint = kept.last_seen.fingerprint;
    if (from_file && as_seen == kept.last_seen) {
      heard = as_seen;
      return kept.in_use.id == 0 || kept.in_use.publish_ns <= heard.publish_ns;
    }
    if (heard.fingerprint == 0) heard.fingerprint = kept.in_use.fingerprint;
    if (from_file) {
      kept.last_seen = heard;
      camera.is_unwritten = true;
    }
    return true;
  }

  explicit Impl(const Bus& the_bus) : bus(the_bus) {
    roster.claim_publisher("a daemon");
    socket.bind(file);
    readiness.watch(socket.fd());
  }

  const Calibration* accept(Bytes bytes, bool from_file) {
    try {
      parse(bytes, scratch, message);
      if (message.kind == Message::Kind::kUnknown) return nullptr;
      if (message.kind != Message::Kind::kCalibration) refuse("a message is not a calibration");
      Calibration& heard = message.calibration;
      const auto camera = std::ranges::find(cameras, heard.camera, &Camera::name);
      if (camera == cameras.end()) refuse("a calibration is for camera \"{:.80}\", which the rig lacks", heard.camera);
      if (!tie(*camera, heard, from_file)) return nullptr;
      // A time that cannot be is unset or, in a file, from before the last boot.
      if (const int64_t now_ns = boottime_ns(); heard.publish_ns <= 0 || heard.publish_ns > now_ns) {
        heard.publish_ns = from_file ? 0 : now_ns;
      }
      if (heard == camera->latest || heard.publish_ns < camera->latest.publish_ns) return nullptr;
      return &(camera->latest = heard);
    } catch (const InputError& error) {
      ++rejected;
      last_error = error.what();
      return nullptr;
    }
  }

  const Calibration* read_file_if_changed(Camera& camera) {
    const UniqueFd fd = open_state(camera.path);
    struct stat found{};
    if (!fd || ::fstat(fd.get(), &found) != 0) return nullptr;
    if (found.st_ino == camera.file_inode && found.st_mtim.tv_sec == camera.file_time.tv_sec &&
        found.st_mtim.tv_nsec == camera.file_time.tv_nsec) {
      return nullptr;
    }
    camera.file_inode = found.st_ino;
    camera.file_time = found.st_mtim;
    std::array<uint8_t, kMaxCalibrationBytes> bytes;
    return accept(read_state(fd, bytes), true);
  }

  // The files hold what was sent before we started, and what was lost while we were frozen.
  const Calibration* next_from_files() {
    if (boottime_ns() < next_scan_ns) return nullptr;
    while (scanned < cameras.size()) {
      if (const Calibration* found = read_file_if_changed(cameras[scanned++])) return found;
    }
    scanned = 0;
    next_scan_ns = boottime_ns() + kScanIntervalNs;
    return nullptr;
  }

  const Calibration* next_from_socket() {
    while (++read_in_a_row <= kMostCalibrationsAtOnce) {
      const std::optional<Bytes> bytes = socket.receive();
      if (!bytes) {
        // A flood may have overflowed its sender's queue, and its last word is then only in the file.
        if (std::exchange(read_since_empty, 0) > kMostCalibrationsAtOnce) next_scan_ns = 0;
        break;
      }
      ++read_since_empty;
      if (const Calibration* found = accept(*bytes, false)) return found;
    }
    read_in_a_row = 0;
    return nullptr;
  }

  Bus bus;
  Roster roster{Endpoint::calibrations(bus)};
  SocketFile file{Endpoint::calibrations(bus).socket_path()};
  Socket socket{Socket::Type::kPull, {.max_message_bytes = kMaxCalibrationBytes}};
  Readiness readiness;
  std::vector<Camera> cameras;
  size_t scanned = 0;
  int64_t next_scan_ns = 0;
  int read_in_a_row = 0;
  int64_t read_since_empty = 0;
  Message message;
  Words scratch;
  uint64_t rejected = 0;
  std::string last_error;
};

CalibrationSubscriber::CalibrationSubscriber(const Bus& bus, const std::vector<std::string>& cameras)
    : impl_(std::make_unique<Impl>(bus)) {
  set_cameras(cameras);
}

CalibrationSubscriber::CalibrationSubscriber(CalibrationSubscriber&&) noexcept = default;
CalibrationSubscriber::~CalibrationSubscriber() = default;

void CalibrationSubscriber::set_cameras(const std::vector<std::string>& cameras) {
  for (const std::string& name : cameras) check_name("camera", name);
  const std::vector<Impl::Camera> before = std::exchange(impl_->cameras, {});
  for (const std::string& name : cameras) {
    const auto old = std::ranges::find(before, name, &Impl::Camera::name);
    impl_->cameras.push_back({.name = name,
                              .path = retained_path(impl_->bus, name),
                              .kept = old != before.end() ? old->kept : read_kept(impl_->bus, name),
                              .is_unwritten = old != before.end() && old->is_unwritten});
  }
  impl_->scanned = 0;
  impl_->next_scan_ns = 0;
  impl_->readiness.set_raised(true);
}

const Calibration* CalibrationSubscriber::next() {
  const Calibration* found = impl_->next_from_files();
  if (found == nullptr) found = impl_->next_from_socket();
  impl_->readiness.set_raised(impl_->socket.has_input() || impl_->scanned > 0 || impl_->next_scan_ns == 0);
  return found;
}

void CalibrationSubscriber::keep(const Calibration& in_use) {
  const auto camera = std::ranges::find(impl_->cameras, in_use.camera, &Impl::Camera::name);
  if (camera == impl_->cameras.end()) refuse("there is no camera \"{:.80}\" to keep a calibration for", in_use.camera);
  camera->kept.in_use = in_use;
  camera->is_unwritten = true;
}

bool CalibrationSubscriber::has_unwritten() const {
  return std::ranges::any_of(impl_->cameras, &Impl::Camera::is_unwritten);
}

void CalibrationSubscriber::write_kept() {
  try {
    for (Impl::Camera& camera : impl_->cameras) {
      if (camera.is_unwritten) retain(kept_path(impl_->bus, camera.name), serialize(camera.kept, impl_->scratch));
      camera.is_unwritten = false;
    }
  } catch (...) {
    impl_->roster.withdraw(kStreamIds);
    throw;
  }
  impl_->roster.announce_stream(kKeptIsCurrent);
}

std::optional<Calibration> CalibrationSubscriber::kept(std::string_view camera) const {
  check_name("camera", camera);
  if (!open_state(retained_path(impl_->bus, camera))) return std::nullopt;
  Calibration in_use = read_kept(impl_->bus, camera).in_use;
  return in_use.id != 0 ? std::optional(std::move(in_use)) : std::nullopt;
}

int CalibrationSubscriber::fd() const { return impl_->readiness.fd(); }
uint64_t CalibrationSubscriber::rejected() const { return impl_->rejected; }
const std::string& CalibrationSubscriber::last_error() const { return impl_->last_error; }

}  // namespace camwarp
