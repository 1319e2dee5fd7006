// What all vector instructions share: masks, repeats, strides, and the rule on overlapping operands.
#pragma once

#include <algorithm>

#include "ascendc/tensor.h"

namespace AscendC {

// Strides count 32-byte blocks. Fields are wider than the vendor's, so that a value that would wrap is seen.
struct UnaryRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t srcBlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t srcRepStride = 8;
};

struct BinaryRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t src0BlkStride = 1;
  int64_t src1BlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t src0RepStride = 8;
  int64_t src1RepStride = 8;
};

}  // namespace AscendC

namespace mco::emulator {

// The elements that an instruction works on: the first `mask` of each repeat, or a plain count.
struct Lanes {
  static Lanes Counted(int64_t count) { return {count, 1, true}; }

  int64_t mask;
  int64_t repeats;
  bool counted = false;
};

template <class T>
struct Strided {
  explicit Strided(const AscendC::LocalTensor<T>& tensor, int64_t block_stride = 1, int64_t repeat_stride = 0)
      : start(tensor.emulated()), block_stride(block_stride), repeat_stride(repeat_stride) {}

  LocalOperand Operand(Access access, Lanes lanes) const {
    return {access,
            start,
            lanes.mask * int64_t{sizeof(T)},
            lanes.repeats,
            repeat_stride * kBlockBytes,
            block_stride * kBlockBytes,
            kBlockBytes,
            hidden};
  }

  LocalAddress start;
  int64_t block_stride;
  int64_t repeat_stride;
  bool hidden = false;
};

struct VectorCall {
  const char* name;
  Site site;
  int64_t per_cycle = 0;     // elements; 0 for a whole repeat
  bool accumulates = false;  // a repeat may read, as its last source, what the one before wrote
};

void CheckLanes(Lanes lanes, int64_t per_repeat, Site site);
void CheckStrides(const LocalOperand& operand, int64_t most_block_stride, Site site);

// A source may coincide with the destination within a repeat, but never holds an earlier repeat's result.
void CheckOverlap(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src, bool is_last);

void RequireDisjoint(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src);

template <class T>
T LoadElement(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <class T>
bool IsUndefined(const uint8_t* flags) {
  return LoadElement<std::array<uint8_t, sizeof(T)>>(flags) != std::array<uint8_t, sizeof(T)>{};
}

template <class T>
void StoreElement(UnifiedBuffer& ub, int64_t byte, T value, bool undefined) {
  std::memcpy(ub.data(byte), &value, sizeof(T));
  std::memset(ub.undefined(byte), undefined, sizeof(T));
}

// An unbroken stretch of one operand.
template <class T>
struct Run {
  Run(UnifiedBuffer& ub, const LocalOperand& operand, int64_t repeat, int64_t lane)
      : data(ub.data(operand.ByteAt(repeat, lane * sizeof(T)))), flags(ub.undefined(data - ub.data(0))) {}

  uint8_t* data;
  uint8_t* flags;
};

template <class Function, class Out, class... In>
void MapRun(Function function, int64_t count, Run<Out> out, Run<In>... in) {
  if ((std::memchr(in.flags, 1, count * sizeof(In)) || ...)) {
    for (int64_t i = 0; i < count; ++i) {
      std::memset(out.flags + i * sizeof(Out), (IsUndefined<In>(in.flags + i * sizeof(In)) || ...),
                  sizeof(Out));
    }
  } else {
    std::memset(out.flags, 0, count * sizeof(Out));
  }
  for (int64_t i = 0; i < count; ++i) {
    const Out value = function(LoadElement<In>(in.data + i * sizeof(In))...);
    std::memcpy(out.data + i * sizeof(Out), &value, sizeof(Out));
  }
}

// Checks and runs dst = function(sources...), element by element.
template <class Function, class Out, class... In>
void Map(const VectorCall& call, Lanes lanes, Function function, Strided<Out> dst, Strided<In>... sources) {
  constexpr int64_t kWidest = std::max({sizeof(Out), sizeof(In)...});
  constexpr int64_t kPerRepeat = kRepeatBytes / kWidest;
  CheckLanes(lanes, kPerRepeat, call.site);
  const LocalOperand out = dst.Operand(kWrite, lanes);
  const int64_t repeats = lanes.counted ? (lanes.mask + kPerRepeat - 1) / kPerRepeat : lanes.repeats;
  const Instruction instruction{call.name,
                                call.site,
                                kVector,
                                call.per_cycle ? repeats * kPerRepeat / call.per_cycle : repeats,
                                {out, sources.Operand(kRead, lanes)...}};
  for (const LocalOperand& operand : instruction.local) {
    CheckStrides(operand, sizeof...(In) < 2 ? UINT16_MAX : UINT8_MAX, call.site);
  }
  Core& core = Core::Current();
  if (!core.Issue(instruction)) return;
  for (const LocalOperand& in : instruction.local) {
    if (in.access == kRead) CheckOverlap(call, out, in, &in + 1 == instruction.local.end());
  }

  const bool unbroken = dst.block_stride == 1 && ((sources.block_stride == 1) && ...);
  const int64_t run = unbroken ? lanes.mask : kBlockBytes / kWidest;
  for (int64_t repeat = 0; repeat < lanes.repeats; ++repeat) {
    for (int64_t lane = 0; lane < lanes.mask; lane += run) {
      MapRun(function, std::min(run, lanes.mask - lane), Run<Out>(core.ub(), out, repeat, lane),
             Run<In>(core.ub(), sources.Operand(kRead, lanes), repeat, lane)...);
    }
  }
}

}  // namespace mco::emulator
