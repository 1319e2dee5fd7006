// The instructions that a kernel issued, and what each waited for. The timing model schedules these.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "op_impl/emulator/instruction.h"

namespace mco::emulator {

inline constexpr char kSyncAllName[] = "SyncAll";

struct Event {
  const char* name;
  Site site;
  Pipe pipe;
  bool guessed;    // its cost
  uint32_t count;  // above 1 for a run of scalar accesses to UB
  int64_t cycles;  // of arithmetic, bank conflicts included
  Clock after;
  uint32_t first_transfer;
  uint32_t transfer_count;
};

// How the operands of an instruction on the cube pipe pass through L1.
struct Staging {
  int64_t rows = 0;  // of all the copies into L1
  // With one buffer in L1, a copy waits until the one before has arrived and moved on to L0.
  int64_t waits = 0;
  int64_t move_cycles = 0;
};

struct CoreTrace {
  void Record(const Instruction& instruction, const Clock& after);

  std::vector<Event> events;  // in program order
  std::vector<GlobalOperand> transfers;
  std::vector<Staging> stagings;  // one for each event on the cube pipe
  int64_t results = 0;            // tensors that went through an output queue: as a rule, one for each tile
};

struct Trace {
  // Throws once the trace would take gigabytes.
  void Record(uint32_t core, const Instruction& instruction, const Clock& after);

  bool computes = false;  // whether instructions are also carried out, so that data can steer the kernel
  int64_t length = 0;     // in events
  std::vector<CoreTrace> cores;
  int64_t ub_bytes = 0;  // of the core that uses most
  std::vector<std::pair<const char*, int64_t>> plan;
};

}  // namespace mco::emulator
