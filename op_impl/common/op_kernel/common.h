// What the kernels share: copies of any length, and the way into float32 and back.
#pragma once

#include "kernel_operator.h"
#include "layout.h"

namespace mco {

using AscendC::GlobalTensor;
using AscendC::LocalTensor;
using InQueue = AscendC::TQue<AscendC::TPosition::VECIN, 1>;
using OutQueue = AscendC::TQue<AscendC::TPosition::VECOUT, 1>;
using Scratch = AscendC::TBuf<AscendC::TPosition::VECCALC>;

template <class T>
__aicore__ inline T Lesser(T a, T b) {
  return a < b ? a : b;
}

__aicore__ inline uint32_t AlignUp(uint32_t value, uint32_t unit) { return (value + unit - 1) / unit * unit; }

// Call first in every kernel. A core in saturating mode turns a 16-bit inf into the largest number and NaN
// into 0, which would blind loss scaling; the vendor's pages disagree on which mode a core starts in.
__aicore__ inline void KeepInfAndNan() { AscendC::AscendCUtils::SetOverflow(1); }

template <class T>
__aicore__ inline GlobalTensor<T> TensorAt(GM_ADDR address, bool bypass_l2 = false) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
  if (bypass_l2) tensor.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);
  return tensor;
}

// `count` rows of `length` elements, which start `gm_pitch` elements apart in global memory and
// `ub_pitch` apart in UB. Rows start on a block in UB; the padding after a row is undefined.
struct Rows {
  uint32_t count;
  uint32_t length;
  int64_t gm_pitch;
  uint32_t ub_pitch;
};

// Rows in the terms of DataCopyPad, which counts the gaps between them: in bytes, and in blocks in UB.
template <class T>
struct RowCopy {
  __aicore__ inline explicit RowCopy(const Rows& rows) {
    constexpr int64_t kLongestGap = 0xFFFFFFFF;
    const int64_t gap = (rows.gm_pitch - rows.length) * static_cast<int64_t>(sizeof(T));
    const bool unbroken = gap == 0 && rows.ub_pitch == rows.length;
    rows_per_copy = gap > kLongestGap ? 1 : rows.count;
    blocks = static_cast<uint16_t>(unbroken ? 1 : rows_per_copy);
    bytes = (unbroken ? rows.count : 1) * rows.length * static_cast<uint32_t>(sizeof(T));
    gm_gap = blocks == 1 ? 0 : static_cast<uint32_t>(gap);
    ub_gap = blocks == 1 ? 0 : (rows.ub_pitch - rows.length) * static_cast<uint32_t>(sizeof(T)) / kBlockBytes;
  }

  uint32_t rows_per_copy;
  uint16_t blocks;
  uint32_t bytes;
  uint32_t gm_gap;
  uint32_t ub_gap;
};

template <class T>
__aicore__ inline void Load(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Rows& rows) {
  const RowCopy<T> copy(rows);
  const AscendC::DataCopyExtParams params{copy.blocks, copy.bytes, copy.gm_gap, copy.ub_gap, 0};
  const AscendC::DataCopyPadExtParams<T> no_padding;
  for (uint32_t row = 0; row < rows.count; row += copy.rows_per_copy) {
    AscendC::DataCopyPad(to[row * rows.ub_pitch], from[row * rows.gm_pitch], params, no_padding);
  }
}

template <class T>
__aicore__ inline void Store(const GlobalTensor<T>& to, const LocalTensor<T>& from, const Rows& rows) {
  const RowCopy<T> copy(rows);
  const AscendC::DataCopyExtParams params{copy.blocks, copy.bytes, copy.ub_gap, copy.gm_gap, 0};
  for (uint32_t row = 0; row < rows.count; row += copy.rows_per_copy) {
    AscendC::DataCopyPad(to[row * rows.gm_pitch], from[row * rows.ub_pitch], params);
  }
}

__aicore__ inline Rows OneRow(uint32_t length) { return {1, length, length, length}; }

// Within UB, of whole blocks. The compiler may not see what such a copy depends on, hence the barriers.
template <class T>
__aicore__ inline void Copy(const LocalTensor<T>& to, const LocalTensor<T>& from, uint32_t count) {
  AscendC::PipeBarrier<PIPE_V>();
  AscendC::DataCopy(to, from, AlignUp(count, kBlockBytes / sizeof(T)));
  AscendC::PipeBarrier<PIPE_V>();
}

// The chip has no bfloat16 arithmetic, and float16 arithmetic would round at every step.
// For float these two are copies.
template <class T>
__aicore__ inline void Widen(const LocalTensor<float>& to, const LocalTensor<T>& from, uint32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Copy(to, from, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_NONE, count);
  }
}

template <class T>
__aicore__ inline void Narrow(const LocalTensor<T>& to, const LocalTensor<float>& from, uint32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    Copy(to, from, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_RINT, count);
  }
}

// Makes one pipe wait for another, where no queue does.
template <AscendC::HardEvent kEvent>
__aicore__ inline void Synchronise() {
  const event_t id = static_cast<event_t>(GetTPipePtr()->FetchEventID(kEvent));
  AscendC::SetFlag<kEvent>(id);
  AscendC::WaitFlag<kEvent>(id);
}

}  // namespace mco
