#include "common/stop_signal.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace camwarp {
namespace {

std::atomic<bool> signalled;

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { signalled = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    // A shell starts background jobs with SIGINT ignored, and scripts still send it; nohup means what it says.
    if (number != SIGHUP || before.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);
  }
}

bool stop_signalled() { return signalled; }

}  // namespace camwarp
