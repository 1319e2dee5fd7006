// A kernel of the cpu or the emulator library. It runs in the caller's thread, as PyTorch's do.
//
// On MindSpore's launch thread it would race with the built-in kernels, which run one stage earlier. On their
// thread, the caller would spin beside it while waiting, and take a core from it.
#pragma once

#include <mutex>

#include "kernel.h"

namespace mco::eager {

// After a built-in kernel, MindSpore's idle threads spin for many milliseconds. While this lives, they sleep.
class SleepingPool {
 public:
  SleepingPool() {
    mindspore::ThreadPool* const pool = mindspore::ActorMgr::GetActorMgrRef()->GetActorThreadPool();
    if (pool == nullptr) return;
    for (mindspore::Worker* worker : pool->*Pool::kWorkers) {
      std::atomic_int& limit = worker->*Worker::kSpinLimit;
      limits_.emplace_back(&limit, limit.exchange(mindspore::kMinSpinCount));
    }
  }

  ~SleepingPool() {
    for (const auto& [limit, before] : limits_) *limit = before;
  }

 private:
  // The public setters could not put each thread's own limit back.
  struct Pool : mindspore::ThreadPool {
    static constexpr auto kWorkers = &Pool::workers_;
  };
  struct Worker : mindspore::Worker {
    static constexpr auto kSpinLimit = &Worker::max_spin_count_;
  };

  std::vector<std::pair<std::atomic_int*, int>> limits_;
};

class HostKernel : public Kernel {
 public:
  // `bound` is from mco_bind, which was given the array `data`. The Plan keeps both alive.
  HostKernel(uintptr_t run_bound, uintptr_t last_error, uintptr_t bound, uintptr_t data)
      : run_bound_(FunctionAt<int(const void*)>(run_bound)),
        last_error_(FunctionAt<const char*()>(last_error)),
        bound_(reinterpret_cast<const void*>(bound)),
        data_(reinterpret_cast<void**>(data)) {}

  void Launch(const std::string& name, const Tensors& inputs, std::vector<ms::Tensor> outputs) override {
    InPlace runner(*this, name, inputs, std::move(outputs));
    const py::gil_scoped_release released;
    Drain(*Pipeline::Get().backend_stage());
    Pipeline::Get().WaitForward();  // raises the error of an earlier operator
    static std::mutex one_at_a_time;
    const std::lock_guard<std::mutex> lock(one_at_a_time);
    const SleepingPool pool;
    runner.LaunchKernel();
  }

 private:
  struct InPlace : Runner {
    InPlace(const HostKernel& own, const std::string& name, const Tensors& in, std::vector<ms::Tensor> out)
        : Runner(name, in, std::move(out)), kernel(own) {}

    void LaunchKernel() override {
      _MallocDeviceAddress();
      ReadAddresses(kernel.data_);
      if (kernel.run_bound_(kernel.bound_) != 0) throw std::runtime_error(kernel.last_error_());
    }

    const HostKernel& kernel;
  };

  int (*run_bound_)(const void*);
  const char* (*last_error_)();
  const void* bound_;
  void** data_;
};

}  // namespace mco::eager
