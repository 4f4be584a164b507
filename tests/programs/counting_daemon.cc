// The daemon, printing a line for each turn of its loop in which that thread called `new`.
// Usage: counting_daemon RIG BUS

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <utility>

#include "common/error.h"
#include "selfdrive/daemon/daemon.h"

namespace {

thread_local int allocations = 0;

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// Takes the place of the C library's: each turn ends in one call.
extern "C" int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* /*signals*/) {
  if (allocations > 0) std::fprintf(stderr, "allocated %d\n", std::exchange(allocations, 0));
  timespec left = timeout != nullptr ? *timeout : timespec{};
  return static_cast<int>(::syscall(SYS_ppoll, fds, count, timeout != nullptr ? &left : nullptr, nullptr, 0));
}

int main(int argc, char** argv) {
  return camwarp::run_main("counting_daemon", [&] {
    if (argc != 3) camwarp::refuse("give a rig and a bus");
    camwarp::run_daemon({.config = argv[1], .bus = argv[2], .backend = "cpu"});
    return 0;
  });
}
