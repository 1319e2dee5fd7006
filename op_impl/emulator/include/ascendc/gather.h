// Instructions that move elements between lanes: Gather, GatherMask and Brcb.
#pragma once

#include "ascendc/lanes.h"

namespace mco::emulator {

inline void MoveElement(UnifiedBuffer& ub, int64_t to, int64_t from, size_t size) {
  std::memcpy(ub.data(to), ub.data(from), size);
  std::memcpy(ub.undefined(to), ub.undefined(from), size);
}

}  // namespace mco::emulator

namespace AscendC {

struct GatherMaskParams {
  int64_t src0BlockStride = 1;
  int64_t repeatTimes = 0;
  int64_t src0RepeatStride = 8;
  int64_t src1RepeatStride = 8;
};

struct BrcbRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t dstRepStride = 8;
};

// dst[i] is the element `base + offsets[i]` bytes into src.
template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, uint32_t count, emu::Site site = emu::Here()) {
  constexpr int64_t kSize = sizeof(T), kPerCycle = 5;
  emu::Words::Require<T>("Gather", site);
  emu::Core& core = emu::Core::Current();
  emu::UnifiedBuffer& ub = core.ub();
  const emu::Lanes lanes = emu::Lanes::Counted(count);
  const emu::LocalOperand out = emu::Strided(dst).Operand(emu::kWrite, lanes);
  const emu::LocalOperand table = emu::Strided(offsets).Operand(emu::kRead, lanes);
  const auto offset = [&](int64_t i) {
    return int64_t{base} + emu::LoadElement<uint32_t>(ub.data(table.start.byte + i * sizeof(uint32_t)));
  };

  // How far the source reaches depends on the offsets.
  emu::LocalOperand in{emu::kRead, src.emulated(), kSize};
  in.hidden = true;
  if (count > 0 && !core.tracing()) {
    const emu::Instruction lookup{"Gather", site, emu::kVector, 0, {}};
    ub.CheckPlace(table, lookup);
    ub.RequireDefined(table, lookup);
    for (uint32_t i = 0; i < count; ++i) {
      if (offset(i) % kSize != 0)
        emu::Fail(site, emu::Rule::kAlignment, "Gather has a byte offset of ", offset(i));
      in.row_bytes = std::max(in.row_bytes, offset(i) + kSize);
    }
  }
  if (!core.Issue({"Gather", site, emu::kVector, (count + kPerCycle - 1) / kPerCycle, {out, in, table}}))
    return;
  emu::RequireDisjoint({"Gather", site}, out, in);
  emu::RequireDisjoint({"Gather", site}, out, table);
  for (uint32_t i = 0; i < count; ++i) {
    emu::MoveElement(ub, out.start.byte + i * kSize, in.start.byte + offset(i), kSize);
  }
}

// Packs the even (pattern 1) or odd (2) elements of each repeat, or every fourth (3 to 6), or all (7).
// With `counted`, a repeat is `mask` elements long; otherwise it is 256 bytes.
template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counted,
                uint32_t mask, const GatherMaskParams& params, uint64_t& kept, emu::Site site = emu::Here()) {
  constexpr int64_t kSize = sizeof(T), kPerRepeat = emu::kRepeatBytes / kSize, kCyclesPerRepeat = 2;
  emu::Words::Require<T>("GatherMask", site);
  emu::RequireRange(site, "the pattern", pattern, 1, 7);
  emu::RequireRange(site, "src0BlockStride", params.src0BlockStride, 0, UINT8_MAX);
  emu::RequireRange(site, "repeatTimes", params.repeatTimes, 0, UINT16_MAX);
  emu::RequireRange(site, "src0RepeatStride", params.src0RepeatStride, 0, UINT16_MAX);
  if (counted) emu::RequireRange(site, "the mask", mask, 1, UINT32_MAX);
  const emu::Lanes lanes{counted ? mask : kPerRepeat, params.repeatTimes};
  const int64_t step = pattern <= 2 ? 2 : pattern <= 6 ? 4 : 1;
  const int64_t first = pattern <= 2 ? pattern - 1 : pattern <= 6 ? pattern - 3 : 0;
  kept = (lanes.mask - first + step - 1) / step * lanes.repeats;

  emu::Core& core = emu::Core::Current();
  const emu::LocalOperand out = emu::Strided(dst).Operand(emu::kWrite, emu::Lanes::Counted(kept));
  const emu::LocalOperand in =
      emu::Strided(src, params.src0BlockStride, params.src0RepeatStride).Operand(emu::kRead, lanes);
  const int64_t cycles = (lanes.mask + kPerRepeat - 1) / kPerRepeat * lanes.repeats * kCyclesPerRepeat;
  if (!core.Issue({"GatherMask", site, emu::kVector, cycles, {out, in}})) return;
  emu::RequireDisjoint({"GatherMask", site}, out, in);
  int64_t to = out.start.byte;
  for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
    for (int64_t lane = first; lane < lanes.mask; lane += step, to += kSize) {
      emu::MoveElement(core.ub(), to, in.ByteAt(repeat, lane * kSize), kSize);
    }
  }
}

// Each repeat fills eight blocks, each with one of the next eight elements of src.
template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,
          const BrcbRepeatParams& params, emu::Site site = emu::Here()) {
  constexpr int64_t kSize = sizeof(T), kBlocks = emu::kRepeatBytes / emu::kBlockBytes;
  emu::Words::Require<T>("Brcb", site);
  const emu::Lanes lanes{emu::kRepeatBytes / kSize, repeats};
  emu::CheckLanes(lanes, lanes.mask, site);
  emu::RequireRange(site, "dstBlkStride", params.dstBlkStride, 1, UINT16_MAX);
  emu::RequireRange(site, "dstRepStride", params.dstRepStride, 0, UINT16_MAX);

  emu::Core& core = emu::Core::Current();
  const emu::LocalOperand out =
      emu::Strided(dst, params.dstBlkStride, params.dstRepStride).Operand(emu::kWrite, lanes);
  const emu::LocalOperand in = emu::Strided(src).Operand(emu::kRead, emu::Lanes::Counted(repeats * kBlocks));
  if (!core.Issue({"Brcb", site, emu::kVector, repeats, {out, in}})) return;
  emu::RequireDisjoint({"Brcb", site}, out, in);
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (int64_t at = 0; at < emu::kRepeatBytes; at += kSize) {
      const int64_t element = repeat * kBlocks + at / emu::kBlockBytes;
      emu::MoveElement(core.ub(), out.ByteAt(repeat, at), in.start.byte + element * kSize, kSize);
    }
  }
}

}  // namespace AscendC
