// Keywords, macros and per-core state.
#pragma once

#include <cstring>

#include "op_impl/emulator/core.h"

#define __aicore__
#define __global__
#define __gm__
#define __vector__
#define __CCE_AICORE__ 220
#define __NPU_ARCH__ 2201
#define __DAV_C220_VEC__
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define GM_ADDR ::mco::emulator::Address

#define KERNEL_TASK_TYPE_DEFAULT(type) static_assert(::mco::emulator::type >= 0)

namespace mco::emulator {

using Address = uint8_t*;

enum KernelType { KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_MIX_AIV_1_0, KERNEL_TYPE_MIX_AIC_1_2 };

}  // namespace mco::emulator

namespace AscendC {

namespace emu = ::mco::emulator;

inline int64_t GetBlockIdx() { return emu::Core::Current().index(); }
inline int64_t GetBlockNum() { return emu::Core::Current().grid().cores(); }

inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }

inline void InitSocState() { emu::Core::Current().registers().ResetMask(); }

// The emulator has no clock.
inline int64_t GetSystemCycle() { return 0; }

struct AscendCUtils {
  // 1 keeps inf and NaN in 16-bit results. 0 turns inf into the largest number, and NaN into 0.
  static void SetOverflow(uint64_t mode) { emu::Core::Current().registers().saturate = mode != 1; }
};

}  // namespace AscendC

// The compiler's built-in variables.
inline constexpr struct {
  operator int64_t() const { return AscendC::GetBlockIdx(); }
} block_idx;

inline constexpr struct {
  operator int64_t() const { return AscendC::GetBlockNum(); }
} block_num;
