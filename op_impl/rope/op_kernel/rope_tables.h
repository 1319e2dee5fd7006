// The rows of cos and sin for a block of tokens, in float32, with the rotation's minus sign folded into sin.
#pragma once

#include "pairs.h"
#include "rope_tile.h"

namespace mco {

template <class Table>
class RopeTables {
 public:
  __aicore__ inline RopeTables(GM_ADDR cos, GM_ADDR sin, GM_ADDR positions, const RopeTiling& t)
      : t_(t),
        cos_(TensorAt<Table>(cos)),
        sin_(TensorAt<Table>(sin)),
        positions32_(TensorAt<int32_t>(positions)),
        positions64_(TensorAt<int64_t>(positions)) {}

  // The signs are one repeat long, which moves cos out of the banks of the buffer before it.
  __aicore__ inline void Init(AscendC::TPipe& pipe) {
    pipe.InitBuffer(floats_, (kRepeatFloats + 2 * t_.table_plane) * sizeof(float));
    pipe.InitBuffer(in_, 1, 2 * t_.table_plane * sizeof(Table));
    if (t_.interleaved) {
      constexpr uint32_t kMinusOneThenOne = 0x3C00BC00;  // two float16
      constexpr uint32_t kOneThenMinusOne = 0xBC003C00;
      AscendC::Duplicate(As<uint32_t>(Cos()), t_.inverse ? kOneThenMinusOne : kMinusOneThenOne,
                         kRepeatFloats / 2);
      Widen(Signs(), As<half>(Cos()), kRepeatFloats);
    }
  }

  __aicore__ inline LocalTensor<float> Cos() { return Signs()[kRepeatFloats]; }
  __aicore__ inline LocalTensor<float> Sin() { return Cos()[t_.table_plane]; }

  // The row of the tables for a tile's `i`th token, or -1 if its position is outside them.
  __aicore__ inline int64_t RowOf(const RopeTile& tile, uint32_t i) {
    const int64_t token = tile.sequence * t_.tokens + tile.token + i;
    const int64_t index = token / t_.inner * t_.index_outer_stride + token % t_.inner * t_.index_inner_stride;
    if (t_.position_bytes == 0) return index;
    const int64_t row =
        t_.position_bytes == sizeof(int64_t) ? positions64_.GetValue(index) : positions32_.GetValue(index);
    return row >= 0 && row < t_.table_rows ? row : -1;
  }

  // Copies each run of consecutive rows at once. False if some token has no row.
  __aicore__ inline bool CopyIn(const RopeTile& tile) {
    LocalTensor<Table> rows = in_.AllocTensor<Table>();
    bool complete = true;
    int64_t first_row = RowOf(tile, 0);
    for (uint32_t first = 0, next = 1; first < tile.tokens; ++next) {
      const int64_t row = next < tile.tokens ? RowOf(tile, next) : -1;
      if (first_row >= 0 && row == first_row + (next - first)) continue;
      complete = complete && first_row >= 0;
      if (first_row >= 0) {
        const RopeAxis one{1, 0, 0}, run{next - first, tile.pitch, t_.rotary_dim};
        const int64_t start = first_row * t_.rotary_dim + tile.column;
        MoveRows<Direction::kIn>(rows[first * tile.pitch], cos_[start], tile, one, run);
        MoveRows<Direction::kIn>(rows[first * tile.pitch + t_.table_plane], sin_[start], tile, one, run);
      }
      first = next;
      first_row = row;
    }
    in_.EnQue(rows);
    return complete;
  }

  // Negates the sine of each pair's first channel, or with `inverse` of its second. For interleaved gradients
  // it then swaps each pair.
  __aicore__ inline void Prepare(const RopeTile& tile, PairGather& swap, const LocalTensor<float>& scratch) {
    const uint32_t count = tile.tokens * tile.pitch;
    LocalTensor<Table> rows = in_.DeQue<Table>();
    Widen(Cos(), rows, t_.table_plane + count);
    in_.FreeTensor(rows);

    const LocalTensor<float> sin = Sin();
    if (t_.interleaved) {
      const uint8_t repeats = static_cast<uint8_t>(AlignUp(count, kRepeatFloats) / kRepeatFloats);
      const AscendC::BinaryRepeatParams same_signs{1, 1, 1, 8, 8, 0};
      AscendC::Mul(t_.backward ? scratch : sin, sin, Signs(), kRepeatFloats, repeats, same_signs);
      if (t_.backward) swap.Apply(sin, scratch, count);
    } else {
      const LocalTensor<float> part = sin[t_.inverse ? tile.part_pitch : 0];
      const uint8_t stride = BlocksOf(tile.pitch);
      const AscendC::UnaryRepeatParams by_row{1, 1, stride, stride};
      for (uint32_t at = 0; at < tile.part_pitch; at += kRepeatFloats) {
        const uint64_t mask = Lesser(kRepeatFloats, tile.part_pitch - at);
        AscendC::Muls(part[at], part[at], -1.0f, mask, static_cast<uint8_t>(tile.tokens), by_row);
      }
    }
  }

 private:
  __aicore__ inline LocalTensor<float> Signs() { return floats_.Get<float>(); }

  const RopeTiling& t_;
  GlobalTensor<Table> cos_;
  GlobalTensor<Table> sin_;
  GlobalTensor<int32_t> positions32_;
  GlobalTensor<int64_t> positions64_;
  InQueue in_;
  Scratch floats_;
};

}  // namespace mco
