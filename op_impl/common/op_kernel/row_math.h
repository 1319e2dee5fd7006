// Arithmetic on a tile of float32 rows: broadcasts along either axis, and reductions.
//
// The order in which a row is reduced depends only on its length, so other rows never change its result.
#pragma once

#include "row_queues.h"

namespace mco {

// kMulAdd also reads its result: to = to * other + from.
enum class Op { kAdd, kSub, kMul, kDiv, kMax, kMulAdd };

// The second source of Combine, with its steps in blocks. A step of 0 broadcasts.
struct Spread {
  LocalTensor<float> start;
  uint32_t row_step;
  uint32_t block_step;
};

__aicore__ inline Spread PerColumn(const LocalTensor<float>& values) { return {values, 0, 1}; }

// Brcb makes a block of each row's value. `blocks` is scratch, of 8 floats for each row, rounded up to 8
// rows.
__aicore__ inline Spread PerRow(const LocalTensor<float>& blocks, const LocalTensor<float>& values,
                                uint32_t rows) {
  const uint8_t repeats = static_cast<uint8_t>(AlignUp(rows, kBlockFloats) / kBlockFloats);
  AscendC::Brcb(blocks, values, repeats, {1, kBlockFloats});
  return {blocks, 1, 0};
}

// One instruction, whose repeats are `step` blocks apart, and `other_step` in the second source.
template <Op kOp>
__aicore__ inline void Repeat(const LocalTensor<float>& to, const LocalTensor<float>& from,
                              const Spread& other, uint64_t mask, uint32_t repeats, uint32_t step) {
  const uint8_t times = static_cast<uint8_t>(repeats), stride = static_cast<uint8_t>(step);
  const AscendC::BinaryRepeatParams strides{1,      1,      static_cast<uint8_t>(other.block_step),
                                            stride, stride, static_cast<uint8_t>(other.row_step)};
  if constexpr (kOp == Op::kAdd) AscendC::Add(to, from, other.start, mask, times, strides);
  if constexpr (kOp == Op::kSub) AscendC::Sub(to, from, other.start, mask, times, strides);
  if constexpr (kOp == Op::kMul) AscendC::Mul(to, from, other.start, mask, times, strides);
  if constexpr (kOp == Op::kDiv) AscendC::Div(to, from, other.start, mask, times, strides);
  if constexpr (kOp == Op::kMax) AscendC::Max(to, from, other.start, mask, times, strides);
  if constexpr (kOp == Op::kMulAdd) {
    const AscendC::BinaryRepeatParams swapped{1,      strides.src1BlkStride, 1,
                                              stride, strides.src1RepStride, stride};
    AscendC::FusedMulAdd(to, other.start, from, mask, times, swapped);
  }
}

// to = from (op) other. Repeats run down the columns or along the rows, whichever takes fewer instructions.
template <Op kOp>
__aicore__ inline void Combine(const LocalTensor<float>& to, const LocalTensor<float>& from,
                               const Spread& other, const Rows& rows) {
  const uint32_t pitch = rows.ub_pitch / kBlockFloats;
  if (pitch <= kMostRepeats && rows.count * kRepeatFloats >= rows.length) {
    for (uint32_t at = 0; at < rows.length; at += kRepeatFloats) {
      const Spread column{other.start[at * other.block_step], other.row_step, other.block_step};
      Repeat<kOp>(to[at], from[at], column, Lesser(kRepeatFloats, rows.length - at), rows.count, pitch);
    }
    return;
  }
  constexpr uint32_t kStep = kRepeatFloats / kBlockFloats;
  const uint32_t tail = rows.length % kRepeatFloats, whole = rows.length - tail;
  for (uint32_t row = 0; row < rows.count; ++row) {
    const uint32_t at = row * rows.ub_pitch;
    Spread along{other.start[row * other.row_step * kBlockFloats], kStep * other.block_step,
                 other.block_step};
    if (whole > 0) Repeat<kOp>(to[at], from[at], along, kRepeatFloats, whole / kRepeatFloats, kStep);
    if (tail == 0) continue;
    along.start = along.start[whole * other.block_step];
    Repeat<kOp>(to[at + whole], from[at + whole], along, tail, 1, kStep);
  }
}

// One result for each block of the first `mask` elements of each repeat.
template <Op kOp>
__aicore__ inline void ReduceBlocks(const LocalTensor<float>& to, const LocalTensor<float>& from,
                                    uint32_t repeats, uint32_t mask = kRepeatFloats,
                                    uint32_t step = kRepeatFloats / kBlockFloats) {
  const int32_t times = repeats, lanes = mask, stride = step;
  if constexpr (kOp == Op::kAdd) AscendC::BlockReduceSum(to, from, times, lanes, 1, 1, stride);
  if constexpr (kOp == Op::kMax) AscendC::BlockReduceMax(to, from, times, lanes, 1, 1, stride);
}

// results[row] = the sum or maximum of the row, taken pairwise. Overwrites the plane.
template <Op kOp>
__aicore__ inline void ReduceRows(const LocalTensor<float>& results, const LocalTensor<float>& plane,
                                  Rows rows) {
  static_assert(kOp == Op::kAdd || kOp == Op::kMax, "rows have sums and maxima");
  // WholeReduce takes seven cycles a row, which is too long for a tile of many short rows.
  const bool short_rows = rows.length >= kRepeatFloats && rows.length < kRepeatFloats * kBlockFloats;
  // Without padding, one instruction makes all rows 8 times shorter.
  while (!short_rows && rows.length > kRepeatFloats && rows.length % kRepeatFloats == 0) {
    ReduceBlocks<kOp>(plane, plane, rows.count * rows.length / kRepeatFloats);
    rows.ub_pitch = rows.length /= kBlockFloats;
  }
  const uint32_t pitch = rows.ub_pitch / kBlockFloats;
  while (rows.length > kRepeatFloats) {
    const uint32_t kept = AlignUp((rows.length + 1) / 2, kRepeatFloats);
    rows.length -= kept;
    Combine<kOp>(plane, plane, {plane[kept], pitch, 1}, rows);
    rows.length = kept;
  }
  if (short_rows) {
    const uint32_t tail = rows.count % kBlockFloats, whole = rows.count - tail;
    ReduceBlocks<kOp>(plane, plane, rows.count, kRepeatFloats, pitch);
    if (whole > 0) ReduceBlocks<kOp>(results, plane, whole / kBlockFloats);
    if (tail > 0) ReduceBlocks<kOp>(results[whole], plane[whole * kBlockFloats], 1, tail * kBlockFloats);
  } else if constexpr (kOp == Op::kAdd) {
    AscendC::WholeReduceSum(results, plane, rows.length, rows.count, 1, 1, pitch);
  } else {
    AscendC::WholeReduceMax(results, plane, rows.length, rows.count, 1, 1, pitch,
                            AscendC::ReduceOrder::ORDER_ONLY_VALUE);
  }
}

// Adds the rows pairwise until at most `most` are left, at the start. Returns how many are.
__aicore__ inline uint32_t AddUpColumns(const LocalTensor<float>& plane, const Rows& rows,
                                        uint32_t most = 1) {
  uint32_t left = rows.count;
  for (; left > most; left = (left + 1) / 2) {
    AscendC::Add(plane, plane, plane[(left + 1) / 2 * rows.ub_pitch], left / 2 * rows.ub_pitch);
  }
  return left;
}

// A sum of many vectors. They are added in runs, so that n of them round about 32 + n / 32 times in a row.
class RunningSum {
 public:
  __aicore__ inline RunningSum(AscendC::TPipe& pipe, uint32_t length)
      : length_(length), recent_(ReserveFloats(pipe, 2 * length)), earlier_(recent_[length]) {}

  __aicore__ inline void Clear() {
    terms_ = 0;
    AscendC::Duplicate(recent_, 0.0f, 2 * length_);
  }

  __aicore__ inline void Add(const LocalTensor<float>& term, uint32_t count) {
    AscendC::Add(recent_, recent_, term, count);
    if (++terms_ % kRun != 0) return;
    AscendC::Add(earlier_, earlier_, recent_, length_);
    AscendC::Duplicate(recent_, 0.0f, length_);
  }

  __aicore__ inline void Multiply(const LocalTensor<float>& factors) {
    AscendC::Mul(recent_, recent_, factors, length_);
    if (terms_ >= kRun) AscendC::Mul(earlier_, earlier_, factors, length_);
  }

  // Ends the sum.
  __aicore__ inline const LocalTensor<float>& Total() {
    if (terms_ >= kRun) AscendC::Add(recent_, recent_, earlier_, length_);
    return recent_;
  }

 private:
  static constexpr int64_t kRun = 32;

  uint32_t length_;
  LocalTensor<float> recent_;
  LocalTensor<float> earlier_;
  int64_t terms_ = 0;
};

}  // namespace mco
