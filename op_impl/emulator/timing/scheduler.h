// Gives every instruction of a trace a start and an end.
//
// A core's scalar pipe issues instructions in program order. Each other pipe runs its own in order, as soon
// as they are issued and what they wait for has ended. Cores meet only in the memory system.
#pragma once

#include "op_impl/emulator/timing/memory_system.h"

namespace mco::timing {

struct Span {
  double start;
  double end;
};

struct Schedule {
  double cycles = 0;
  double fetching = 0;                   // cycles that the first core waits for code and tiling
  std::vector<std::vector<Span>> spans;  // by core, then like its events
  std::vector<std::array<double, emulator::kPipeCount>> busy;  // by core
};

Schedule MakeSchedule(const emulator::Trace& trace, const Model& model, MemorySystem& memory);

}  // namespace mco::timing
