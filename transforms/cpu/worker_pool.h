#pragma once

#include <sys/types.h>

#include <atomic>
#include <thread>
#include <vector>

namespace camwarp::cpu {

// Threads that share numbered tasks with their caller. In a forked child, which lacks them, the caller does all.
class WorkerPool {
 public:
  // `threads` counts the caller.
  explicit WorkerPool(int threads);
  ~WorkerPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `task(index, thread)` for each index below `count` and waits for all. `thread` is below threads().
  template <typename Task>
  void for_each(int count, const Task& task) {
    run(count, &task,
        [](const void* what, int index, int thread) { (*static_cast<const Task*>(what))(index, thread); });
  }

 private:
  using Call = void (*)(const void* task, int index, int thread);

  void run(int count, const void* task, Call call);
  void take_tasks(int thread);

  const pid_t owner_;
  const void* task_ = nullptr;
  Call call_ = nullptr;
  int count_ = 0;
  std::atomic<int> unclaimed_ = 0, unfinished_ = 0;
  std::atomic<unsigned> round_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace camwarp::cpu
