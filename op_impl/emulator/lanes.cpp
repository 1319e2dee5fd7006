#include "ascendc/lanes.h"

#include <unordered_set>

namespace mco::emulator {
namespace {

bool MayMeet(const LocalOperand& a, const LocalOperand& b) {
  return a.start.byte < b.End() && b.start.byte < a.End();
}

std::vector<int64_t> BlocksOf(const LocalOperand& operand, int64_t repeat) {
  std::vector<int64_t> blocks;
  for (int64_t at = 0; at < operand.row_bytes; at += kBlockBytes)
    blocks.push_back(operand.ByteAt(repeat, at));
  return blocks;
}

}  // namespace

void CheckLanes(Lanes lanes, int64_t per_repeat, Site site) {
  if (lanes.counted) return RequireRange(site, "the count", lanes.mask, 0, INT32_MAX);
  RequireRange(site, "the mask", lanes.mask, 1, per_repeat);
  RequireRange(site, "repeatTimes", lanes.repeats, 0, UINT8_MAX);
}

void CheckStrides(const LocalOperand& operand, int64_t most_block_stride, Site site) {
  RequireRange(site, "a block stride", operand.block_pitch / kBlockBytes, operand.access == kWrite,
               most_block_stride);
  RequireRange(site, "a repeat stride", operand.pitch / kBlockBytes, 0, UINT8_MAX);
}

void CheckOverlap(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src, bool is_last) {
  if (!MayMeet(dst, src)) return;
  const bool coincide = dst.start.byte == src.start.byte && dst.row_bytes == src.row_bytes &&
                        dst.block_pitch == src.block_pitch;
  const bool repeats_apart = dst.rows == 1 || dst.ByteAt(0, dst.row_bytes - 1) < dst.ByteAt(1, 0);
  if (coincide && dst.pitch == src.pitch && repeats_apart) return;
  if (coincide && call.accumulates && is_last && (dst.pitch == 0 || src.pitch == 0)) return;

  std::unordered_set<int64_t> written;
  for (int64_t repeat = 0; repeat < dst.rows; ++repeat) {
    const std::vector<int64_t> reads = BlocksOf(src, repeat), writes = BlocksOf(dst, repeat);
    const auto reads_written = [&] {
      return std::any_of(reads.begin(), reads.end(), [&](int64_t block) { return written.count(block) > 0; });
    };
    if (reads_written()) {
      Fail(call.site, Rule::kOverlap, "repeat ", repeat, " of ", call.name,
           " reads what an earlier repeat wrote");
    }
    written.insert(writes.begin(), writes.end());
    if ((reads != writes || dst.row_bytes != src.row_bytes) && reads_written()) {
      Fail(call.site, Rule::kOverlap, "a source and the destination of ", call.name,
           " overlap but do not coincide");
    }
  }
}

void RequireDisjoint(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src) {
  if (MayMeet(dst, src))
    Fail(call.site, Rule::kOverlap, "the source and the destination of ", call.name, " overlap");
}

}  // namespace mco::emulator
