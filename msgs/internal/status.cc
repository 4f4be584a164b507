#include "msgs/status.h"

#include <algorithm>

#include "common/error.h"
#include "msgs/internal/socket.h"
#include "msgs/internal/wire.h"

namespace camwarp {
namespace {

using Kind = Message::Kind;

// Room for a rig, a status and every camera's calibration, several times over.
constexpr int kQueue = 8 * kMaxCameras;
constexpr int kMostReportsAtOnce = 1024;

Roster join(const Endpoint& endpoint, StatusSubscriber::Role role) {
  Roster roster(endpoint);
  if (role == StatusSubscriber::Role::kAwaited) roster.announce(kPacerIds.pick());
  return roster;
}

// Puts `calibration` in its camera's place. False if it was there already.
bool remember(std::vector<Calibration>& latest, const Calibration& calibration) {
  const auto place = std::ranges::find(latest, calibration.camera, &Calibration::camera);
  if (place == latest.end()) {
    if (latest.size() < kMaxCameras) latest.push_back(calibration);
    return true;
  }
  if (*place == calibration) return false;
  *place = calibration;
  return true;
}

}  // namespace

bool Status::healthy() const {
  const auto fine = [](const auto& part) { return part.problem.empty(); };
  return problems.empty() && std::ranges::all_of(cameras, fine) && std::ranges::all_of(outputs, fine);
}

struct StatusPublisher::Impl {
  explicit Impl(const Endpoint& endpoint) : roster(endpoint), file(endpoint.socket_path()) {
    roster.claim_publisher("a daemon");
    socket.bind(file);
    readiness.watch(socket.fd());
  }

  void send(Kind kind) {
    message.kind = kind;
    socket.send(serialize(message, scratch));
  }

  void send(const Calibration& calibration) {
    message.calibration = calibration;
    send(Kind::kCalibration);
  }

  Roster roster;
  SocketFile file;
  Socket socket{Socket::Type::kXpub, {.send_queue = kQueue, .linger_ms = 100, .every_subscription = true}};
  Readiness readiness;
  Message message;  // Holds the latest status.
  Words scratch;
  Words rig_scratch;
  Bytes rig;
  std::vector<Calibration> calibrations;
};

StatusPublisher::StatusPublisher(const Bus& bus) : impl_(std::make_unique<Impl>(Endpoint::status(bus))) { serve(); }
StatusPublisher::StatusPublisher(StatusPublisher&&) noexcept = default;
StatusPublisher::~StatusPublisher() = default;

void StatusPublisher::check_vacant(const Bus& bus) { Roster(Endpoint::status(bus)).claim_publisher("a daemon"); }

void StatusPublisher::publish(const RunningRig& rig) {
  impl_->calibrations.clear();
  impl_->rig = serialize(Message{.kind = Kind::kRig, .rig = rig}, impl_->rig_scratch);
  impl_->socket.send(impl_->rig);
  serve();
}

void StatusPublisher::publish(const Status& status) {
  impl_->message.status = status;
  impl_->message.status.publish_ns = boottime_ns();
  impl_->send(Kind::kStatus);
  serve();
}

void StatusPublisher::publish(const Calibration& calibration) {
  remember(impl_->calibrations, calibration);
  impl_->send(calibration);
  serve();
}

void StatusPublisher::serve() {
  bool somebody_joined = false;
  std::optional<Bytes> heard;
  for (int i = 0; i < kMostReportsAtOnce && (heard = impl_->socket.receive()); ++i) {
    somebody_joined |= !heard->empty() && (*heard)[0] == kSubscribe;
  }
  if (somebody_joined) {
    if (!impl_->rig.empty()) impl_->socket.send(impl_->rig);
    for (const Calibration& calibration : impl_->calibrations) impl_->send(calibration);
    if (impl_->message.status.publish_ns != 0) impl_->send(Kind::kStatus);
  }
  impl_->readiness.set_raised(impl_->socket.has_input());
}

int StatusPublisher::fd() const { return impl_->readiness.fd(); }

struct StatusSubscriber::Impl {
  Impl(const Endpoint& endpoint, Role role)
      : roster(join(endpoint, role)),
        subscription("ipc://" + endpoint.socket_path(),
                     {.receive_queue = kQueue, .max_message_bytes = kMaxMessageBytes}, std::array{std::string()}) {}

  Update take(Bytes bytes) {
    try {
      parse(bytes, scratch, message);
    } catch (const InputError&) {
      return Update::kNone;  // The status then grows old, which says all that can be said.
    }
    if (message.kind == Kind::kStatus && (!status || status->publish_ns != message.status.publish_ns)) {
      status = message.status;
      return Update::kStatus;
    }
    if (message.kind == Kind::kRig && rig != message.rig) {
      rig = message.rig;
      calibrations.clear();
      return Update::kRig;
    }
    if (message.kind == Kind::kCalibration && remember(calibrations, message.calibration)) {
      calibration = message.calibration;
      return Update::kCalibration;
    }
    return Update::kNone;
  }

  Roster roster;
  Subscription subscription;
  Message message;
  Words scratch;
  std::optional<Status> status;
  std::optional<RunningRig> rig;
  Calibration calibration;
  std::vector<Calibration> calibrations;
};

StatusSubscriber::StatusSubscriber(const Bus& bus, Role role)
    : impl_(std::make_unique<Impl>(Endpoint::status(bus), role)) {}
StatusSubscriber::StatusSubscriber(StatusSubscriber&&) noexcept = default;
StatusSubscriber::~StatusSubscriber() = default;

StatusSubscriber::Update StatusSubscriber::next(Timeout timeout) {
  const Deadline deadline(timeout);
  Update update = Update::kNone;
  do {
    std::optional<Bytes> bytes;
    for (int i = 0; i < kMostReportsAtOnce && update == Update::kNone && (bytes = impl_->subscription.receive()); ++i) {
      update = impl_->take(*bytes);
    }
    impl_->subscription.readiness().set_raised(impl_->subscription.settle());
  } while (update == Update::kNone && deadline.wait(fd()));
  return update;
}

const RunningRig* StatusSubscriber::wait_for_rig(Timeout timeout) {
  const Deadline deadline(timeout);
  while (next(impl_->rig ? Timeout() : deadline.left()) != Update::kNone) continue;
  return impl_->rig ? &*impl_->rig : nullptr;
}

void StatusSubscriber::say_ready() {
  impl_->roster.withdraw(kPacerIds);
  // The daemon answers a subscription to everybody, which wakes those who wait.
  impl_->subscription.send(bytes_of(std::string{kSubscribe}));
  impl_->subscription.readiness().set_raised(impl_->subscription.settle());
}

bool StatusSubscriber::wait_for_awaited(Timeout timeout) {
  const Deadline deadline(timeout);
  do {
    while (next() != Update::kNone) continue;
    if (!impl_->roster.find(kPacerIds)) return true;
  } while (deadline.wait(fd(), Roster::kInterval));
  return false;
}

const std::optional<Status>& StatusSubscriber::status() const { return impl_->status; }
const std::optional<RunningRig>& StatusSubscriber::rig() const { return impl_->rig; }
const Calibration& StatusSubscriber::calibration() const { return impl_->calibration; }
int StatusSubscriber::fd() const { return impl_->subscription.readiness().fd(); }

}  // namespace camwarp
