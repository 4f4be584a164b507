#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

namespace camwarp {

// A thread that runs one job each time it is asked. The owner's thread never takes a lock, so a
// starved worker cannot hold it up. What the job touches belongs to the worker while is_busy().
class Worker {
 public:
  enum class Priority { kLow, kInherited };

  // `on_done` is called on the worker's thread, once is_busy() has become false.
  Worker(const char* thread_name, std::function<void()> job, std::function<void()> on_done = {},
         Priority priority = Priority::kLow);
  // Waits for the job.
  ~Worker();

  bool is_busy() const { return state_.load(std::memory_order_acquire) == kBusy; }
  void wait() const { state_.wait(kBusy, std::memory_order_acquire); }

  // These two only while it is not busy.
  void start();
  // What the last job threw, once.
  std::exception_ptr take_error();

 private:
  enum State : int { kIdle, kBusy, kStopping };

  void run(const char* thread_name, Priority priority);

  std::function<void()> job_;
  std::function<void()> on_done_;
  std::exception_ptr error_;
  std::atomic<State> state_ = kBusy;  // Until the thread has set its priority.
  std::thread thread_;
};

}  // namespace camwarp
