// Sums and maxima over each block or each repeat. Like the chip, they combine neighbours pairwise.
#pragma once

#include "ascendc/elementwise.h"

namespace mco::emulator {

// Reduces every `group` lanes of a repeat to one result. dst_stride counts one repeat's results.
template <class T, class Function>
void ReduceGroups(const VectorCall& call, int64_t group, Function function,
                  const AscendC::LocalTensor<T>& dst, int64_t dst_stride, Strided<T> src, Lanes lanes) {
  constexpr int64_t kSize = sizeof(T), kPerRepeat = kRepeatBytes / kSize;
  Floats::Require<T>(call.name, call.site);
  CheckLanes(lanes, kPerRepeat, call.site);
  RequireRange(call.site, "dstRepStride", dst_stride, 0, UINT16_MAX);
  RequireRange(call.site, "srcBlkStride", src.block_stride, 0, UINT16_MAX);
  RequireRange(call.site, "srcRepStride", src.repeat_stride, 0, UINT16_MAX);

  const int64_t unit = kPerRepeat / group * kSize, results = (lanes.mask + group - 1) / group;
  const LocalOperand out{
      kWrite, dst.emulated(), results * kSize, lanes.repeats, dst_stride * unit, kBlockBytes, unit};
  const LocalOperand in = src.Operand(kRead, lanes);
  const int64_t cycles = lanes.repeats * (group == kPerRepeat ? 7 : 1);
  Core& core = Core::Current();
  if (!core.Issue({call.name, call.site, kVector, cycles, {out, in}})) return;
  // Results may replace the source from its start, since they then trail the reads.
  if (out.start.byte != in.start.byte || out.pitch > in.pitch) RequireDisjoint(call, out, in);

  const auto combine = InType<T>(function);
  for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
    for (int64_t result = 0; result < results; ++result) {
      const int64_t count = std::min(group, lanes.mask - result * group);
      T values[kPerRepeat];
      bool undefined = false;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t at = in.ByteAt(repeat, (result * group + i) * kSize);
        values[i] = LoadElement<T>(core.ub().data(at));
        undefined |= IsUndefined<T>(core.ub().undefined(at));
      }
      for (int64_t step = 1; step < count; step *= 2) {
        for (int64_t i = 0; i + step < count; i += 2 * step) values[i] = combine(values[i], values[i + step]);
      }
      StoreElement(core.ub(), out.ByteAt(repeat, result * kSize), values[0], undefined);
    }
  }
}

inline constexpr auto kSum = [](auto a, auto b) { return a + b; };
inline constexpr auto kMaximum = [](auto a, auto b) { return Larger(a, b); };

}  // namespace mco::emulator

namespace AscendC {

// The vendor's default order also writes each maximum's index, which no kernel here wants.
enum class ReduceOrder { ORDER_ONLY_VALUE };

template <class T>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t mask, int64_t repeats,
                    int64_t dst_stride, int64_t block_stride, int64_t repeat_stride,
                    emu::Site site = emu::Here()) {
  emu::ReduceGroups({"WholeReduceSum", site}, emu::kRepeatBytes / sizeof(T), emu::kSum, dst, dst_stride,
                    emu::Strided(src, block_stride, repeat_stride), {mask, repeats});
}

template <class T>
void WholeReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t mask, int64_t repeats,
                    int64_t dst_stride, int64_t block_stride, int64_t repeat_stride, ReduceOrder,
                    emu::Site site = emu::Here()) {
  emu::ReduceGroups({"WholeReduceMax", site}, emu::kRepeatBytes / sizeof(T), emu::kMaximum, dst, dst_stride,
                    emu::Strided(src, block_stride, repeat_stride), {mask, repeats});
}

// These two take the repeats before the mask.
template <class T>
void BlockReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, int64_t mask,
                    int64_t dst_stride, int64_t block_stride, int64_t repeat_stride,
                    emu::Site site = emu::Here()) {
  emu::ReduceGroups({"BlockReduceSum", site}, emu::kBlockBytes / sizeof(T), emu::kSum, dst, dst_stride,
                    emu::Strided(src, block_stride, repeat_stride), {mask, repeats});
}

template <class T>
void BlockReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, int64_t mask,
                    int64_t dst_stride, int64_t block_stride, int64_t repeat_stride,
                    emu::Site site = emu::Here()) {
  emu::ReduceGroups({"BlockReduceMax", site}, emu::kBlockBytes / sizeof(T), emu::kMaximum, dst, dst_stride,
                    emu::Strided(src, block_stride, repeat_stride), {mask, repeats});
}

}  // namespace AscendC
