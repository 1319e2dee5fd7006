#include "op_impl/emulator/vector/lanes.h"

#include <unordered_set>

namespace mco::emulator {
namespace {

uint64_t LowBits(int64_t count) {
  return count <= 0 ? 0 : count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1;
}

bool MayMeet(const LocalOperand& a, const LocalOperand& b) {
  return a.start.byte < b.End() && b.start.byte < a.End();
}

std::vector<int64_t> BlocksOf(const LocalOperand& operand, int64_t repeat) {
  std::vector<int64_t> blocks;
  for (int64_t at = 0; at < operand.BytesOfRow(repeat); at += kBlockBytes)
    blocks.push_back(operand.ByteAt(repeat, at));
  return blocks;
}

}  // namespace

void CheckStrides(const Strided& tensor, Access access, int64_t most_block_stride, int64_t most_repeat_stride,
                  Site site) {
  RequireRange(site, "a block stride", tensor.block_stride, access == kWrite, most_block_stride);
  RequireRange(site, "a repeat stride", tensor.repeat_stride, 0, most_repeat_stride);
}

void SetMask(Mask mask, int64_t per_repeat, bool is_count, Site site) {
  std::array<uint64_t, 2>& bits = Core::Current().registers().mask;
  if (mask.bits) {
    bits = {mask.bits[0], per_repeat > 64 && !is_count ? mask.bits[1] : 0};
  } else if (is_count) {
    RequireRange(site, "the count", mask.count, 0, INT32_MAX);
    bits = {static_cast<uint64_t>(mask.count), 0};
  } else {
    RequireRange(site, "the mask", mask.count, 0, std::min<int64_t>(per_repeat, 128));
    bits = {LowBits(mask.count), LowBits(mask.count - 64)};
  }
}

Lanes Lanes::Of(const Extent& extent, int64_t per_repeat, Site site, int64_t most_repeats) {
  Core::Registers& registers = Core::Current().registers();
  if (extent.counted && extent.sets_mask) {
    RequireRange(site, "the count", extent.mask.count, 0, INT32_MAX);
    registers.ResetMask();
    return Row(extent.mask.count, per_repeat);
  }
  if (!registers.mask_is_count) {
    Fail(site, Rule::kUninitialised,
         "the mask's mode is what the last kernel left; start with a TPipe or InitSocState");
  }
  const bool is_count = *registers.mask_is_count;
  if (extent.sets_mask) SetMask(extent.mask, per_repeat, is_count, site);
  if (is_count) {
    const int64_t count = registers.mask[0], rows = DivideUp(count, per_repeat);
    RequireRange(site, "the count in the mask register", count, 0, INT32_MAX);
    return extent.counted || rows <= 1 ? Row(count, per_repeat)
                                       : Lanes{per_repeat, per_repeat, rows, rows * per_repeat - count};
  }
  if (extent.counted)
    Fail(site, Rule::kRange, "a call by count that does not set the mask needs SetMaskCount");
  RequireRange(site, "repeatTimes", extent.repeats, 0, most_repeats);

  const uint64_t low = registers.mask[0] & LowBits(per_repeat),
                 high = registers.mask[1] & LowBits(per_repeat - 64);
  const int64_t width = high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
  Lanes lanes{per_repeat, width, extent.repeats};
  if (low != LowBits(width) || high != LowBits(width - 64)) lanes.bits = {low, high};
  return lanes;
}

LocalOperand Lanes::Operand(const Strided& tensor, Access access) const {
  LocalOperand operand{access,
                       tensor.start,
                       BytesOf(tensor.dtype, width),
                       rows,
                       rows > 1 ? tensor.repeat_stride * kBlockBytes : 0,
                       tensor.block_stride * kBlockBytes};
  operand.short_by = BytesOf(tensor.dtype, short_by);
  return operand;
}

Bytes Bytes::At(int64_t byte) {
  UnifiedBuffer& ub = Core::Current().ub();
  return {ub.data(byte), ub.undefined(byte)};
}

void Bytes::Assign(const void* value, int64_t count, bool undefined) const {
  std::memcpy(data, value, count);
  std::memset(flags, undefined, count);
}

void Bytes::Assign(Bytes from, int64_t count) const {
  std::memmove(data, from.data, count);
  std::memmove(flags, from.flags, count);
}

Elementwise::Elementwise(const VectorCall& call, const Lanes& lanes, std::optional<Strided> dst,
                         std::vector<Strided> sources)
    : call_(call), lanes_(lanes), dst_(dst), sources_(std::move(sources)) {}

void Elementwise::CheckUsualStrides() const {
  const int64_t most_block_stride = sources_.size() < 2 ? UINT16_MAX : UINT8_MAX;
  if (dst_) CheckStrides(*dst_, kWrite, most_block_stride, UINT8_MAX, call_.site);
  for (const Strided& source : sources_)
    CheckStrides(source, kRead, most_block_stride, UINT8_MAX, call_.site);
}

bool Elementwise::ForEachRun(const std::function<void(const Run&)>& work,
                             std::initializer_list<LocalOperand> others) const {
  Instruction instruction{call_.name, call_.site, kVector,      lanes_.Repeats() * call_.cycles_per_repeat,
                          {},         {},         call_.guessed};
  std::vector<LocalOperand>& operands = instruction.local;
  operands.reserve(sources_.size() + 1 + others.size());
  for (const Strided& source : sources_) operands.push_back(lanes_.Operand(source, kRead));
  if (dst_) operands.push_back(lanes_.Operand(*dst_, kWrite));
  const size_t sources = sources_.size(), strided = operands.size();
  operands.insert(operands.end(), others);
  if (!Core::Current().Issue(instruction)) return false;

  int64_t longest = kLongestRun;
  const auto tensor = [&](size_t i) -> const Strided& { return i < sources ? sources_[i] : *dst_; };
  for (size_t i = 0; i < strided; ++i) {
    if (dst_ && i < sources) CheckOverlap(call_, operands[sources], operands[i], i + 1 == sources);
    if (tensor(i).block_stride != 1)
      longest = std::min<int64_t>(longest, kBlockBytes * 8 / BitsOf(tensor(i).dtype));
  }
  const Bytes ub = Bytes::At(0);
  for (int64_t row = 0; row < lanes_.rows; ++row) {
    for (int64_t lane = 0, end; lane < lanes_.Width(row); lane = end) {
      end = std::min(lanes_.Width(row), (lane / longest + 1) * longest);
      if (lanes_.bits) end = lane + 1;
      if (!lanes_.Has(lane)) continue;
      Run run{row * lanes_.per_repeat + lane, end - lane, {}, {}};
      for (size_t i = 0; i < strided; ++i) {
        (i < sources ? run.sources[i] : run.dst) =
            ub + operands[i].ByteAt(row, BytesOf(tensor(i).dtype, lane));
      }
      work(run);
    }
  }
  return true;
}

void Elementwise::PassOnFlags(const Run& run) const {
  const auto undefined = [&](int64_t first, int64_t count) {
    for (size_t i = 0; i < sources_.size(); ++i) {
      const DType dtype = sources_[i].dtype;
      if ((run.sources[i] + BytesOf(dtype, first)).Undefined(std::max<int64_t>(BytesOf(dtype, count), 1)))
        return true;
    }
    return false;
  };
  const int64_t step = !undefined(0, run.count) ? run.count : dst_->dtype == DType::kInt4 ? 2 : 1;
  for (int64_t i = 0; i < run.count; i += step) {
    std::memset(run.dst.flags + BytesOf(dst_->dtype, i), undefined(i, step), BytesOf(dst_->dtype, step));
  }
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
      return Alarm(call.site, Rule::kOverlap, "repeat ", repeat, " of ", call.name,
                   " reads what an earlier repeat wrote");
    }
    written.insert(writes.begin(), writes.end());
    if ((reads != writes || dst.row_bytes != src.row_bytes) && reads_written()) {
      return Alarm(call.site, Rule::kOverlap, "a source and the destination of ", call.name,
                   " overlap but do not coincide");
    }
  }
}

void RequireDisjoint(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src) {
  if (MayMeet(dst, src))
    Alarm(call.site, Rule::kOverlap, "the source and the destination of ", call.name, " overlap");
}

}  // namespace mco::emulator
