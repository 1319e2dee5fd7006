// dkv = [dk's first N channels | dv]      dk_rope = the sum of dk's last R channels over the heads, turned
// back
#pragma once

#include "latent_qkv_keys.h"
#include "row_math.h"

namespace mco {

template <class T, class Table>
class LatentGradKernel : LatentKeys<T, Table> {
  using Base = LatentKeys<T, Table>;
  using Base::in_;
  using Base::k_pitch_;
  using Base::key_;
  using Base::kv_pitch_;
  using Base::out_;
  using Base::plain_;
  using Base::t_;
  using Base::v_pitch_;

 public:
  __aicore__ inline LatentGradKernel(AscendC::TPipe& pipe, const LatentAddresses& at, const LatentTiling& t)
      : Base(pipe, at, t) {
    const uint32_t count = t.key.tile_tokens * t.tile_heads * t.key.tile_channels;
    summands_ = ReserveFloats(pipe, count);
    parts_ = As<T>(ReserveFloats(pipe, count * sizeof(T) / sizeof(float)));
  }

  __aicore__ inline void Process() {
    for (int64_t i = AscendC::GetBlockIdx(); i < t_.key.tiles; i += AscendC::GetBlockNum()) {
      const RopeTile key(t_.key, i);
      AscendC::Duplicate(key_, 0.0f, key.count);
      for (int64_t head = 0; head < t_.q.heads[0]; head += t_.tile_heads) Join(LatentTile(t_, key, head));
      Base::TurnKey(key);
      WriteKey(key);
    }
  }

 private:
  __aicore__ inline void Join(const LatentTile& tile) {
    LocalTensor<T> dk = in_.template AllocTensor<T>();
    Base::template MoveKAndV<Direction::kIn>(dk, tile);
    in_.EnQue(dk);

    dk = in_.template DeQue<T>();
    LocalTensor<T> dkv = out_.template AllocTensor<T>();
    if (plain_ > 0) CopyColumns(dkv, kv_pitch_, dk, k_pitch_, tile.rows, plain_);
    CopyColumns(dkv[plain_], kv_pitch_, dk[tile.rows * k_pitch_], v_pitch_, tile.rows, v_pitch_);
    out_.EnQue(dkv);
    const RopeTile& key = tile.key;
    for (uint32_t head = 0; head < tile.heads; ++head) {
      CopyColumns(parts_[head * key.count], key.pitch, Base::SharedPart(dk, tile, head),
                  tile.token_rows * k_pitch_, key.tokens, key.pitch);
    }
    in_.FreeTensor(dk);
    Widen(summands_, parts_, tile.heads * key.count);
    AddUpColumns(summands_, {tile.heads, key.count, key.count, key.count});
    AscendC::Add(key_, key_, summands_, key.count);

    dkv = out_.template DeQue<T>();
    Base::template MoveKv<Direction::kOut>(dkv, tile);
    out_.FreeTensor(dkv);
  }

  __aicore__ inline void WriteKey(const RopeTile& key) {
    LocalTensor<T> buffer = out_.template AllocTensor<T>();
    Narrow(buffer, key_, key.count);
    out_.EnQue(buffer);
    buffer = out_.template DeQue<T>();
    Base::template MoveKey<Direction::kOut>(buffer, key);
    out_.FreeTensor(buffer);
  }

  LocalTensor<T> parts_;  // the heads' last R channels, head by head
  LocalTensor<float> summands_;
};

}  // namespace mco
