#include "op_impl/emulator/timing/l2_cache.h"

#include "op_impl/emulator/global_memory.h"

namespace mco::timing {

using emulator::GlobalMemory;
using emulator::GlobalOperand;

// The unit of the vendor's hit and miss counters.
constexpr int64_t kLineBytes = 128;

L2Cache::L2Cache(int64_t capacity, double result_share, uint64_t resident)
    : capacity_(capacity / kLineBytes), result_age_(capacity_ * result_share), resident_(resident) {}

L2Cache::Outcome L2Cache::Touch(const GlobalOperand& transfer) {
  const size_t tensor = GlobalMemory::TensorAt(transfer.start.byte);
  if (tensor < 64 && resident_ >> tensor & 1) return {1, 0};
  if (transfer.start.bypass_l2) return {0, 0};
  if (lines_.size() <= tensor) lines_.resize(tensor + 1);
  std::vector<Line>& lines = lines_[tensor];
  const auto within = [&](uint32_t at, int64_t age) { return at != 0 && fills_ - at < age; };
  int64_t count = 0, hits = 0, new_results = 0;
  for (int64_t row = 0; row < transfer.rows; ++row) {
    const int64_t begin = GlobalMemory::OffsetAt(transfer.start.byte) + row * transfer.pitch;
    const size_t last = (begin + transfer.row_bytes - 1) / kLineBytes;
    if (lines.size() <= last) lines.resize(last + 1);
    for (size_t index = begin / kLineBytes; index <= last; ++index, ++count) {
      Line& line = lines[index];
      const bool hit = within(line.used_at, capacity_);
      hits += hit;
      line.used_at = fills_ += !hit;
      if (transfer.access == emulator::kRead) continue;
      new_results += !within(line.written_at, result_age_);
      line.written_at = fills_;
    }
  }
  if (new_results > 0) results_.push_back({fills_, new_results});
  int64_t pushed_out = 0;
  for (; !results_.empty() && fills_ - results_.front().at >= result_age_; results_.pop_front())
    pushed_out += results_.front().lines;
  return {static_cast<double>(hits) / count, pushed_out * kLineBytes};
}

}  // namespace mco::timing
