// What is ordered before what on one core.
//
// The emulator runs instructions in program order, while the hardware runs its pipes side by side.
// So each pipe has a vector clock, which only flags, queues and barriers advance.
#pragma once

#include <optional>
#include <vector>

#include "op_impl/emulator/instruction.h"

namespace mco::emulator {

// The `number`th instruction of a pipe, from 1. Number 0 is before everything.
struct Stamp {
  Pipe pipe = kScalar;
  uint32_t number = 0;
};

// The pipe that sets a flag, and the one that waits for it.
struct Route {
  Pipe from;
  Pipe to;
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

  // The same in UB, where the compiler puts flags between the scalar pipe and any other.
  void OrderInUb(Stamp earlier, const Instruction& now) {
    if (earlier.number <= clocks_[now.pipe][earlier.pipe]) return;
    if (earlier.pipe != kScalar && now.pipe != kScalar) FailUnordered(earlier, now, "UB");
    Await(now.pipe, Signal(earlier.pipe));
  }

  // The same for two vector instructions, without counting on the barriers that the compiler adds.
  void RequireBarrier(uint32_t earlier, const Instruction& now) const {
    if (earlier > fenced_) FailWithoutBarrier(earlier, now);
  }

  // The two halves of any synchronisation.
  Clock Signal(Pipe from) const;
  void Await(Pipe to, const Clock& signal);

  void Barrier(Pipe pipe) { Await(pipe, Signal(pipe)); }
  void BarrierAll();

  // A kernel's own flags.
  void SetFlag(Route route, int id, Site site);
  void WaitFlag(Route route, int id, Site site);
  void RequireNoFlagsLeft();

  // TPipe's pool of event IDs. Fetch gives the lowest that nobody holds.
  int FetchEvent(Route route, Site site);
  int HoldEvent(Route route, Site site);
  void ReleaseEvent(Route route, int id, Site site);

  // A queue's flags, each of which holds an ID of the pool from Send to Receive.
  int Send(Route route, Site site);
  void Receive(Route route, int id);

  // Waits for the flags of freed queue buffers, and refills the pool.
  void ResetEvents();

 private:
  struct Call {
    const char* name;
    Site site;
  };
  struct Flag {
    Clock signal;
    Site site;
    bool of_queue;
  };
  struct EventId {
    bool held = false;
    std::optional<Flag> flag;
  };
  using EventIds = std::array<EventId, 8>;

  EventIds& IdsOf(Route route) { return ids_[route.from][route.to]; }
  int LowestFree(Route route);
  void Raise(Route route, int id, Site site, bool of_queue);
  const Call& CallOf(Stamp stamp) const;

  void FailWithoutBarrier(uint32_t earlier, const Instruction& now) const;
  [[noreturn]] void FailUnordered(Stamp earlier, const Instruction& now, const char* memory) const;

  std::array<Clock, kPipeCount> clocks_{};
  Clock issued_{};
  uint32_t fenced_ = 0;  // vector instructions that a barrier or flag of the kernel's own has waited for
  std::array<std::vector<std::pair<uint32_t, Call>>, kPipeCount> calls_;  // by the first number of each run
  EventIds ids_[kPipeCount][kPipeCount];
};

}  // namespace mco::emulator
