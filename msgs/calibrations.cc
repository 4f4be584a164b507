#include "msgs/calibrations.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "common/error.h"
#include "msgs/internal/socket.h"
#include "msgs/internal/wire.h"

namespace camwarp {
namespace {

constexpr size_t kMaxCalibrationBytes = 4096;
constexpr int kMostReadAtOnce = 64;
constexpr int kFlushMs = 1000;

// Where a camera's latest message stays.
std::string retained_path(const Bus& bus, std::string_view camera) {
  return bus.directory() / fmt::format("calibration.{}.state", camera);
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
  // One socket for each camera, each keeping only its newest message for a daemon that is away.
  struct Camera {
    std::string name;
    Socket socket;
  };

  Socket& socket_for(const std::string& name) {
    if (const auto found = std::ranges::find(cameras, name, &Camera::name); found != cameras.end())
      return found->socket;
    if (cameras.size() == kMaxCameras) refuse("a rig has at most {} cameras to calibrate", kMaxCameras);
    Socket socket(Socket::Type::kPush, {.reconnect_ms = 50, .newest_only = true});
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
  };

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
    const UniqueFd fd(::open(camera.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    struct stat found{};
    if (!fd || ::fstat(fd.get(), &found) != 0) return nullptr;
    if (found.st_ino == camera.file_inode && found.st_mtim.tv_sec == camera.file_time.tv_sec &&
        found.st_mtim.tv_nsec == camera.file_time.tv_nsec) {
      return nullptr;
    }
    camera.file_inode = found.st_ino;
    camera.file_time = found.st_mtim;
    std::array<uint8_t, kMaxCalibrationBytes> bytes;
    const ssize_t count = ::read(fd.get(), bytes.data(), bytes.size());
    return accept(std::span(bytes).first(static_cast<size_t>(std::max<ssize_t>(count, 0))), true);
  }

  // The files hold what was sent before we started, and what was lost while we were frozen.
  const Calibration* next_from_files() {
    if (boottime_ns() < next_scan_ns) return nullptr;
    while (scanned < cameras.size()) {
      if (const Calibration* found = read_file_if_changed(cameras[scanned++])) return found;
    }
    scanned = 0;
    next_scan_ns = boottime_ns() + kNsPerSecond / 2;
    return nullptr;
  }

  const Calibration* next_from_socket() {
    while (++read_in_a_row <= kMostReadAtOnce) {
      const std::optional<Bytes> bytes = socket.receive();
      if (!bytes) break;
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
  impl_->cameras.clear();
  for (const std::string& name : cameras) impl_->cameras.push_back({name, retained_path(impl_->bus, name)});
  impl_->scanned = 0;
  impl_->next_scan_ns = 0;
  impl_->readiness.set_raised(true);
}

const Calibration* CalibrationSubscriber::next() {
  const Calibration* found = impl_->next_from_files();
  if (found == nullptr) found = impl_->next_from_socket();
  impl_->readiness.set_raised(impl_->socket.has_input() || impl_->scanned > 0);
  return found;
}

int CalibrationSubscriber::fd() const { return impl_->readiness.fd(); }
uint64_t CalibrationSubscriber::rejected() const { return impl_->rejected; }
const std::string& CalibrationSubscriber::last_error() const { return impl_->last_error; }

}  // namespace camwarp
