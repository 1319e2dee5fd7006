#include "op_impl/emulator/timing/l2_cache.h"

#include "op_impl/emulator/global_memory.h"

namespace mco::timing {

using emulator::GlobalMemory;
using emulator::GlobalOperand;

// The unit of the vendor's hit and miss counters.
constexpr int64_t kLineBytes = 128;

template <class Visit>
void L2Cache::ForEachLine(const GlobalOperand& transfer, Visit visit) {
  const size_t tensor = GlobalMemory::TensorAt(transfer.start.byte);
  if (used_at_.size() <= tensor) used_at_.resize(tensor + 1);
  std::vector<uint32_t>& lines = used_at_[tensor];
  for (int64_t row = 0; row < transfer.rows; ++row) {
    const int64_t begin = GlobalMemory::OffsetAt(transfer.start.byte) + row * transfer.pitch;
    const size_t last = (begin + transfer.row_bytes - 1) / kLineBytes;
    if (lines.size() <= last) lines.resize(last + 1);
    for (size_t line = begin / kLineBytes; line <= last; ++line) visit(lines[line]);
  }
}

L2Cache::L2Cache(const emulator::Trace& trace, int64_t capacity, uint64_t resident)
    : capacity_(capacity / kLineBytes), resident_(resident) {
  int64_t distinct = 0;
  for (const emulator::CoreTrace& core : trace.cores) {
    for (const GlobalOperand& transfer : core.transfers) {
      if (transfer.start.bypass_l2 || distinct > capacity_) continue;
      ForEachLine(transfer, [&](uint32_t& seen) { distinct += !std::exchange(seen, 1); });
    }
  }
  overflows_ = distinct > capacity_;
  used_at_.clear();
}

double L2Cache::Touch(const GlobalOperand& transfer) {
  if (resident_ >> GlobalMemory::TensorAt(transfer.start.byte) & 1) return 1;
  if (transfer.start.bypass_l2) return 0;
  int64_t lines = 0, hits = 0;
  ForEachLine(transfer, [&](uint32_t& used_at) {
    const bool hit = used_at != 0 && fills_ - used_at < capacity_;
    ++lines;
    hits += hit;
    fills_ += !hit;
    used_at = fills_;
  });
  return static_cast<double>(hits) / lines;
}

}  // namespace mco::timing
