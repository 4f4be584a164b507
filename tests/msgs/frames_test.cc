#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <fstream>
#include <thread>

#include "tests/msgs/bus_fixture.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;
using Frames = OnABus;

bool readable(int fd, int timeout_ms) {
  pollfd request{.fd = fd, .events = POLLIN};
  return ::poll(&request, 1, timeout_ms) == 1;
}

TEST_F(Frames, ArriveWithTheirLayoutAndMetadata) {
  const FrameLayout padded{.size = {10, 6}, .format = PixelFormat::kI420, .planes = {{{64, 32}, {512, 8}, {600, 16}}}};
  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  FramePublisher camera(bus, "road", padded);
  ASSERT_TRUE(camera.wait_for_daemon(kPatience));
  camera.begin()[636] = 99;
  camera.publish({.frame_id = 7, .capture_ns = -5, .incomplete = true});

  const auto frame = daemon.next(kPatience);
  ASSERT_TRUE(frame);
  EXPECT_EQ(frame->layout, padded);
  EXPECT_EQ(frame->buffer.bytes[636], 99);
  EXPECT_NE(frame->buffer.id, 0u);
  EXPECT_EQ(std::tuple(frame->info.frame_id, frame->info.capture_ns, frame->info.sequence), std::tuple(7u, -5, 1u));
  EXPECT_TRUE(frame->info.incomplete && frame->intact() && !daemon.restarted());
}

TEST_F(Frames, TheDescriptorIsReadableJustWhileThereIsWork) {
  FrameSubscriber daemon(bus, "road", {.delivery = Delivery::kEvery, .is_daemon = true});
  FramePublisher camera(bus, "road", kSmallFrame);
  ASSERT_TRUE(camera.wait_for_daemon(kPatience));
  for (uint64_t id = 0; id < 5; ++id) publish_frame(camera, id);
  for (uint64_t id = 0; id < 5;) {
    ASSERT_TRUE(readable(daemon.fd(), kPatience.count()));
    if (const auto frame = daemon.next()) {
      EXPECT_EQ(frame->info.frame_id, id++);
    }
  }
  EXPECT_FALSE(daemon.next());
  EXPECT_FALSE(readable(daemon.fd(), 20));
}

TEST_F(Frames, AHeldFrameKnowsWhenItsSlotIsTaken) {
  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  FramePublisher camera(bus, "road", kSmallFrame, {.slots = 3});
  ASSERT_TRUE(camera.wait_for_daemon(kPatience));
  publish_frame(camera, 0);
  const auto held = daemon.next(kPatience);
  ASSERT_TRUE(held);
  publish_frame(camera, 1);
  publish_frame(camera, 2);
  EXPECT_TRUE(held->intact());
  camera.begin();
  EXPECT_FALSE(held->intact());
}

TEST_F(Frames, ASlowReaderResumesOnTheNewestAndAccountsForTheRest) {
  FrameSubscriber slow(bus, "road", {.is_daemon = true});
  FramePublisher camera(bus, "road", kSmallFrame);
  ASSERT_TRUE(camera.wait_for_daemon(kPatience));
  for (uint64_t id = 0; id < 200; ++id) publish_frame(camera, id);
  ::usleep(50'000);  // Makes the notices old; a longer pause does no harm.
  const auto frame = slow.next(kPatience);
  ASSERT_TRUE(frame);
  EXPECT_EQ(frame->info.frame_id, 199u);
  EXPECT_EQ(slow.counts().dropped(), 199u);
}

TEST_F(Frames, ARestartWithAnotherSizeIsFollowedAndOldFramesStayMapped) {
  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  std::optional<Frame> old;
  {
    FramePublisher camera(bus, "road", kSmallFrame);
    ASSERT_TRUE(camera.wait_for_daemon(kPatience));
    publish_frame(camera, 41);
    ASSERT_TRUE(old = daemon.next(kPatience));
    EXPECT_TRUE(daemon.has_publisher());
  }
  EXPECT_FALSE(daemon.has_publisher());
  FramePublisher camera(bus, "road", FrameLayout::packed({64, 64}));
  ASSERT_TRUE(eventually([&] { return !daemon.next() && camera.wait_for_daemon(Timeout()); }));
  publish_frame(camera, 0);
  const auto frame = daemon.next(kPatience);
  ASSERT_TRUE(frame);
  EXPECT_TRUE(daemon.restarted());
  EXPECT_EQ(frame->layout.size.width, 64);
  EXPECT_NE(frame->buffer.id, old->buffer.id);
  EXPECT_EQ(old->buffer.bytes[0], 41);
  EXPECT_EQ(daemon.counts().restarts, 1u);
}

class LosslessFrames : public OnABus, public testing::WithParamInterface<bool> {};

TEST_P(LosslessFrames, ReachTheDaemonAndARecorderInOrderWithTheirCalibrations) {
  constexpr uint64_t kCount = 300;
  const auto read_all = [](FrameSubscriber& reader) {
    uint64_t expected = 0;
    while (const auto frame = reader.next(kPatience)) {
      EXPECT_EQ(frame->info.frame_id, expected);
      EXPECT_EQ(frame->buffer.bytes[100], static_cast<uint8_t>(expected));
      ASSERT_EQ(reader.new_calibrations().size(), expected % 100 == 50 ? 1u : 0u);
      for (const Calibration& calibration : reader.new_calibrations()) EXPECT_EQ(calibration.id, expected);
      EXPECT_TRUE(frame->intact());
      reader.acknowledge(frame->info);
      ++expected;
    }
    EXPECT_TRUE(reader.ended());
    EXPECT_EQ(expected, uint64_t{kCount});
  };
  FrameSubscriber daemon(bus, "road", {.is_daemon = true}), recorder(bus, "road", {.delivery = Delivery::kEvery});
  const std::jthread first([&] { read_all(daemon); }), second([&] { read_all(recorder); });
  FramePublisher replay(bus, "road", kSmallFrame, {.slots = 2, .lossless = true, .send_inline = GetParam()});
  for (uint64_t id = 0; id < kCount; ++id) {
    if (id % 100 == 50) replay.attach_calibration({.camera = "road", .id = id});
    ASSERT_TRUE(replay.wait_for_room(kPatience));
    publish_frame(replay, id);
  }
  EXPECT_TRUE(replay.finish(kPatience));
}

INSTANTIATE_TEST_SUITE_P(RingAndInline, LosslessFrames, testing::Bool());

TEST_F(Frames, ALosslessPublisherWaitsForTheDaemonAndItsAcknowledgement) {
  FramePublisher replay(bus, "road", kSmallFrame, {.slots = 2, .lossless = true});
  EXPECT_FALSE(replay.wait_for_room(Timeout(20)));
  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  for (uint64_t id = 0; id < 2; ++id) {
    ASSERT_TRUE(replay.wait_for_room(kPatience));
    publish_frame(replay, id);
  }
  const auto frame = daemon.next(kPatience);
  ASSERT_TRUE(frame);
  EXPECT_FALSE(replay.wait_for_room(Timeout(20)));
  daemon.acknowledge(frame->info);
  EXPECT_TRUE(replay.wait_for_room(kPatience));
  EXPECT_FALSE(replay.finish(Timeout(20)));
}

TEST_F(Frames, TheCallersOwnBuffersCanBeTheSlotsOnceSealed) {
  const UniqueFd buffers[] = {UniqueFd(::memfd_create("a", MFD_CLOEXEC | MFD_ALLOW_SEALING)),
                              UniqueFd(::memfd_create("b", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  const FramePublisherOptions options{.slot_fds = {buffers[0].get(), buffers[1].get()}};
  for (const UniqueFd& buffer : buffers) ASSERT_EQ(::ftruncate(buffer.get(), 4096), 0);
  EXPECT_TRUE(mentions(refusal([&] { FramePublisher(bus, "road", kSmallFrame, options); }), "not sealed"));
  for (const UniqueFd& buffer : buffers) ASSERT_EQ(::fcntl(buffer.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);

  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  FramePublisher camera(bus, "road", kSmallFrame, options);
  ASSERT_TRUE(camera.wait_for_daemon(kPatience));
  ASSERT_EQ(::pwrite(buffers[1].get(), "x", 1, 3), 1);
  camera.publish_slot(1, {});
  const auto frame = daemon.next(kPatience);
  ASSERT_TRUE(frame);
  EXPECT_EQ(frame->buffer.bytes[3], 'x');
  camera.withdraw_slot(1);
  EXPECT_FALSE(frame->intact());
}

TEST_F(Frames, BadSetUpIsRefusedWithItsCause) {
  const FramePublisher first(bus, "road", kSmallFrame);
  EXPECT_TRUE(mentions(refusal([&] { FramePublisher(bus, "road", kSmallFrame); }), "already has a publisher"));
  EXPECT_TRUE(fs::exists(bus.directory() / "frame.road.sock"));
  EXPECT_TRUE(mentions(refusal([&] { FramePublisher(bus, "../road", kSmallFrame); }), "cannot be the name"));
  EXPECT_TRUE(mentions(refusal([&] { FramePublisher(bus, "a", kSmallFrame, {.slots = 65}); }), "2 to 64 slots"));
  EXPECT_TRUE(mentions(refusal([&] { FrameSubscriber(bus, std::string(90, 'a')); }), "Linux allows 107"));
  EXPECT_TRUE(mentions(refusal([&] { Bus(parent / std::string(100, 'a')); }), "Linux allows 107"));

  std::ofstream(bus.directory() / "frame.b.sock") << "precious";
  EXPECT_TRUE(mentions(refusal([&] { FramePublisher(bus, "b", kSmallFrame); }), "in the way"));
  EXPECT_EQ(fs::file_size(bus.directory() / "frame.b.sock"), 8u);

  fs::permissions(parent, fs::perms::all);
  EXPECT_TRUE(mentions(refusal([&] { Bus{parent}; }), "anybody can write"));
}

TEST_F(Frames, OnlyOwnerAndGroupCanReachTheBus) {
  const FramePublisher camera(bus, "road", kSmallFrame);
  EXPECT_EQ(fs::status(bus.directory()).permissions(), fs::perms(02770));
  for (const auto& file : fs::directory_iterator(bus.directory()))
    EXPECT_EQ(file.status().permissions(), fs::perms(0660));
}

}  // namespace
}  // namespace camwarp
