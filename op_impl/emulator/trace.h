// The instructions that a kernel issued, and what each waited for. The timing model schedules these.
#pragma once

#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "op_impl/emulator/instruction.h"

namespace mco::emulator {

inline constexpr char kSyncAllName[] = "SyncAll";
constexpr int64_t kScalarCacheLineBytes = 64;

// A call that issues no instruction to another pipe, but costs the scalar unit time.
enum class Chore { kBuffer, kQueue, kFlag, kTiling };

// Adds it to the current core's trace, if there is one. `bytes` are those of a tiling struct.
void NoteChore(Chore chore, Site site, int64_t bytes = 0);

// What the scalar unit does between one event and the next.
struct Overhead {
  uint32_t queue_calls = 0;
  uint16_t fetches = 0;       // calls that the core reaches for the first time
  uint16_t tiling_reads = 0;  // in lines of the data cache
};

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
  Overhead before;
};

// How the operands of an instruction on the cube pipe pass through L1.
struct Staging {
  int64_t rows = 0;  // of all the copies into L1
  // With one buffer in L1, a copy waits until the one before has arrived and moved on to L0.
  int64_t waits = 0;
  int64_t move_cycles = 0;
};

class CoreTrace {
 public:
  void Record(const Instruction& instruction, const Clock& after);
  void Record(Chore chore, Site site, int64_t bytes);

  std::vector<Event> events;  // in program order
  std::vector<GlobalOperand> transfers;
  std::vector<Staging> stagings;  // one for each event on the cube pipe
  int64_t results = 0;            // tensors that went through an output queue: as a rule, one for each tile

 private:
  // True the first time. `call` tells calls on one line apart.
  bool Reach(Site site, uintptr_t call);

  Overhead overhead_;  // since the last event
  std::unordered_set<uint64_t> reached_;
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
