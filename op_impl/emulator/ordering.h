// What is ordered before what on one core.
//
// The emulator runs instructions in program order, while the hardware runs its pipes side by side.
// So each pipe has a vector clock, which only flags, queues and barriers advance.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "op_impl/emulator/instruction.h"

namespace mco::emulator {

// The `number`th instruction of a pipe, from 1. Number 0 is before everything.
struct Stamp {
  Pipe pipe = kScalar;
  uint32_t number = 0;
};

class Ordering {
 public:
  // Enters an instruction, which clock(pipe) then describes.
  Stamp Begin(const Instruction& instruction);
  const Clock& clock(Pipe pipe) const { return clocks_[pipe]; }

  // Fails unless `earlier` has finished before `now` starts. `memory` is what both touch.
  void RequireFinished(Stamp earlier, const Instruction& now, const char* memory) const {
    if (earlier.number > clocks_[now.pipe][earlier.pipe]) FailUnordered(earlier, now, memory);
  }

  // The two halves of any synchronisation.
  Clock Signal(Pipe from) const;
  void Await(Pipe to, const Clock& signal);

  void Barrier(Pipe pipe) { Await(pipe, Signal(pipe)); }
  void BarrierAll();

  void SetFlag(Pipe from, Pipe to, int id, Site site);
  void WaitFlag(Pipe from, Pipe to, int id, Site site);
  void RequireNoFlagsLeft() const;

 private:
  struct Call {
    const char* name;
    Site site;
  };
  struct Flag {
    Clock signal;
    Site site;
  };

  [[noreturn]] void FailUnordered(Stamp earlier, const Instruction& now, const char* memory) const;

  std::array<Clock, kPipeCount> clocks_{};
  Clock issued_{};
  std::array<std::vector<std::pair<uint32_t, Call>>, kPipeCount> calls_;  // by the first number of each run
  std::map<std::tuple<Pipe, Pipe, int>, Flag> flags_;
};

}  // namespace mco::emulator
