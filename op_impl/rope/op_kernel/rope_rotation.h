// y = x * cos + partner(x) * sin, where a channel's partner is the other one of its pair, and sin is signed.
//
// With half pairing nothing is moved to reach the partner: the operand just starts half a row away.
#pragma once

#include "rope_tables.h"

namespace mco {

template <class Table>
class RopeRotation {
 public:
  // The tables follow the buffer before them, and cos starts in the other half of the banks.
  __aicore__ inline RopeRotation(AscendC::TPipe& pipe, GM_ADDR cos, GM_ADDR sin, GM_ADDR positions,
                                 const RopeTiling& t)
      : t_(t), tables_(cos, sin, positions, t) {
    tables_.Init(pipe);
    if (t_.gathers) swap_.Init(pipe, 2, 1, 0);
  }

  // Loads the tile's rows of the tables, unless they are there, and says whether it did. `scratch` is a
  // plane.
  __aicore__ inline bool Select(const RopeTile& tile, const LocalTensor<float>& scratch) {
    if (!tile.rotates || tile.block == block_) return false;
    const RopeTile turning = tile.Turning(t_);
    positions_valid_ = tables_.CopyIn(turning);
    tables_.Prepare(turning, swap_, scratch);
    block_ = tile.block;
    return true;
  }

  __aicore__ inline RopeTables<Table>& tables() { return tables_; }

  // The partners of interleaved channels. Only 16-bit ones need the scratch.
  template <class T>
  __aicore__ inline void SwapNeighbours(const LocalTensor<float>& to, const LocalTensor<T>& from,
                                        const LocalTensor<float>& scratch, uint32_t count) {
    if constexpr (sizeof(T) == sizeof(float)) {
      swap_.Apply(to, from, count);
    } else {
      AscendC::ShiftRight(As<uint32_t>(scratch), As<uint32_t>(from), 16u, count / 2);
      AscendC::ShiftLeft(As<uint32_t>(to), As<uint32_t>(from), 16u, count / 2);
      JoinHalves(scratch, scratch, to, count / 2);
      Widen(to, As<T>(scratch), count);
    }
  }

  // In place. When interleaved, `crossed` comes in holding the partners.
  __aicore__ inline void Rotate(const LocalTensor<float>& x, const LocalTensor<float>& crossed,
                                const RopeTile& tile) {
    const LocalTensor<float> sin = tables_.Sin();
    if (t_.interleaved) {
      ByTable<kMultiply>(crossed, crossed, sin, tile.pitch, tile);
    } else {
      // The gradient takes each sine from the partner's channel.
      const uint32_t b = tile.part_pitch;
      ByTable<kMultiply>(crossed, x[b], sin[t_.backward ? b : 0], b, tile);
      ByTable<kMultiply>(crossed[b], x, sin[t_.backward ? 0 : b], b, tile);
    }
    ByTable<kMultiplyAndAdd>(x, crossed, tables_.Cos(), tile.pitch, tile);
  }

  // All of the above for a tile in float32, in place. `work` is a plane.
  __aicore__ inline void Turn(const LocalTensor<float>& x, const LocalTensor<float>& work,
                              const RopeTile& tile) {
    if (!tile.rotates) return;
    Select(tile, work);
    const RopeTile turning = tile.Turning(t_);
    // At most half of a whole head turns, so `work` has room for those channels twice, in different banks.
    const LocalTensor<float> straight = t_.whole_heads ? work : x;
    const LocalTensor<float> crossed =
        work[t_.whole_heads ? AlignUp(turning.count, kRepeatFloats) | kRepeatFloats : 0];
    if (t_.whole_heads) TakeTurning(straight, x, tile, turning);
    if (t_.interleaved) swap_.Apply(crossed, straight, turning.count);
    Rotate(straight, crossed, turning);
    if (t_.whole_heads) PutTurning(x, straight, tile, turning);
  }

  // A kernel cannot raise, so a token whose position is outside the tables comes out as NaN.
  template <class T>
  __aicore__ inline void SpoilBadTokens(const LocalTensor<T>& y, const RopeTile& tile) {
    if (tile.rotates && positions_valid_) return;
    const uint16_t not_a_number = 0x7FFF;  // in float16 and bfloat16, and twice over in float32
    for (uint32_t token = 0; token < tile.tokens; ++token) {
      if (tables_.RowOf(tile, token) >= 0) continue;
      for (uint32_t head = 0; head < tile.heads; ++head) {
        AscendC::Duplicate(As<uint16_t>(y[token * tile.token_pitch + head * tile.head_pitch]), not_a_number,
                           tile.pitch * sizeof(T) / sizeof(uint16_t));
      }
    }
  }

 private:
  enum Step { kMultiply, kMultiplyAndAdd };  // to = table * x, or to = to * table + x

  // For the first `width` channels of every row, and its token's row of a table. An instruction repeats along
  // the longer axis; along the heads, a repeat stride of 0 rereads one row of the table.
  template <Step kStep>
  __aicore__ inline void ByTable(const LocalTensor<float>& to, const LocalTensor<float>& x,
                                 const LocalTensor<float>& table, uint32_t width, const RopeTile& tile) {
    constexpr uint32_t kLongestPitch = kMostRepeats * kBlockBytes / sizeof(float);
    const bool along_heads =
        tile.token_pitch > kLongestPitch || (tile.head_pitch <= kLongestPitch && tile.heads >= tile.tokens);
    uint32_t repeats = along_heads ? tile.heads : tile.tokens;
    uint32_t pitch = along_heads ? tile.head_pitch : tile.token_pitch;
    uint32_t table_pitch = along_heads ? 0 : tile.pitch;
    // Where a head's rows are unbroken, as the table's are, one instruction takes them all.
    if (pitch == width && table_pitch == width && width % kRepeatFloats == 0 &&
        repeats * width <= kMostRepeats * kRepeatFloats) {
      repeats *= width / kRepeatFloats;
      width = pitch = table_pitch = kRepeatFloats;
    }
    const uint8_t times = static_cast<uint8_t>(repeats);
    const AscendC::BinaryRepeatParams strides{
        1, 1, 1, BlocksOf(pitch), BlocksOf(table_pitch), BlocksOf(pitch)};
    for (uint32_t i = 0; i < (along_heads ? tile.tokens : tile.heads); ++i) {
      const uint32_t row = i * (along_heads ? tile.token_pitch : tile.head_pitch);
      const uint32_t table_row = along_heads ? i * tile.pitch : 0;
      for (uint32_t at = 0; at < width; at += kRepeatFloats) {
        const uint64_t mask = Lesser(kRepeatFloats, width - at);
        if constexpr (kStep == kMultiply) {
          AscendC::Mul(to[row + at], table[table_row + at], x[row + at], mask, times, strides);
        } else {
          AscendC::FusedMulAdd(to[row + at], table[table_row + at], x[row + at], mask, times, strides);
        }
      }
    }
  }

  const RopeTiling& t_;
  RopeTables<Table> tables_;
  PairGather swap_;
  int64_t block_ = -1;
  bool positions_valid_ = true;
};

}  // namespace mco
