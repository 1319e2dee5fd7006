// y = x * cos + partner(x) * sin, where a channel's partner is the other one of its pair, and sin is signed.
//
// With half pairing nothing is moved to reach the partner: the operand just starts half a row away.
#pragma once

#include "rope_tables.h"

namespace mco {

template <class T, class Table>
class RopeKernel {
 public:
  // With one tensor, k and k_out are never touched.
  __aicore__ inline RopeKernel(AscendC::TPipe& pipe, GM_ADDR q, GM_ADDR k, GM_ADDR cos, GM_ADDR sin,
                               GM_ADDR positions, GM_ADDR q_out, GM_ADDR k_out, const RopeTiling& t)
      : t_(t),
        x_{TensorAt<T>(q, t.bypass_l2), TensorAt<T>(k, t.bypass_l2)},
        y_{TensorAt<T>(q_out), TensorAt<T>(k_out)},
        tables_(cos, sin, positions, t) {
    pipe.InitBuffer(scratch_, 2 * t.plane * sizeof(float));
    tables_.Init(pipe);
    pipe.InitBuffer(in_, t.buffers, t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, t.plane * sizeof(T));
    if (t.gathers) swap_.Init(pipe, 2, 1, 0);
  }

  __aicore__ inline void Process() {
    KeepInfAndNan();
    // The first cores start first, so they take the tiles that are left over.
    const int64_t core = AscendC::GetBlockIdx(), share = t_.tiles / AscendC::GetBlockNum();
    const int64_t left_over = t_.tiles % AscendC::GetBlockNum(),
                  first = core * share + Lesser(core, left_over);
    int64_t block = -1;
    bool positions_valid = true;
    for (int64_t i = first; i < first + share + (core < left_over ? 1 : 0); ++i) {
      const RopeTile tile(t_, i);
      if (tile.rotates && tile.block != block) {
        positions_valid = tables_.CopyIn(tile);
        tables_.Prepare(tile, swap_, scratch_.Get<float>());
        block = tile.block;
      }
      CopyIn(tile);
      Compute(tile, tile.rotates && positions_valid);
      CopyOut(tile);
    }
  }

 private:
  __aicore__ inline void CopyIn(const RopeTile& tile) {
    LocalTensor<T> x = in_.AllocTensor<T>();
    MoveTile<Direction::kIn>(x, x_, tile, t_);
    in_.EnQue(x);
  }

  __aicore__ inline void Compute(const RopeTile& tile, bool positions_known_valid) {
    LocalTensor<T> x = in_.DeQue<T>();
    LocalTensor<T> y;
    if (tile.rotates) {
      const LocalTensor<float> straight = scratch_.Get<float>(), crossed = straight[t_.plane];
      if (t_.interleaved) SwapNeighbours(crossed, x, straight, tile.count);
      Widen(straight, x, tile.count);
      in_.FreeTensor(x);
      Rotate(straight, crossed, tile);
      y = out_.AllocTensor<T>();
      Narrow(y, straight, tile.count);
    } else {
      y = out_.AllocTensor<T>();
      Copy(y, x, tile.count);
      in_.FreeTensor(x);
    }
    if (!positions_known_valid) SpoilBadTokens(y, tile);
    out_.EnQue(y);
  }

  __aicore__ inline void CopyOut(const RopeTile& tile) {
    LocalTensor<T> y = out_.DeQue<T>();
    MoveTile<Direction::kOut>(y, y_, tile, t_);
    out_.FreeTensor(y);
  }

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
      MulByTable(crossed, crossed, sin, tile.pitch, tile);
    } else {
      // The gradient takes each sine from the partner's channel.
      const uint32_t b = tile.part_pitch;
      MulByTable(crossed, x[b], sin[t_.backward ? b : 0], b, tile);
      MulByTable(crossed[b], x, sin[t_.backward ? 0 : b], b, tile);
    }
    MulByTable(x, x, tables_.Cos(), tile.pitch, tile);
    AscendC::Add(x, x, crossed, tile.count);
  }

  // Multiplies the first `width` channels of every row by its token's row of a table. An instruction
  // repeats along the longer axis; along the heads, a repeat stride of 0 rereads one row of the table.
  __aicore__ inline void MulByTable(const LocalTensor<float>& to, const LocalTensor<float>& x,
                                    const LocalTensor<float>& table, uint32_t width, const RopeTile& tile) {
    constexpr uint32_t kLongestPitch = kMostRepeats * kBlockBytes / sizeof(float);
    const bool along_heads =
        tile.token_pitch > kLongestPitch || (tile.head_pitch <= kLongestPitch && tile.heads >= tile.tokens);
    const uint8_t repeats = static_cast<uint8_t>(along_heads ? tile.heads : tile.tokens);
    const uint8_t stride = BlocksOf(along_heads ? tile.head_pitch : tile.token_pitch);
    const AscendC::BinaryRepeatParams strides{1,      1,      1,
                                              stride, stride, BlocksOf(along_heads ? 0 : tile.pitch)};
    for (uint32_t i = 0; i < (along_heads ? tile.tokens : tile.heads); ++i) {
      const uint32_t row = i * (along_heads ? tile.token_pitch : tile.head_pitch);
      const uint32_t table_row = along_heads ? i * tile.pitch : 0;
      for (uint32_t at = 0; at < width; at += kRepeatFloats) {
        const uint64_t mask = Lesser(kRepeatFloats, width - at);
        AscendC::Mul(to[row + at], x[row + at], table[table_row + at], mask, repeats, strides);
      }
    }
  }

  // A kernel cannot raise, so a token whose position is outside the tables comes out as NaN.
  __aicore__ inline void SpoilBadTokens(const LocalTensor<T>& y, const RopeTile& tile) {
    const uint16_t not_a_number = 0x7FFF;  // in float16 and bfloat16, and twice over in float32
    for (uint32_t token = 0; token < tile.tokens; ++token) {
      if (tables_.RowOf(tile, token) >= 0) continue;
      for (uint32_t head = 0; head < tile.heads; ++head) {
        AscendC::Duplicate(As<uint16_t>(y[token * tile.token_pitch + head * tile.head_pitch]), not_a_number,
                           tile.pitch * sizeof(T) / sizeof(uint16_t));
      }
    }
  }

  const RopeTiling& t_;
  GlobalTensor<T> x_[2];
  GlobalTensor<T> y_[2];
  RopeTables<Table> tables_;
  PairGather swap_;
  InQueue in_;
  OutQueue out_;
  Scratch scratch_;
};

}  // namespace mco
