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
MCO_LACKS(TopK)

// Vector instructions
MCO_LACKS(AddDeqRelu) MCO_LACKS(AddReluCast) MCO_LACKS(BilinearInterpolation) MCO_LACKS(CastDeq)
MCO_LACKS(CastDequant) MCO_LACKS(MulCast) MCO_LACKS(SubReluCast)

// Caches
MCO_LACKS(ReadGmByPassDCache) MCO_LACKS(WriteGmByPassDCache)

// Synchronisation between cores
MCO_LACKS(CrossCoreSetFlag) MCO_LACKS(CrossCoreWaitFlag) MCO_LACKS(DataSyncBarrier) MCO_LACKS(IBSet)
MCO_LACKS(IBWait) MCO_LACKS(NotifyNextBlock) MCO_LACKS(WaitPreBlock)

// The cube's instructions
MCO_LACKS(Fixpipe) MCO_LACKS(InitConstValue) MCO_LACKS(LoadData) MCO_LACKS(LoadDataWithTranspose)
MCO_LACKS(Mmad)

// The scalar unit
MCO_LACKS(GetCtrlSpr) MCO_LACKS(SetCtrlSpr)

// The vendor's library
MCO_LACKS(AscendAntiQuant) MCO_LACKS(AscendDequant) MCO_LACKS(AscendQuant) MCO_LACKS(BatchNorm)
MCO_LACKS(CumSum) MCO_LACKS(DeepNorm) MCO_LACKS(Digamma) MCO_LACKS(DropOut) MCO_LACKS(FasterGeluV2)
MCO_LACKS(GroupNorm) MCO_LACKS(LayerNorm) MCO_LACKS(LogSoftMax) MCO_LACKS(Pad) MCO_LACKS(RmsNorm)
MCO_LACKS(SimpleSoftMax) MCO_LACKS(SoftmaxFlashV2) MCO_LACKS(UnPad)

}  // namespace AscendC
// clang-format on

#undef MCO_LACKING_OVERLOAD
#undef MCO_LACKS
