#include "transforms/cpu/worker_pool.h"

#include <unistd.h>

namespace camwarp::cpu {

WorkerPool::WorkerPool(int threads) : owner_(::getpid()) {
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] {
      for (unsigned seen = 0; !stopping_;) {
        round_.wait(seen);
        seen = round_;
        take_tasks(thread);
      }
    });
  }
}

WorkerPool::~WorkerPool() {
  if (::getpid() != owner_) {
    // These handles name the parent's threads: joining, detaching and destroying them are all errors here.
    for (std::thread& worker : workers_) new (&worker) std::thread;
    return;
  }
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

// The caller waits for tasks, not for workers, so one that wakes late delays nothing.
void WorkerPool::run(int count, const void* task, Call call) {
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  ++round_;
  round_.notify_all();
  take_tasks(0);
  for (int left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
}

void WorkerPool::take_tasks(int thread) {
  for (int left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    call_(task_, count_ - left, thread);
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_;
  }
}

}  // namespace camwarp::cpu
