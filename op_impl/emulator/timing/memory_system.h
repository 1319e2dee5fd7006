// Shares the chip's bandwidth among the transfers in flight.
#pragma once

#include "op_impl/emulator/timing/l2_cache.h"
#include "op_impl/emulator/timing/model.h"

namespace mco::timing {

// What all cores share: memory itself; misses and writes together; and L2.
enum Channel { kMemory, kMixed, kL2, kChannelCount };
using PerChannel = std::array<double, kChannelCount>;

// An instruction whose duration depends on what else is running.
struct Flow {
  uint32_t core;
  emulator::Pipe pipe;
  double left;       // bytes
  double top_rate;   // if it had the chip to itself
  PerChannel load;   // on each channel, for each byte
  double limit = 0;  // its top rate for now
  double rate = 0;
};

class MemorySystem {
 public:
  MemorySystem(const Model& model, L2Cache cache) : model_(model), cache_(std::move(cache)) {}

  void Start(uint32_t core, const emulator::Event& event, const emulator::GlobalOperand* transfers,
             const emulator::Staging& staging);

  // Cycles until a flow ends; infinite if there is none.
  double NextEnd();

  // Lets time pass, no further than NextEnd, and moves the flows that end into `ended`.
  void Advance(double cycles, std::vector<Flow>& ended);

  const L2Cache& cache() const { return cache_; }
  PerChannel capacity() const { return {model_.memory_rate, model_.mixed_rate, model_.l2_rate}; }
  const PerChannel& carried() const { return carried_; }

 private:
  void Share();

  Model model_;
  L2Cache cache_;
  std::vector<Flow> flows_;
  std::vector<Flow*> rising_;
  PerChannel carried_{};
};

}  // namespace mco::timing
