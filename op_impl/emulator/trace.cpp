#include "op_impl/emulator/trace.h"

#include "op_impl/emulator/core.h"

namespace mco::emulator {
namespace {

// UB is 16 bank groups, interleaved by 32-byte block. A group has one bank in each 64 KiB.
constexpr int64_t kBankGroups = 16;
constexpr int64_t kBankSpan = 64 * 1024;

// An operand that is one long row moves on by a repeat's worth in each repeat.
LocalOperand InRepeats(LocalOperand operand, int64_t repeats) {
  if (operand.rows > 1) return operand;
  const int64_t blocks = (operand.row_bytes + kBlockBytes - 1) / kBlockBytes;
  operand.pitch = operand.row_bytes = (blocks + repeats - 1) / repeats * kBlockBytes;
  return operand;
}

// In one cycle a bank group serves one read and one write.
int CyclesOfRepeat(const Instruction& instruction, int64_t repeat, int64_t repeats) {
  int visits[2][kBankGroups] = {};
  int64_t last_block[2][kBankGroups];
  int most = 1;
  for (const LocalOperand& whole : instruction.local) {
    const LocalOperand operand = InRepeats(whole, repeats);
    for (int64_t at = 0; at < operand.row_bytes; at += kBlockBytes) {
      const int64_t block = operand.ByteAt(repeat, at) / kBlockBytes, group = block % kBankGroups;
      int& count = visits[operand.access][group];
      if (count == 0 || last_block[operand.access][group] != block) most = std::max(most, ++count);
      last_block[operand.access][group] = block;
    }
  }
  return most;
}

// The hardware keeps a write clear of reads from the same banks, unless they are out of step.
bool WriteMeetsRead(const Instruction& instruction) {
  for (const LocalOperand& out : instruction.local) {
    for (const LocalOperand& in : instruction.local) {
      if (out.access == kWrite && in.access == kRead && out.row_bytes == in.row_bytes &&
          out.start.byte / kBankSpan == in.start.byte / kBankSpan &&
          (out.start.byte - in.start.byte) % kRepeatBytes != 0) {
        return true;
      }
    }
  }
  return false;
}

int64_t CyclesWithConflicts(const Instruction& instruction) {
  int64_t repeats = 1;
  for (const LocalOperand& operand : instruction.local) {
    repeats = std::max(repeats, operand.rows > 1 ? operand.rows : (operand.row_bytes - 1) / kRepeatBytes + 1);
  }
  // The pattern of groups comes round again after 16 repeats, or after 2 with whole-repeat strides.
  const bool in_step =
      std::all_of(instruction.local.begin(), instruction.local.end(),
                  [&](const auto& operand) { return InRepeats(operand, repeats).pitch % kRepeatBytes == 0; });
  const int64_t sample = std::min(repeats, in_step ? 2 : kBankGroups);
  const int least = WriteMeetsRead(instruction) ? 2 : 1;
  int64_t cycles = 0;
  for (int64_t repeat = 0; repeat < sample; ++repeat) {
    cycles += std::max(least, CyclesOfRepeat(instruction, repeat, repeats));
  }
  return std::max(instruction.cycles, cycles * repeats / sample);
}

}  // namespace

void NoteChore(Chore chore, Site site, int64_t bytes) {
  Core& core = Core::Current();
  if (core.recording()) core.trace().Record(chore, site, bytes);
}

bool CoreTrace::Reach(Site site, uintptr_t call) {
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  const bool is_new =
      reached_.insert((reinterpret_cast<uintptr_t>(site.file) * kMixer + call) * kMixer + site.line).second;
  overhead_.fetches += is_new;
  return is_new;
}

void CoreTrace::Record(Chore chore, Site site, int64_t bytes) {
  overhead_.queue_calls += chore == Chore::kQueue;
  if (!Reach(site, static_cast<uintptr_t>(chore)) || chore != Chore::kTiling) return;
  overhead_.tiling_reads = (bytes - 1) / kScalarCacheLineBytes + 1;
  // An event of no accesses, so that each read of the tiling is charged by itself.
  events.push_back({"GET_TILING_DATA", site, kScalar, false, 0, 0, {}, 0, 0, std::exchange(overhead_, {})});
}

void CoreTrace::Record(const Instruction& instruction, const Clock& after) {
  Reach(instruction.site, reinterpret_cast<uintptr_t>(instruction.name));
  const Overhead before = std::exchange(overhead_, {});
  const auto is_ub_access = [](Pipe pipe, size_t transfers, const char* name) {
    return pipe == kScalar && transfers == 0 && name != kSyncAllName;
  };
  if (is_ub_access(instruction.pipe, instruction.global.size(), instruction.name) && !events.empty() &&
      before.queue_calls + before.fetches == 0) {
    Event& last = events.back();
    if (last.count > 0 && is_ub_access(last.pipe, last.transfer_count, last.name) &&
        std::equal(after.begin() + kVector, after.end(), last.after.begin() + kVector)) {
      ++last.count;
      if (!instruction.local.empty() && instruction.local[0].access == kRead)
        last.name = instruction.name;  // so that a read shows
      return;
    }
  }
  events.push_back({instruction.name, instruction.site, instruction.pipe, instruction.guessed, 1,
                    instruction.pipe == kVector ? CyclesWithConflicts(instruction) : instruction.cycles,
                    after, static_cast<uint32_t>(transfers.size()),
                    static_cast<uint32_t>(instruction.global.size()), before});
  transfers.insert(transfers.end(), instruction.global);
}

void Trace::Record(uint32_t core, const Instruction& instruction, const Clock& after) {
  constexpr int64_t kLongest = 24'000'000;
  const size_t before = cores[core].events.size();
  cores[core].Record(instruction, after);
  length += cores[core].events.size() - before;
  if (length > kLongest) {
    throw std::length_error(Join("this launch is too large to trace: it has over ", kLongest,
                                 " instructions. Use a smaller shape or larger tiles"));
  }
}

}  // namespace mco::emulator
