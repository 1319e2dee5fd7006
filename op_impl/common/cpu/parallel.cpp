// A pool whose threads sleep soon after a job. OpenMP's spin instead, which takes the cores from MindSpore's
// next matmul, and its barrier waits for every thread, even one that the system has descheduled.
#include "op_impl/common/cpu/parallel.h"

#include <pthread.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace mco {
namespace {

// About one task, and about the gap between two kernels of a graph. Waking a thread takes as long.
constexpr std::chrono::microseconds kPollTime(100);

// Waits a moment for `ready`, but leaves the core to any thread that has work.
template <class Ready>
bool Poll(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return ready();
}

class Job {
 public:
  Job(int64_t count, const std::function<void(int64_t)>& task) : count_(count), task_(task) {
    std::fegetenv(&float_mode_);
  }

  void Work() {
    try {
      for (int64_t index; (index = next_++) < count_;) task_(index);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  // Helpers round, and treat subnormals, as the caller does.
  void Help() {
    std::fesetenv(&float_mode_);
    Work();
  }

  void RethrowError() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const int64_t count_;
  const std::function<void(int64_t)>& task_;
  std::fenv_t float_mode_;
  std::atomic<int64_t> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

class Pool {
 public:
  // Serves one caller at a time. Another works alone, since the cores are taken.
  void Run(Job& job, int helpers) {
    const std::unique_lock<std::mutex> turn(turn_, std::try_to_lock);
    if (!turn) return job.Work();
    Grow(helpers);
    Offer(&job, helpers);
    for (int i = 0; i < helpers; ++i) offered_.notify_one();
    job.Work();
    Offer(nullptr, 0);

    if (Poll([&] { return busy_ == 0; })) return;
    std::unique_lock<std::mutex> lock(mutex_);
    finished_.wait(lock, [&] { return busy_ == 0; });
  }

 private:
  void Grow(int helpers) {
    try {
      for (; threads_ < helpers; ++threads_) std::thread([this] { Serve(); }).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads; those that exist do the work.
    }
  }

  void Offer(Job* job, int seats) {
    const std::lock_guard<std::mutex> lock(mutex_);
    job_ = job;
    seats_ = seats;
  }

  [[noreturn]] void Serve() {
    pthread_setname_np(pthread_self(), "ms_custom_ops");
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      offered_.wait(lock, [&] { return seats_ > 0; });
      --seats_;
      ++busy_;
      Job* job = job_;
      lock.unlock();
      job->Help();
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
      lock.unlock();
      Poll([&] { return seats_ > 0; });
      lock.lock();
    }
  }

  std::mutex turn_;
  int threads_ = 0;  // guarded by turn_

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  Job* job_ = nullptr;
  std::atomic<int> seats_{0}, busy_{0};  // written under the mutex, and polled without it
};

// Never destroyed, so that exit does not race with the threads. A forked child has none of
// them, and starts a pool of its own.
Pool& ThePool() {
  static Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

void RunTasks(int64_t count, int threads, const std::function<void(int64_t)>& task) {
  if (threads <= 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job(count, task);
  ThePool().Run(job, static_cast<int>(std::min<int64_t>(threads, count)) - 1);
  job.RethrowError();
}

}  // namespace mco
