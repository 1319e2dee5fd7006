// What latent_qkv and its gradient share: the queues, and the heads of kv, k and v for a tile of k_rope.
//
// Copies from and to global memory take whole heads. They are split and joined in UB, where each part of a
// head is padded to whole blocks: kv is [N | V], and k is [N | R]. One buffer holds the rows of k, then those
// of v.
#pragma once

#include "latent_qkv_tiling.h"
#include "rope_kernel.h"

namespace mco {

// The tensors, or their gradients.
struct LatentAddresses {
  GM_ADDR kv;
  GM_ADDR k_rope;
  GM_ADDR k;
  GM_ADDR v;
  GM_ADDR cos;
  GM_ADDR sin;
  GM_ADDR positions;
};

// Some heads of the tokens of `key`. In UB they have a row each, in the order of global memory.
struct LatentTile {
  __aicore__ inline LatentTile(const LatentTiling& t, const RopeTile& key, int64_t head)
      : key(key),
        head(head),
        heads(static_cast<uint32_t>(Lesser<int64_t>(t.tile_heads, t.q.heads[0] - head))),
        rows(key.tokens * heads),
        token_rows(t.key.heads_outside ? 1 : heads),
        head_rows(t.key.heads_outside ? key.tokens : 1) {}

  const RopeTile& key;
  int64_t head;
  uint32_t heads;
  uint32_t rows;
  uint32_t token_rows;  // from one token to the next
  uint32_t head_rows;
};

template <class T, class Table>
class LatentKeys {
 protected:
  __aicore__ inline LatentKeys(AscendC::TPipe& pipe, const LatentAddresses& at, const LatentTiling& t)
      : t_(t),
        plain_(AlignUp(t.plain, kRowAlignment)),
        v_pitch_(AlignUp(t.values, kRowAlignment)),
        k_pitch_(plain_ + t.key.tile_channels),
        kv_pitch_(plain_ + v_pitch_),
        key_(ReserveFloats(pipe, 2 * t.key.float_plane)),
        work_(key_[t.key.float_plane]),
        rotation_(pipe, at.cos, at.sin, at.positions, t.key),
        k_rope_(TensorAt<T>(at.k_rope)),
        kv_(TensorAt<T>(at.kv, t.key.bypass_l2 && !t.key.backward)),
        k_(TensorAt<T>(at.k, t.key.bypass_l2 && t.key.backward)),
        v_(TensorAt<T>(at.v, t.key.bypass_l2 && t.key.backward)) {
    pipe.InitBuffer(in_, t.key.buffers, t.buffer * sizeof(T));
    pipe.InitBuffer(out_, t.key.buffers, t.buffer * sizeof(T));
  }

  __aicore__ inline void TurnKey(const RopeTile& key) {
    rotation_.Turn(key_, work_, key);
    rotation_.SpoilBadTokens(key_, key);
  }

  template <Direction kDirection>
  __aicore__ inline void MoveKey(const LocalTensor<T>& local, const RopeTile& key) {
    MoveTile<kDirection>(local, {k_rope_, k_rope_}, key, t_.key);
  }

  template <Direction kDirection>
  __aicore__ inline void MoveKv(const LocalTensor<T>& local, const LatentTile& tile) {
    MoveHeads<kDirection>(local, kv_, tile, t_.plain, Unbroken(t_.values));
  }

  template <Direction kDirection>
  __aicore__ inline void MoveKAndV(const LocalTensor<T>& local, const LatentTile& tile) {
    MoveHeads<kDirection>(local, k_, tile, t_.plain, tile.key);
    MoveHeads<kDirection>(local[tile.rows * k_pitch_], v_, tile, 0, Unbroken(t_.values));
  }

  // The last R channels of one head of k, for each token. They are `token_rows` rows apart.
  __aicore__ inline LocalTensor<T> SharedPart(const LocalTensor<T>& k, const LatentTile& tile,
                                              uint32_t head) const {
    return k[head * tile.head_rows * k_pitch_ + plain_];
  }

  const LatentTiling& t_;
  const uint32_t plain_;  // N, padded
  const uint32_t v_pitch_;
  const uint32_t k_pitch_;
  const uint32_t kv_pitch_;
  LocalTensor<float> key_;  // a tile of k_rope, or of its gradient
  LocalTensor<float> work_;
  InQueue in_;
  OutQueue out_;

 private:
  __aicore__ inline static RopeRow Unbroken(uint32_t length) {
    return {0, 1, length, AlignUp(length, kRowAlignment)};
  }

  // A head is `first` channels, and then `rest`. With no padding between them they move as one.
  template <Direction kDirection>
  __aicore__ inline void MoveHeads(const LocalTensor<T>& local, const GlobalTensor<T>& global,
                                   const LatentTile& tile, uint32_t first, const RopeRow& rest) {
    const uint32_t padded = AlignUp(first, kRowAlignment),
                   pitch = padded + rest.parts * AlignUp(rest.length, kRowAlignment);
    const uint32_t width = first + rest.parts * rest.length;
    const bool outside = t_.key.heads_outside;
    const RopeAxis tokens{tile.key.tokens, tile.token_rows * pitch, (outside ? 1 : t_.q.heads[0]) * width};
    const RopeAxis heads{tile.heads, tile.head_rows * pitch, (outside ? t_.key.tokens : 1) * width};
    const RopeAxis &outer = outside ? heads : tokens, &inner = outside ? tokens : heads;
    const int64_t start = tile.key.sequence * t_.key.tokens * t_.q.heads[0] * width +
                          tile.key.token * tokens.gm_pitch + tile.head * heads.gm_pitch;
    if (first == padded && rest.parts == 1)
      return MoveRows<kDirection>(local, global[start], Unbroken(width), outer, inner);
    if (first > 0) MoveRows<kDirection>(local, global[start], Unbroken(first), outer, inner);
    MoveRows<kDirection>(local[padded], global[start + first], rest, outer, inner);
  }

  RopeRotation<Table> rotation_;
  GlobalTensor<T> k_rope_;
  GlobalTensor<T> kv_;
  GlobalTensor<T> k_;
  GlobalTensor<T> v_;
};

// RoPE's own kernel turns q, or its gradient. The keys then get all of UB.
template <class T, class Table>
__aicore__ inline void TurnQueries(AscendC::TPipe& pipe, GM_ADDR from, GM_ADDR to, const LatentAddresses& at,
                                   const LatentTiling& t) {
  RopeKernel<T, Table>(pipe, from, from, at.cos, at.sin, at.positions, to, to, t.q).Process();
  AscendC::PipeBarrier<PIPE_ALL>();
  pipe.Reset();
}

}  // namespace mco
