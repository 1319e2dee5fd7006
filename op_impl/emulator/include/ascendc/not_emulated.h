// Calls that the chip has and the emulator lacks. A kernel that makes one gets a compile error that says so.
#pragma once

#include "ascendc/tensor.h"

namespace mco::emulator {

// Matches any argument or result, braced lists too, but worse than a kernel's own function of the same name.
struct Anything {
  template <class... Parts>
  Anything(const Parts&...);

  template <class T>
  operator T() const;
};

}  // namespace mco::emulator

#define MCO_LACKING_OVERLOAD(Name, ...)                                                              \
  template <__VA_ARGS__, class... Rest>                                                              \
  emu::Anything Name(emu::Anything = {}, emu::Anything = {}, emu::Anything = {}, emu::Anything = {}, \
                     emu::Anything = {}, emu::Anything = {}, emu::Anything = {}, const Rest&...) {   \
    static_assert(emu::kNever<Rest...>,                                                              \
                  "AscendC::" #Name " is not emulated; see docs/reference/emulated-calls.md");       \
    return {};                                                                                       \
  }

// With each shape of explicit template arguments that the vendor's calls have.
#define MCO_LACKS(Name)                             \
  MCO_LACKING_OVERLOAD(Name, class = void, auto...) \
  MCO_LACKING_OVERLOAD(Name, class, class, auto...) \
  MCO_LACKING_OVERLOAD(Name, auto, auto...)

// clang-format off
namespace AscendC {

// Sorting
MCO_LACKS(Concat) MCO_LACKS(Extract) MCO_LACKS(GetMrgSortResult) MCO_LACKS(MrgSort) MCO_LACKS(Sort)
MCO_LACKS(Sort32) MCO_LACKS(TopK)

// Vector instructions
MCO_LACKS(AddDeqRelu) MCO_LACKS(AddReluCast) MCO_LACKS(BilinearInterpolation) MCO_LACKS(CastDeq)
MCO_LACKS(CastDequant) MCO_LACKS(GetReduceMaxMinCount) MCO_LACKS(GetReduceRepeatMaxMinSpr) MCO_LACKS(MulCast)
MCO_LACKS(RepeatReduceSum) MCO_LACKS(SubReluCast)

// Atomics and caches
MCO_LACKS(DataCacheCleanAndInvalid) MCO_LACKS(DataCachePreload) MCO_LACKS(DisableDmaAtomic)
MCO_LACKS(ICachePreLoad) MCO_LACKS(InitGlobalMemory) MCO_LACKS(ReadGmByPassDCache) MCO_LACKS(SetAtomicAdd)
MCO_LACKS(SetAtomicMax) MCO_LACKS(SetAtomicMin) MCO_LACKS(SetAtomicNone) MCO_LACKS(SetAtomicType)
MCO_LACKS(WriteGmByPassDCache)

// Synchronisation between cores
MCO_LACKS(CrossCoreSetFlag) MCO_LACKS(CrossCoreWaitFlag) MCO_LACKS(DataSyncBarrier) MCO_LACKS(IBSet)
MCO_LACKS(IBWait) MCO_LACKS(NotifyNextBlock) MCO_LACKS(WaitPreBlock)

// The cube's instructions
MCO_LACKS(Fixpipe) MCO_LACKS(InitConstValue) MCO_LACKS(LoadData) MCO_LACKS(LoadDataWithTranspose)
MCO_LACKS(Mmad)

// The scalar unit
MCO_LACKS(GetCtrlSpr) MCO_LACKS(PopStackBuffer) MCO_LACKS(ScalarCast) MCO_LACKS(ScalarCountLeadingZero)
MCO_LACKS(ScalarGetCountOfValue) MCO_LACKS(ScalarGetSFFValue) MCO_LACKS(SetCtrlSpr)

// The vendor's library
MCO_LACKS(Acos) MCO_LACKS(Acosh) MCO_LACKS(AscendAntiQuant) MCO_LACKS(AscendDequant) MCO_LACKS(AscendQuant)
MCO_LACKS(Asin) MCO_LACKS(Asinh) MCO_LACKS(Atan) MCO_LACKS(Atanh) MCO_LACKS(BatchNorm) MCO_LACKS(BroadCast)
MCO_LACKS(Broadcast) MCO_LACKS(ClampMax) MCO_LACKS(ClampMin) MCO_LACKS(Cos) MCO_LACKS(Cosh) MCO_LACKS(CumSum)
MCO_LACKS(DeepNorm) MCO_LACKS(Digamma) MCO_LACKS(DropOut) MCO_LACKS(Erfc) MCO_LACKS(FasterGelu)
MCO_LACKS(FasterGeluV2) MCO_LACKS(Floor) MCO_LACKS(Fmod) MCO_LACKS(Frac) MCO_LACKS(GeGLU) MCO_LACKS(GroupNorm)
MCO_LACKS(LayerNorm) MCO_LACKS(Lgamma) MCO_LACKS(Log) MCO_LACKS(Log2) MCO_LACKS(Log10) MCO_LACKS(LogSoftMax)
MCO_LACKS(Mean) MCO_LACKS(Pad) MCO_LACKS(Power) MCO_LACKS(ReGlu) MCO_LACKS(RmsNorm) MCO_LACKS(Round)
MCO_LACKS(Sign) MCO_LACKS(SimpleSoftMax) MCO_LACKS(Sin) MCO_LACKS(Sinh) MCO_LACKS(SoftMax)
MCO_LACKS(SoftmaxFlashV2) MCO_LACKS(SoftmaxGrad) MCO_LACKS(Sum) MCO_LACKS(SwiGLU) MCO_LACKS(Swish)
MCO_LACKS(Tan) MCO_LACKS(Trunc) MCO_LACKS(UnPad) MCO_LACKS(Xor)

}  // namespace AscendC
// clang-format on

#undef MCO_LACKING_OVERLOAD
#undef MCO_LACKS

#define __ubuf__ _Pragma("GCC error \"a raw pointer into UB is not emulated; use a LocalTensor\"")
