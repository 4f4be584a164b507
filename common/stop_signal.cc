#include "common/stop_signal.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <initializer_list>
#include <thread>

namespace camwarp {
namespace {

std::atomic<bool> signalled;
sem_t wake_relay;

// A signal handler may not request a stop, which runs callbacks, so a thread does it.
std::stop_token start_relay() {
  ::sem_init(&wake_relay, 0, 0);
  const std::stop_source source;
  // The thread inherits this mask, which leaves signals to the threads whose waits they are to interrupt.
  sigset_t all, before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([source = source]() mutable {
    while (::sem_wait(&wake_relay) != 0) continue;
    source.request_stop();
  }).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return source.get_token();
}

}  // namespace

std::stop_token catch_stop_signals() {
  static const std::stop_token token = start_relay();
  struct sigaction action{};
  action.sa_handler = [](int) {
    signalled = true;
    ::sem_post(&wake_relay);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    // A shell starts background jobs with SIGINT ignored, and scripts still send it; nohup means what it says.
    if (number != SIGHUP || before.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);
  }
  return token;
}

bool stop_signalled() { return signalled; }

}  // namespace camwarp
