// Keywords, macros and per-core state.
#pragma once

#include <cstring>

#include "op_impl/emulator/core.h"

#define __aicore__
#define __global__
#define __gm__
#define __ubuf__
#define __mix__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __inout_pipe__(...)
#define __vector__
#define __CCE_AICORE__ 220
#define __NPU_ARCH__ 2201
#define __DAV_C220_VEC__
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC
#define GM_ADDR ::mco::emulator::Address

#define KERNEL_TASK_TYPE_DEFAULT(type) static_assert(::mco::emulator::type >= 0)
#define KERNEL_TASK_TYPE(key, type) KERNEL_TASK_TYPE_DEFAULT(type)

namespace mco::emulator {

using Address = uint8_t*;

enum KernelType {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_2,
  KERNEL_TYPE_MIX_VECTOR_CORE
};

}  // namespace mco::emulator

namespace AscendC {

namespace emu = ::mco::emulator;

inline int64_t GetBlockIdx() { return emu::Core::Current().index(); }
inline int64_t GetBlockNum() { return emu::Core::Current().grid().cores(); }

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;

// As in a kernel that is launched by vector cores.
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRation() { return 1; }
inline int64_t GetTaskRatio() { return 1; }

// A kernel is given its own part of the workspace. CANN's part, at the start, is in no tensor here.
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }
inline void SetSysWorkspace(GM_ADDR) {}

inline void InitSocState() { emu::Core::Current().registers().ResetMask(); }

// The emulator has no clock.
inline int64_t GetSystemCycle() { return 0; }

}  // namespace AscendC

inline GM_ADDR GetSysWorkSpacePtr() { return reinterpret_cast<GM_ADDR>(::mco::emulator::kRepeatBytes); }

// The compiler's built-in variables.
constexpr int32_t g_coreType = AscendC::AIV;

inline constexpr struct {
  operator int64_t() const { return AscendC::GetBlockIdx(); }
} block_idx;

inline constexpr struct {
  operator int64_t() const { return AscendC::GetBlockNum(); }
} block_num;
