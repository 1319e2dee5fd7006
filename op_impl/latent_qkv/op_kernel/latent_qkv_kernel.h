// k = [kv's first N channels | k_rope, turned]      v = kv's last V channels
#pragma once

#include "latent_qkv_keys.h"

namespace mco {

template <class T, class Table>
class LatentKernel : LatentKeys<T, Table> {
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
  __aicore__ inline LatentKernel(AscendC::TPipe& pipe, const LatentAddresses& at, const LatentTiling& t)
      : Base(pipe, at, t), turned_(As<T>(Base::work_)) {}

  __aicore__ inline void Process() {
    for (int64_t i = AscendC::GetBlockIdx(); i < t_.key.tiles; i += AscendC::GetBlockNum()) {
      const RopeTile key(t_.key, i);
      ReadKey(key);
      Base::TurnKey(key);
      Narrow(turned_, key_, key.count);
      for (int64_t head = 0; head < t_.q.heads[0]; head += t_.tile_heads) Split(LatentTile(t_, key, head));
    }
  }

 private:
  __aicore__ inline void ReadKey(const RopeTile& key) {
    LocalTensor<T> buffer = in_.template AllocTensor<T>();
    Base::template MoveKey<Direction::kIn>(buffer, key);
    in_.EnQue(buffer);
    buffer = in_.template DeQue<T>();
    Widen(key_, buffer, key.count);
    in_.FreeTensor(buffer);
  }

  __aicore__ inline void Split(const LatentTile& tile) {
    LocalTensor<T> kv = in_.template AllocTensor<T>();
    Base::template MoveKv<Direction::kIn>(kv, tile);
    in_.EnQue(kv);

    kv = in_.template DeQue<T>();
    LocalTensor<T> k = out_.template AllocTensor<T>();
    if (plain_ > 0) CopyColumns(k, k_pitch_, kv, kv_pitch_, tile.rows, plain_);
    CopyColumns(k[tile.rows * k_pitch_], v_pitch_, kv[plain_], kv_pitch_, tile.rows, v_pitch_);
    in_.FreeTensor(kv);
    const RopeTile& key = tile.key;
    for (uint32_t head = 0; head < tile.heads; ++head) {
      CopyColumns(Base::SharedPart(k, tile, head), tile.token_rows * k_pitch_, turned_, key.pitch, key.tokens,
                  key.pitch);
    }
    out_.EnQue(k);

    k = out_.template DeQue<T>();
    Base::template MoveKAndV<Direction::kOut>(k, tile);
    out_.FreeTensor(k);
  }

  LocalTensor<T> turned_;
};

}  // namespace mco
