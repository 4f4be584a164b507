#include <dlfcn.h>

#include <cstring>
#include <thread>

#include "msgs/remote.h"
#include "tests/msgs/bus_fixture.h"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
namespace {
thread_local bool counting = false;
thread_local size_t allocations = 0;
}  // namespace

// ZeroMQ's own allocations are not ours to avoid.
void* operator new(size_t size) {
  Dl_info caller{};
  if (counting && ::dladdr(__builtin_return_address(0), &caller) != 0 && !std::strstr(caller.dli_fname, "libzmq")) {
    ++allocations;
  }
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace camwarp {
namespace {

using Tensors = OnABus;
constexpr TensorSubscriberOptions kEvery{.delivery = Delivery::kEvery, .max_age = {}};

TensorInfo full_tensor() {
  const std::string camera = "a_name_too_long_for_a_short_string";
  return {.output = "img",
          .shape = {3, 2},
          .dtype = DType::kFloat32,
          .layout = "rgb_chw",
          .run_id = 1,
          .set = "driving",
          .set_number = 2,
          .skew_ns = 3,
          .sources = {{camera, -4, 5, 6, 7, 8, 9, 10}, {camera, 0, 11, 12, 13, 14, 15, 16}},
          .missing_cameras = {"wide"},
          .missing_sources = {{.camera = "wide", .calibration_id = 17}},
          .calibrations = {{camera, 16, {0.1, 0.2, 0.3}, std::array{1.0, 2.0, 3.0}, 18, 19}, {.camera = "wide"}}};
}

TEST_F(Tensors, KeepEveryFieldByRingAndInline) {
  TensorPublisher publisher(bus, "img", 24);
  for (const bool receive_inline : {false, true}) {
    TensorSubscriber consumer(bus, "img", {.max_age = {}, .receive_inline = receive_inline});
    Tensor tensor;
    ASSERT_TRUE(eventually([&] {
      publish_tensor(publisher, full_tensor(), 5);
      return consumer.receive(tensor, Timeout(10));
    }));
    EXPECT_EQ(tensor.bytes, std::vector<uint8_t>(24, 5));
    EXPECT_GT(tensor.info.publish_ns, 0);
    tensor.info.stream_id = tensor.info.sequence = tensor.info.publish_ns = 0;
    EXPECT_EQ(tensor.info, full_tensor());
  }
}

TEST_F(Tensors, AReadThatIsOvertakenSaysSo) {
  TensorSubscriber consumer(bus, "img", kEvery);
  TensorPublisher publisher(bus, "img", 24, 2);
  ASSERT_TRUE(publisher.wait_for_room(kPatience));
  publish_tensor(publisher, small_tensor(), 1);
  SharedTensor tensor;
  ASSERT_TRUE(consumer.receive(tensor, kPatience));
  EXPECT_TRUE(tensor.read([](auto bytes) { EXPECT_EQ(bytes.size(), 24u); }));
  EXPECT_FALSE(tensor.read([&](auto) {
    publish_tensor(publisher, small_tensor(), 2);
    publisher.begin();
  }));
}

TEST_F(Tensors, AHeldOneOutlivesTheDaemonWhoseDeathIsSeen) {
  SharedTensor tensor;
  {
    TensorSubscriber consumer(bus, "img", kEvery);
    {
      TensorPublisher publisher(bus, "img", 24);
      ASSERT_TRUE(publisher.wait_for_room(kPatience));
      publish_tensor(publisher, small_tensor(), 9);
      ASSERT_TRUE(consumer.receive(tensor, kPatience));
      EXPECT_TRUE(consumer.has_publisher());
    }
    EXPECT_FALSE(consumer.has_publisher());
  }
  EXPECT_TRUE(tensor.read([](auto bytes) { EXPECT_EQ(bytes[23], 9); }));
}

TEST_F(Tensors, AStaleOneIsNeverHandedOut) {
  TensorSubscriber consumer(bus, "img", {.delivery = Delivery::kEvery, .max_age = Timeout(10)});
  TensorPublisher publisher(bus, "img", 24);
  ASSERT_TRUE(publisher.wait_for_room(kPatience));
  publish_tensor(publisher, small_tensor(), 1);
  ::usleep(20'000);
  Tensor tensor;
  EXPECT_TRUE(eventually([&] { return consumer.receive(tensor, Timeout()) || consumer.counts().stale == 1; }));
  EXPECT_EQ(consumer.counts().delivered, 0u);
}

TEST_F(Tensors, AConsumerOfEveryOnePacesLosslessRunsOnlyAndUntilItGoes) {
  std::optional<TensorSubscriber> consumer(std::in_place, bus, "img", kEvery);
  TensorPublisher publisher(bus, "img", 24, 2);
  TensorInfo info = small_tensor();
  for (int i = 0; i < 6; ++i) {
    info.lossless = i >= 4;
    ASSERT_TRUE(publisher.wait_for_room(kPatience));
    publish_tensor(publisher, info, 0);
  }
  EXPECT_FALSE(publisher.wait_for_room(Timeout(20)));
  consumer.reset();
  EXPECT_TRUE(publisher.wait_for_room(Timeout(20'000)));  // Sooner than the publisher's own patience.
}

TEST_F(Tensors, SetsComeOnlyWhole) {
  SetSubscriber consumer(bus, {"img", "big_img"}, kEvery);
  TensorPublisher narrow(bus, "img", 24), wide(bus, "big_img", 24);
  ASSERT_TRUE(narrow.wait_for_room(kPatience) && wide.wait_for_room(kPatience));
  const auto publish = [](TensorPublisher& publisher, uint64_t run_id, uint64_t number) {
    publish_tensor(publisher, {.shape = {24}, .run_id = run_id, .set = "driving", .set_number = number}, number);
  };
  publish(narrow, 1, 2);  // Left over from before a reload.
  for (const uint64_t number : {1, 2, 4}) publish(narrow, 2, number);
  for (const uint64_t number : {2, 3, 4}) publish(wide, 2, number);

  std::vector<Tensor> tensors;
  for (const int number : {2, 4}) {
    ASSERT_TRUE(consumer.receive(tensors, kPatience));
    for (const Tensor& tensor : tensors)
      EXPECT_EQ(std::pair(tensor.info.run_id, +tensor.bytes[0]), std::pair(2ul, number));
  }
  EXPECT_EQ(consumer.unpaired(), 3u);

  publish_tensor(narrow, small_tensor("img"), 0);
  publish_tensor(wide, small_tensor("big_img"), 0);
  EXPECT_TRUE(mentions(refusal([&] { (void)consumer.receive(tensors, kPatience); }), "not in one set"));
}

TEST_F(Tensors, ASetIsNotHandedOutOnceItsFirstTensorIsStale) {
  SetSubscriber consumer(bus, {"img", "big_img"}, {.delivery = Delivery::kEvery, .max_age = Timeout(100)});
  TensorPublisher narrow(bus, "img", 24), wide(bus, "big_img", 24);
  ASSERT_TRUE(narrow.wait_for_room(kPatience) && wide.wait_for_room(kPatience));
  const TensorInfo info{.shape = {24}, .set = "driving", .set_number = 1};
  publish_tensor(narrow, info, 1);
  const std::jthread stalled([&] {
    ::usleep(200'000);
    publish_tensor(wide, info, 1);
  });
  std::vector<Tensor> tensors;
  EXPECT_FALSE(consumer.receive(tensors, Timeout(400)));
}

#ifdef COUNTS_ALLOCATIONS
TEST_F(Tensors, NeitherEndAllocatesOnceWarm) {
  FrameSubscriber daemon(bus, "road", {.is_daemon = true});
  FramePublisher camera(bus, "road", kSmallFrame, {.lossless = true});
  TensorSubscriber consumer(bus, "img", kEvery);
  TensorPublisher output(bus, "img", 24);
  TensorInfo info = full_tensor();
  info.lossless = true;
  Calibration calibration = info.calibrations[0];
  Tensor tensor;
  size_t warm = 0;
  counting = true;
  for (uint64_t id = 0; id < 100; ++id) {
    if (id == 10) warm = allocations;
    ++calibration.id;
    camera.attach_calibration(calibration);
    ASSERT_TRUE(camera.wait_for_room(kPatience) && output.wait_for_room(kPatience));
    publish_frame(camera, id);
    const auto frame = daemon.next(kPatience);
    ASSERT_TRUE(frame);
    daemon.acknowledge(frame->info);
    output.begin();
    output.publish(info);
    ASSERT_TRUE(consumer.receive(tensor, kPatience));
  }
  counting = false;
  EXPECT_GT(warm, 0u);
  EXPECT_EQ(allocations, warm);
}
#endif

class RemoteTensors : public OnABus {
 protected:
  RemoteTensors() {
    for (const char* name : {"server", "friend", "stranger"}) write_key_pair(parent / name);
  }

  TensorServerOptions locked() const {
    return {"127.0.0.1:0", {"img", "img2"}, parent / "server.key", {parent / "friend.pub"}};
  }

  void pump(TensorServer& server) {
    publish_tensor(img, small_tensor("img"), 1);
    publish_tensor(img2, small_tensor("img2"), 2);
    server.serve(Timeout(5));
  }

  TensorPublisher img{bus, "img", 24}, img2{bus, "img2", 24};
  Tensor tensor;
};

TEST_F(RemoteTensors, GoWithoutKeysOnlyOnRequestAndNamesDoNotMatchByPrefix) {
  TensorServerOptions options{"localhost:0", {"img", "img2"}};
  EXPECT_TRUE(mentions(refusal([&] { TensorServer(bus, options); }), "--no-keys"));
  options.no_keys = true;
  TensorServer server(bus, options);
  TensorSubscriber client(RemoteBus{server.address()}, "img", kEvery), other(RemoteBus{server.address()}, "img2");
  ASSERT_TRUE(eventually([&] {
    pump(server);
    while (client.receive(tensor, Timeout())) EXPECT_EQ(tensor.bytes, std::vector<uint8_t>(24, 1));
    return other.receive(tensor, Timeout()) && client.counts().delivered > 10;
  }));
}

TEST_F(RemoteTensors, ReachOnlyAllowedClients) {
  TensorServer server(bus, locked());
  TensorSubscriber allowed(RemoteBus{server.address(), parent / "server.pub", parent / "friend.key"}, "img");
  TensorSubscriber stranger(RemoteBus{server.address(), parent / "server.pub", parent / "stranger.key"}, "img");
  TensorSubscriber keyless(RemoteBus{server.address()}, "img");
  ASSERT_TRUE(eventually([&] {
    pump(server);
    EXPECT_FALSE(stranger.receive(tensor, Timeout()) || keyless.receive(tensor, Timeout()));
    return allowed.receive(tensor, Timeout()) && allowed.counts().delivered > 10 &&
           !stranger.counts().last_error.empty();
  }));
  EXPECT_TRUE(mentions(stranger.counts().last_error, "does not allow"));
}

TEST_F(RemoteTensors, KeysAreCheckedAndNeverReplaced) {
  TensorServerOptions options = locked();
  options.allowed_clients.clear();
  EXPECT_TRUE(mentions(refusal([&] { TensorServer(bus, options); }), "go together"));
  options.allowed_clients = {parent / "friend.key"};
  EXPECT_TRUE(mentions(refusal([&] { TensorServer(bus, options); }), "friend.key:1: expected \"camwarp-public-key"));
  EXPECT_TRUE(mentions(refusal([&] { write_key_pair(parent / "server"); }), "exists"));
  EXPECT_EQ(std::filesystem::status(parent / "server.key").permissions(), std::filesystem::perms(0600));
}

}  // namespace
}  // namespace camwarp
