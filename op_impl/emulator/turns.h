// Lets the cores of a launch wait for one another, though only one ever runs.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace mco::emulator {

// Core 0 makes one at its first SyncAll. Each later core then gets a thread, to keep its place in the kernel,
// and they take turns in their order.
class Turns {
 public:
  Turns(uint32_t cores, std::function<void(uint32_t)> run_core);

  // Hands over to the next core, and returns when this one's turn has come again. Throws another core's
  // fault.
  void Yield(uint32_t core);

  // For core 0, once it has ended or failed: the others do the same. Throws the first fault.
  void Finish(std::exception_ptr fault);

 private:
  void HandOver(uint32_t from);
  void End(uint32_t core, std::exception_ptr fault);

  std::function<void(uint32_t)> run_core_;
  std::vector<std::condition_variable> woken_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  uint32_t turn_ = 0;
  std::exception_ptr fault_;
};

}  // namespace mco::emulator
