// The small helpers of CANN's operator libraries.
#pragma once

#include <cmath>

#include "exe_graph/runtime/tiling_context.h"

namespace Ops {
namespace Base {

template <class T>
T FloorDiv(T x, T y) {
  return y == 0 ? x : x / y;
}

template <class T>
T CeilDiv(T x, T y) {
  return y == 0 ? x : x / y + (x % y != 0 && (x < 0) == (y < 0));
}

template <class T>
T FloorAlign(T x, T unit) {
  return unit == 0 ? 0 : x / unit * unit;
}

template <class T>
T CeilAlign(T x, T unit) {
  return CeilDiv(x, unit) * unit;
}

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }

inline bool IsUnknownShape(const gert::Shape& shape) {
  return std::count(&shape[0], &shape[shape.GetDimNum()], ge::UNKNOWN_DIM) > 0;
}

inline uint32_t GetUbBlockSize(const void*) { return 32; }
inline uint32_t GetVRegSize(const void*) { return 256; }
inline uint32_t GetCacheLineSize(const void*) { return 512; }
inline uint32_t GetAivCoreNum(const void*) { return fe::PlatFormInfos::Current().vector_cores; }
inline uint32_t GetUbSize(const void*) { return fe::PlatFormInfos::Current().ub_bytes; }

}  // namespace Base
}  // namespace Ops
