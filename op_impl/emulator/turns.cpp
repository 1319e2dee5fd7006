#include "op_impl/emulator/turns.h"

namespace mco::emulator {

Turns::Turns(uint32_t cores, std::function<void(uint32_t)> run_core)
    : run_core_(std::move(run_core)), woken_(cores) {}

void Turns::HandOver(uint32_t from) {
  turn_ = (from + 1) % woken_.size();
  if (turn_ <= threads_.size()) return woken_[turn_].notify_one();
  threads_.emplace_back([this, core = turn_] {
    try {
      run_core_(core);
      End(core, nullptr);
    } catch (...) {
      End(core, std::current_exception());
    }
  });
}

void Turns::Yield(uint32_t core) {
  std::unique_lock lock(mutex_);
  HandOver(core);
  woken_[core].wait(lock, [&] { return turn_ == core || fault_; });
  if (fault_) std::rethrow_exception(fault_);
}

void Turns::End(uint32_t core, std::exception_ptr fault) {
  const std::lock_guard lock(mutex_);
  if (!fault_) fault_ = fault;
  if (!fault_) return HandOver(core);
  for (std::condition_variable& woken : woken_) woken.notify_one();
}

void Turns::Finish(std::exception_ptr fault) {
  End(0, fault);
  for (std::thread& thread : threads_) thread.join();
  if (fault_) std::rethrow_exception(fault_);
}

}  // namespace mco::emulator
