// Instructions that move elements between lanes.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

struct GatherMaskParams {
  constexpr GatherMaskParams() = default;
  constexpr GatherMaskParams(int64_t block_stride, int64_t repeats, int64_t repeat_stride,
                             int64_t pattern_stride)
      : src0BlockStride(block_stride),
        repeatTimes(repeats),
        src0RepeatStride(repeat_stride),
        src1RepeatStride(pattern_stride) {}

  int64_t src0BlockStride = 1;
  int64_t repeatTimes = 0;
  int64_t src0RepeatStride = 8;
  int64_t src1RepeatStride = 8;
};

struct BrcbRepeatParams {
  constexpr BrcbRepeatParams() = default;
  constexpr BrcbRepeatParams(int64_t block_stride, int64_t repeat_stride)
      : dstBlkStride(block_stride), dstRepStride(repeat_stride) {}

  int64_t dstBlkStride = 1;
  int64_t dstRepStride = 8;
};

struct GatherRepeatParams : BrcbRepeatParams {
  using BrcbRepeatParams::BrcbRepeatParams;
};

}  // namespace AscendC

namespace mco::emulator {

void GatherElements(const Extent& extent, Strided dst, Strided src, Strided offsets, int64_t base, Site site);
void GatherBlocks(int64_t repeats, Strided dst, Strided src, Strided offsets, Site site);
void Broadcast(int64_t repeats, Strided dst, Strided src, Site site);

// Returns how many elements it keeps. `pattern` counts only without `bits`.
uint64_t Compact(Strided dst, Strided src, std::optional<Strided> bits, int64_t pattern, bool counted,
                 int64_t mask, const AscendC::GatherMaskParams& params, Site site);

}  // namespace mco::emulator

namespace AscendC {

// dst[i] is the element `base + offsets[i]` bytes into src.
template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, int64_t count, emu::Site site = emu::Here()) {
  emu::GatherElements(emu::Extent::Counted(count), dst, src, offsets, base, site);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, emu::Mask mask, int64_t repeats, int64_t repeat_stride,
            emu::Site site = emu::Here()) {
  emu::GatherElements({mask, repeats}, {dst, 1, repeat_stride}, src,
                      {offsets, 1, emu::kBlockBytes / sizeof(T)}, base, site);
}

// Block i of dst is the block `offsets[i]` bytes into src.
template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
             int64_t repeats, const GatherRepeatParams& p, emu::Site site = emu::Here()) {
  emu::GatherBlocks(repeats, {dst, p.dstBlkStride ? p.dstBlkStride : 1, p.dstRepStride}, src, offsets, site);
}

// Packs the even (pattern 1) or odd (2) elements of each repeat, or every fourth (3 to 6), or all (7).
// With `counted`, a repeat is `mask` elements long; otherwise it is 256 bytes.
template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counted,
                uint32_t mask, const GatherMaskParams& params, uint64_t& kept, emu::Site site = emu::Here()) {
  kept = emu::Compact(dst, src, std::nullopt, pattern, counted, mask, params, site);
}

// Packs the elements whose bits are set.
template <class T, class U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& bits,
                bool counted, uint32_t mask, const GatherMaskParams& params, uint64_t& kept,
                emu::Site site = emu::Here()) {
  kept = emu::Compact(dst, src, bits, 0, counted, mask, params, site);
}

// Each repeat fills eight blocks, each with one of the next eight elements of src.
template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, const BrcbRepeatParams& p,
          emu::Site site = emu::Here()) {
  emu::Broadcast(repeats, {dst, p.dstBlkStride, p.dstRepStride}, src, site);
}

}  // namespace AscendC
