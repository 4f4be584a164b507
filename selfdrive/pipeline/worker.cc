#include "selfdrive/pipeline/worker.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

namespace camwarp {
namespace {

// Not SCHED_IDLE, which a busy machine would starve for seconds, while a restarted camera waits for its plan.
void lower_own_priority() {
  const sched_param none{};
  ::sched_setscheduler(0, SCHED_BATCH, &none);
  // On Linux each thread has its own niceness: this one's becomes the main thread's plus 5.
  ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, static_cast<id_t>(::getpid())) + 5);
}

}  // namespace

Worker::Worker(const char* thread_name, std::function<void()> job, std::function<void()> on_done, Priority priority)
    : job_(std::move(job)),
      on_done_(std::move(on_done)),
      thread_([this, thread_name, priority] { run(thread_name, priority); }) {
  wait();
}

Worker::~Worker() {
  wait();
  state_.store(kStopping);
  state_.notify_all();
  thread_.join();
}

void Worker::start() {
  state_.store(kBusy);
  state_.notify_all();
}

std::exception_ptr Worker::take_error() { return std::exchange(error_, nullptr); }

void Worker::run(const char* thread_name, Priority priority) {
  ::pthread_setname_np(::pthread_self(), thread_name);
  if (priority == Priority::kLow) lower_own_priority();
  state_.store(kIdle);
  state_.notify_all();
  for (;;) {
    state_.wait(kIdle);
    if (state_.load() == kStopping) return;
    try {
      job_();
    } catch (...) {
      error_ = std::current_exception();
    }
    state_.store(kIdle);
    state_.notify_all();
    if (on_done_) on_done_();
  }
}

}  // namespace camwarp
