#include "tools/bench/latency/processes.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <zmq.h>

#include <csignal>
#include <thread>

#include "common/clock.h"
#include "common/error.h"
#include "common/mapping.h"
#include "msgs/calibrations.h"
#include "msgs/tensors.h"
#include "selfdrive/pipeline/open_backend.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {

Child::Child(const std::function<void()>& body) : pid_(::fork()) {
  if (pid_ < 0) throw_errno("cannot start a process");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::_exit(run_main("camwarp_latency", [&] { return body(), 0; }));
}

Child::~Child() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool Child::has_ended() {
  if (pid_ != 0 && ::waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
  return pid_ == 0;
}

BareSocket::BareSocket(Role role, const std::filesystem::path& path) {
  static void* const context = ::zmq_ctx_new();
  socket_ = ::zmq_socket(context, role == Role::kPublish ? ZMQ_PUB : ZMQ_SUB);
  const std::string address = "ipc://" + path.string();
  if (role == Role::kSubscribe) ::zmq_setsockopt(socket_, ZMQ_SUBSCRIBE, "", 0);
  if ((role == Role::kPublish ? ::zmq_bind : ::zmq_connect)(socket_, address.c_str()) != 0) throw_errno(address);
}

BareSocket::~BareSocket() { ::zmq_close(socket_); }

void BareSocket::send(uint64_t number) { ::zmq_send(socket_, &number, sizeof(number), 0); }

uint64_t BareSocket::receive() {
  uint64_t number = 0;
  while (::zmq_recv(socket_, &number, sizeof(number), 0) < 0) {
  }
  return number;
}

void consume_tensors(const std::filesystem::path& bus, const Rig& rig, Board& board) {
  std::array subscribers = {TensorSubscriber(Bus(bus), rig.outputs[0].name),
                            TensorSubscriber(Bus(bus), rig.outputs[1].name)};
  std::array<SharedTensor, kCameras> tensors;
  for (;;) {
    const size_t behind = tensors[0].info.set_number <= tensors[1].info.set_number ? 0 : 1;
    if (!subscribers[behind].receive(tensors[behind], Timeout(1000))) continue;
    if (tensors[0].info.set_number != tensors[1].info.set_number) continue;
    board.received_ns[tensors[0].info.sources.back().frame_id] = boottime_ns();
  }
}

void send_calibrations(const std::filesystem::path& bus, const Rig& rig, const Board& board) {
  CalibrationPublisher publisher{Bus(bus)};
  for (int step = 0;; ++step) {
    // Not quite five frames, so that it meets them at every phase.
    std::this_thread::sleep_for(std::chrono::microseconds(246'900));
    if (!board.is_calibrating) continue;
    for (const RigCamera& camera : rig.cameras) {
      publisher.publish(openpilot_calibration(camera.name, {0.003, 0.04 + 1e-5 * (step % 100), -0.02}));
    }
  }
}

void relay_bare(const std::filesystem::path& folder, const Rig& rig, const std::string& backend_name,
                std::span<const uint8_t> frames, Board& board) {
  const std::unique_ptr<Backend> backend = open_backend(rig, backend_name).backend;
  std::vector<std::unique_ptr<Plan>> plans;
  for (const WarpJob& job : warp_jobs(rig))
    plans.push_back(backend->make_plan(job.reads, {&kCameraLayout, 1}, job.format));
  const size_t tensor_bytes = rig.outputs[0].format.frame_bytes();
  const Mapping tensors(tensor_bytes * kCameras * kSlots);
  BareSocket in(BareSocket::Role::kSubscribe, folder / "bare-frames");
  BareSocket out(BareSocket::Role::kPublish, folder / "bare-tensors");
  for (;;) {
    const uint64_t number = in.receive();
    const int64_t began_ns = boottime_ns();
    for (int camera = 0; camera < kCameras; ++camera) {
      const size_t slot = number % kSlots * kCameras + camera;
      const FrameBuffer frame{frames.subspan(bare_frame_offset(camera, number), kCameraLayout.end()), slot + 1};
      plans[camera]->start({&frame, 1}, tensors.bytes().subspan(slot * tensor_bytes, tensor_bytes));
    }
    backend->finish();
    board.bare_warp_ns[number] = boottime_ns() - began_ns;
    out.send(number);
  }
}

void consume_bare(const std::filesystem::path& folder, Board& board) {
  BareSocket in(BareSocket::Role::kSubscribe, folder / "bare-tensors");
  for (;;) {
    const uint64_t number = in.receive();
    board.received_ns[number] = boottime_ns();
  }
}

size_t bare_frame_offset(int camera, uint64_t number) {
  constexpr size_t kSlotBytes = size_t{4} << 20;
  return (camera * kSlots + number % kSlots) * kSlotBytes;
}

}  // namespace camwarp
