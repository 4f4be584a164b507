#include <cmath>
#include <fstream>

#include "msgs/calibrations.h"
#include "msgs/internal/remote_access.h"
#include "msgs/internal/wire.h"
#include "msgs/status.h"
#include "tests/msgs/bus_fixture.h"

namespace camwarp {
namespace {

using Calibrations = OnABus;
using DaemonState = OnABus;

TEST_F(Calibrations, StayForADaemonThatStartsAfterTheirSenderHasGone) {
  CalibrationPublisher(bus).publish({.camera = "road", .rpy_rad = {9, 9, 9}});
  const uint64_t id = CalibrationPublisher(bus).publish({.camera = "road", .rpy_rad = {1, 2, 3}, .from_capture_ns = 4});
  CalibrationSubscriber daemon(bus, {"wide", "road"});
  const Calibration* got = daemon.next();
  ASSERT_NE(got, nullptr);
  EXPECT_EQ(*got, (Calibration{"road", id, {1, 2, 3}, std::nullopt, 4, got->publish_ns}));
  EXPECT_EQ(daemon.next(), nullptr);
}

TEST_F(Calibrations, ReachARunningDaemonByItsSocket) {
  CalibrationSubscriber daemon(bus, {"road"});
  EXPECT_EQ(daemon.next(), nullptr);
  CalibrationPublisher publisher(bus);
  const uint64_t id = publisher.publish({.camera = "road"});
  std::filesystem::remove(bus.directory() / "calibration.road.state");
  const Calibration* got = nullptr;
  while (got == nullptr && Deadline(kPatience).wait(daemon.fd())) got = daemon.next();
  ASSERT_NE(got, nullptr);
  EXPECT_EQ(got->id, id);
}

// The files would bring it too, but half a second later.
TEST_F(Calibrations, ReachARunningDaemonByItsSocketThoughTheSenderEndsAtOnce) {
  CalibrationSubscriber daemon(bus, {"road"});
  for (int round = 0; round < 30; ++round) {
    const uint64_t id = CalibrationPublisher(bus).publish({.camera = "road"});
    std::filesystem::remove(bus.directory() / "calibration.road.state");
    const Calibration* got = nullptr;
    ASSERT_TRUE(eventually([&] { return (got = daemon.next()) != nullptr; })) << round;
    EXPECT_EQ(got->id, id);
  }
}

TEST_F(Calibrations, AFloodEndsOnTheLatestAndNeverStepsBack) {
  CalibrationSubscriber daemon(bus, {"road"});
  CalibrationPublisher publisher(bus);
  uint64_t latest = 0;
  const auto drain = [&] {
    while (const Calibration* got = daemon.next()) EXPECT_LT(std::exchange(latest, got->id), got->id);
    return latest == 2000;
  };
  for (uint64_t id = 1; id <= 2000; ++id) {
    publisher.publish({.camera = "road", .id = id});
    if (id % 500 == 1) drain();
  }
  EXPECT_TRUE(eventually(drain));
}

TEST_F(Calibrations, BadOnesAreRefusedOrCounted) {
  std::ofstream(bus.directory() / "calibration.road.state") << "cut";
  CalibrationSubscriber daemon(bus, {"road"});
  CalibrationPublisher publisher(bus);
  EXPECT_TRUE(mentions(refusal([&] { publisher.publish({.camera = "road", .rpy_rad = {0, NAN, 0}}); }), "finite"));
  EXPECT_TRUE(mentions(refusal([&] { publisher.publish({.camera = "../x"}); }), "cannot be the name"));
  publisher.publish({.camera = "rear"});
  EXPECT_TRUE(eventually([&] { return daemon.next() == nullptr && daemon.rejected() == 2; }));
  EXPECT_TRUE(mentions(daemon.last_error(), "\"rear\""));
}

TEST_F(DaemonState, ALateJoinerGetsRigCalibrationAndStatusOnceEach) {
  const RunningRig rig{7, {"rig.yaml", "cameras:"}, {{"a.yaml", std::string("a\0b", 3)}}, {"road"}, {"img", "big_img"}};
  const Calibration calibration{"road", 5, {1, 2, 3}};
  Status status{7, 8, "1.0", 0, 9, "cpu", "fastest", {"p"}, {"w"}, {{"malformed", 1}}};
  status.cameras = {{"road", "running", "", 1, 2, 3, 4, 5.5, 6, 7, {{"torn", 8}}, "live", calibration}};
  status.outputs = {{"img", "late", 1, 2.5, 3, 4, 5, 6}};
  EXPECT_FALSE(bus.has_daemon());
  StatusPublisher daemon(bus);
  EXPECT_TRUE(bus.has_daemon());
  daemon.publish(rig);
  daemon.publish(calibration);
  daemon.publish(status);

  StatusSubscriber first(bus);
  const auto join = [&](StatusSubscriber& joiner) {
    return eventually([&] {
      daemon.serve();
      return joiner.next() == StatusSubscriber::Update::kStatus;
    });
  };
  ASSERT_TRUE(join(first));
  status.publish_ns = first.status()->publish_ns;
  EXPECT_EQ(first.status(), status);
  EXPECT_EQ(first.rig(), rig);
  EXPECT_EQ(first.calibration(), calibration);
  StatusSubscriber second(bus);
  ASSERT_TRUE(join(second));
  EXPECT_EQ(first.next(Timeout(20)), StatusSubscriber::Update::kNone);
  EXPECT_TRUE(mentions(refusal([&] { StatusPublisher{bus}; }), "already has a daemon"));
}

TEST(Wire, ReadsAtAnyAlignmentAndRefusesEveryCut) {
  Words out, in;
  const auto bytes = serialize(Message{.kind = Message::Kind::kCalibration, .calibration = {"road", 3}}, out);
  Message message;
  for (size_t shift = 0; shift < 8; ++shift) {
    std::vector<uint8_t> moved(shift);
    moved.insert(moved.end(), bytes.begin(), bytes.end());
    parse(std::span(moved).subspan(shift), in, message);
    EXPECT_EQ(message.calibration.id, 3u);
  }
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_THROW(parse(bytes.first(size), in, message), InputError);
}

TEST(Wire, RefusesAShapeWhoseSizeWouldWrapRound) {
  Words out, in;
  Message message{.kind = Message::Kind::kTensor, .stream_id = 1, .sequence = 1};
  message.tensor.shape = {int64_t{1} << 32, int64_t{1} << 32};
  EXPECT_TRUE(mentions(refusal([&] { parse(serialize(message, out), in, message); }), "axis"));
}

// These two functions are the only way to a TCP socket's options, and they open nothing.
TEST(RemoteAccess, OffLoopbackNeedsKeys) {
  for (const char* address : {"0.0.0.0:1", "*:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1", "eth0:1"}) {
    EXPECT_TRUE(mentions(refusal([&] { server_options({.address = address, .no_keys = true}); }), "not a loopback"));
    EXPECT_TRUE(mentions(refusal([&] { client_options({.address = address}); }), "needs both"));
  }
  for (const char* address : {"127.0.0.1:1", "tcp://127.8.9.1:0", "[::1]:1", "localhost:65535"}) {
    EXPECT_TRUE(parse_tcp_address(address).is_loopback) << address;
  }
  for (const char* address : {"", "7450", ":1", "a:", "a:65536", "a:1x", "::1:1", "127.0.0.1:0;192.0.2.1:1"}) {
    EXPECT_THROW(parse_tcp_address(address), InputError) << address;
  }
}

}  // namespace
}  // namespace camwarp
