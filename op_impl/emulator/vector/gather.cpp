#include "ascendc/gather.h"

#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

constexpr int64_t kBlocksPerRepeat = kRepeatBytes / kBlockBytes;

// Lane i of `out`, which is `size` bytes, comes from `base + table[i]` bytes into `src`.
void LookUp(const VectorCall& call, int64_t cycles, const Lanes& lanes, int64_t size, const LocalOperand& out,
            LocalAddress src, const LocalOperand& table, int64_t base) {
  Core& core = Core::Current();
  if (lanes.Repeats() == 0) return;
  LocalOperand in{kRead, src, size};
  in.hidden = true;
  std::vector<std::pair<int64_t, int64_t>> moves;  // to, from
  if (!core.tracing()) {
    // How far the source reaches depends on the offsets.
    core.ub().CheckPlace(table, {call.name, call.site, kVector, 0, {}});
    for (int64_t row = 0; row < lanes.rows; ++row) {
      for (int64_t lane = 0; lane < lanes.Width(row); ++lane) {
        if (!lanes.Has(lane)) continue;
        const Bytes entry = Bytes::At(table.ByteAt(row, lane * sizeof(uint32_t)));
        if (entry.Undefined(sizeof(uint32_t))) {
          Fail(call.site, Rule::kUninitialised, call.name,
               " has an offset that depends on memory that nothing wrote");
        }
        const int64_t offset = base + LoadElement<uint32_t>(entry.data);
        if (offset % size != 0)
          Fail(call.site, Rule::kAlignment, call.name, " has a byte offset of ", offset);
        in.row_bytes = std::max(in.row_bytes, offset + size);
        moves.push_back({out.ByteAt(row, lane * size), offset});
      }
    }
  }
  if (!core.Issue({call.name, call.site, kVector, cycles, {out, in, table}})) return;
  RequireDisjoint(call, out, in);
  RequireDisjoint(call, out, table);
  // From a copy, for a kernel that gathers in place with that rule waived.
  const Bytes source = Bytes::At(src.byte), ub = Bytes::At(0);
  std::vector<uint8_t> data(source.data, source.data + in.row_bytes),
      flags(source.flags, source.flags + in.row_bytes);
  for (const auto& [to, from] : moves) (ub + to).Assign(Bytes{data.data(), flags.data()} + from, size);
}

// The eight whole blocks of each repeat.
LocalOperand BlocksOfRepeats(int64_t repeats, const Strided& dst, Site site) {
  RequireRange(site, "repeatTimes", repeats, 0, UINT8_MAX);
  CheckStrides(dst, kWrite, UINT16_MAX, UINT16_MAX, site);
  return Lanes{PerRepeat(dst.dtype), PerRepeat(dst.dtype), repeats}.Operand(dst, kWrite);
}

}  // namespace

void GatherElements(const Extent& extent, Strided dst, Strided src, Strided offsets, int64_t base,
                    Site site) {
  constexpr int64_t kPerCycle = 5;
  kWords.Require(dst.dtype, "Gather", site);
  CheckStrides(dst, kWrite, 1, UINT16_MAX, site);
  const Lanes lanes = Lanes::Of(extent, PerRepeat(dst.dtype), site);
  LookUp({"Gather", site}, DivideUp(lanes.rows * lanes.width - lanes.short_by, kPerCycle), lanes,
         BytesOf(dst.dtype, 1), lanes.Operand(dst, kWrite), src.start, lanes.Operand(offsets, kRead), base);
}

void GatherBlocks(int64_t repeats, Strided dst, Strided src, Strided offsets, Site site) {
  constexpr int64_t kCyclesPerRepeat = 3;
  DTypeSet{DType::kUint16, DType::kUint32}.Require(dst.dtype, "Gatherb", site);
  const Lanes blocks{kBlocksPerRepeat, kBlocksPerRepeat, repeats};
  offsets.repeat_stride = 1;
  LookUp({"Gatherb", site}, repeats * kCyclesPerRepeat, blocks, kBlockBytes,
         BlocksOfRepeats(repeats, dst, site), src.start, blocks.Operand(offsets, kRead), 0);
}

uint64_t Compact(Strided dst, Strided src, std::optional<Strided> bits, int64_t pattern, bool counted,
                 int64_t mask, const AscendC::GatherMaskParams& params, Site site) {
  constexpr int64_t kCyclesPerRepeat = 2;
  kWords.Require(dst.dtype, "GatherMask", site);
  src.block_stride = params.src0BlockStride;
  src.repeat_stride = params.src0RepeatStride;
  CheckStrides(src, kRead, UINT8_MAX, UINT16_MAX, site);
  RequireRange(site, "repeatTimes", params.repeatTimes, 0, UINT16_MAX);
  if (counted) RequireRange(site, "the mask", mask, 1, UINT32_MAX);
  Core& core = Core::Current();
  core.registers().mask_is_count = false;
  const int64_t size = BytesOf(dst.dtype, 1);
  const Lanes lanes{PerRepeat(dst.dtype), counted ? mask : PerRepeat(dst.dtype), params.repeatTimes};
  const LocalOperand in = lanes.Operand(src, kRead);
  if (lanes.rows == 0) return 0;

  Instruction instruction{"GatherMask", site, kVector, lanes.Repeats() * kCyclesPerRepeat, {in}};
  const int64_t step = bits || pattern == 7 ? 1 : pattern <= 2 ? 2 : 4;
  const int64_t first = step == 1 ? 0 : step == 2 ? pattern - 1 : pattern - 3;
  int64_t kept = DivideUp(lanes.width - first, step) * lanes.rows;
  LocalOperand table{};
  const auto each_kept = [&](auto visit) {
    for (int64_t row = 0; row < lanes.rows; ++row) {
      for (int64_t lane = first; lane < lanes.width; lane += step) {
        if (!bits || *core.ub().data(table.ByteAt(row, lane / 8)) >> lane % 8 & 1)
          visit(in.ByteAt(row, lane * size));
      }
    }
  };
  if (bits) {
    DTypeSet{size == 2 ? DType::kUint16 : DType::kUint32}.Require(bits->dtype, "pattern of this GatherMask",
                                                                  site);
    RequireRange(site, "src1RepeatStride", params.src1RepeatStride, 0, UINT8_MAX);
    table = {kRead, bits->start, DivideUp(lanes.width, 8), lanes.rows, params.src1RepeatStride * kBlockBytes};
    core.ub().CheckPlace(table, instruction);
    instruction.local.push_back(table);
    kept = 0;  // which is all that a trace knows
    if (!core.tracing()) {
      core.ub().RequireDefined(table, instruction);
      each_kept([&](int64_t) { ++kept; });
    }
  } else {
    RequireRange(site, "the pattern", pattern, 1, 7);
  }

  const LocalOperand out{kWrite, dst.start, kept * size};
  if (kept > 0) instruction.local.push_back(out);
  if (!core.Issue(instruction) || kept == 0) return kept;
  // Results may replace the source from its start, since they then trail the reads.
  const bool trails =
      out.start.byte == in.start.byte && in.block_pitch > 0 && (in.rows == 1 || in.pitch >= in.row_bytes);
  if (!trails) RequireDisjoint({"GatherMask", site}, out, in);
  if (bits) RequireDisjoint({"GatherMask", site}, out, table);
  const Bytes ub = Bytes::At(0);
  int64_t to = out.start.byte;
  each_kept([&](int64_t from) { (ub + std::exchange(to, to + size)).Assign(ub + from, size); });
  return kept;
}

void Broadcast(int64_t repeats, Strided dst, Strided src, Site site) {
  kWords.Require(dst.dtype, "Brcb", site);
  const int64_t size = BytesOf(dst.dtype, 1);
  const LocalOperand out = BlocksOfRepeats(repeats, dst, site),
                     in{kRead, src.start, repeats * kBlocksPerRepeat * size};
  if (!Core::Current().Issue({"Brcb", site, kVector, repeats, {out, in}})) return;
  RequireDisjoint({"Brcb", site}, out, in);
  const Bytes ub = Bytes::At(0);
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (int64_t at = 0; at < kRepeatBytes; at += size) {
      (ub + out.ByteAt(repeat, at))
          .Assign(ub + in.start.byte + (repeat * kBlocksPerRepeat + at / kBlockBytes) * size, size);
    }
  }
}

}  // namespace mco::emulator
