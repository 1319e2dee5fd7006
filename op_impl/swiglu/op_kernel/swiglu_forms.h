// Where a SwiGLU tile lies, and how gate and up travel in each of their three forms.
#pragma once

#include "first_tile.h"
#include "pairs.h"
#include "row_queues.h"
#include "swiglu_tiling.h"

namespace mco {

struct SwigluTile {
  __aicore__ inline SwigluTile(const SwigluTiling& t, int64_t index)
      : row(index / t.tiles_across * t.tile_rows), column(index % t.tiles_across * t.tile_columns) {
    rows.count = static_cast<uint32_t>(Lesser<int64_t>(t.tile_rows, t.rows - row));
    rows.length = static_cast<uint32_t>(Lesser<int64_t>(t.tile_columns, t.width - column));
    rows.gm_pitch = t.width;
    rows.ub_pitch = AlignUp(rows.length, kRowAlignment);
    start = row * t.width + column;
    count = rows.count * rows.ub_pitch;
  }

  int64_t row;
  int64_t column;
  int64_t start;   // in y and dy
  Rows rows;       // of y and dy
  uint32_t count;  // elements in a plane, padding included
};

__aicore__ inline uint8_t RepeatsOf(uint32_t floats) {
  return static_cast<uint8_t>(AlignUp(floats, kRepeatFloats) / kRepeatFloats);
}

// Where up starts in a tensor whose rows are [gate | up].
template <class T>
__aicore__ inline GM_ADDR UpOf(GM_ADDR packed, const SwigluTiling& tiling) {
  return packed + tiling.width * sizeof(T);
}

// Gate and up, or their gradients. In float32 they are always two planes, gate first.
// Where a method takes such planes, it may use the plane after them as scratch.
template <class T>
class GateAndUp {
 public:
  __aicore__ inline GateAndUp(GM_ADDR gate, GM_ADDR up, const SwigluTiling& tiling, bool bypass_l2)
      : t_(tiling), gate_(TensorAt<T>(gate, bypass_l2)), up_(TensorAt<T>(up, bypass_l2)) {}

  __aicore__ inline void CopyIn(const LocalTensor<T>& to, const SwigluTile& tile) {
    if (t_.interleaved) return Load(to, gate_[2 * tile.start], OneRow(2 * tile.rows.length));
    Load(to, gate_[Start(tile)], RowsOf(tile));
    Load(to[t_.plane], up_[Start(tile)], RowsOf(tile));
  }

  // Needed before ToPlanes.
  __aicore__ inline void InitInput(AscendC::TPipe& pipe) {
    if (!t_.interleaved || !AscendC::IsSameType<T, bfloat16_t>::value) return;
    high_halves_ = As<uint32_t>(ReserveFloats(pipe, kBlockFloats));
    AscendC::Duplicate(high_halves_, 0xffff0000u, kBlockFloats);
  }

  __aicore__ inline void ToPlanes(const LocalTensor<float>& planes, const LocalTensor<T>& from,
                                  uint32_t count) {
    if (!t_.interleaved) return Widen(planes, from, t_.plane + count);
    if constexpr (sizeof(T) == sizeof(float)) {
      Unzip(planes, planes[t_.plane], from, count);
    } else if constexpr (AscendC::IsSameType<T, bfloat16_t>::value) {
      // A bfloat16 is the high half of a float, so a shift and a mask unzip and widen at once.
      AscendC::ShiftLeft(As<uint32_t>(planes), As<uint32_t>(from), 16u, count);
      AscendC::And(As<uint16_t>(planes[t_.plane]), As<uint16_t>(from), As<uint16_t>(high_halves_),
                   uint64_t{2 * kRepeatFloats}, RepeatsOf(count), {1, 1, 0, 8, 8, 0});
    } else {
      const LocalTensor<T> apart = As<T>(planes[2 * t_.plane]);
      Unzip(apart, apart[t_.plane], from, count);
      Widen(planes, apart, t_.plane + count);
    }
  }

  // Needed before FromPlanes.
  __aicore__ inline void InitOutput(AscendC::TPipe& pipe) {
    if (t_.interleaved && sizeof(T) == sizeof(float)) zip_.Init(pipe, 1, 0, t_.plane);
  }

  // Overwrites the planes.
  __aicore__ inline void FromPlanes(const LocalTensor<T>& to, const LocalTensor<float>& planes,
                                    uint32_t count) {
    if (!t_.interleaved) return Narrow(to, planes, t_.plane + count);
    if constexpr (sizeof(T) == sizeof(float)) {
      zip_.Apply(to, planes, 2 * count);
    } else {
      // Widening from bfloat16 moves any 16 bits into the high half of a word.
      const LocalTensor<T> apart = As<T>(planes[2 * t_.plane]);
      const LocalTensor<uint32_t> words = As<uint32_t>(planes);
      Narrow(apart, planes, t_.plane + count);
      Widen(planes, As<bfloat16_t>(apart), t_.plane + count);
      // The scratch is free again, and this much of it is in the other half of the banks from up.
      const LocalTensor<uint32_t> low =
          words[2 * t_.plane + (t_.plane + kRepeatFloats) % (2 * kRepeatFloats)];
      AscendC::ShiftRight(low, words, 16u, count);
      JoinHalves(to, low, words[t_.plane], count);
    }
  }

  __aicore__ inline void CopyOut(const LocalTensor<T>& from, const SwigluTile& tile) {
    if (t_.interleaved) return Store(gate_[2 * tile.start], from, OneRow(2 * tile.rows.length));
    Store(gate_[Start(tile)], from, RowsOf(tile));
    Store(up_[Start(tile)], from[t_.plane], RowsOf(tile));
  }

 private:
  __aicore__ inline int64_t Start(const SwigluTile& tile) const {
    return tile.row * t_.gate_pitch + tile.column;
  }

  __aicore__ inline Rows RowsOf(const SwigluTile& tile) const {
    return {tile.rows.count, tile.rows.length, t_.gate_pitch, tile.rows.ub_pitch};
  }

  const SwigluTiling& t_;
  GlobalTensor<T> gate_;
  GlobalTensor<T> up_;
  LocalTensor<uint32_t> high_halves_;  // a block of masks
  PairGather zip_;
};

}  // namespace mco
