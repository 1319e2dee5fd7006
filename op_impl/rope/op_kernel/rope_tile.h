// Where a RoPE tile lies in global memory and in UB.
#pragma once

#include "common.h"
#include "rope_tiling.h"

namespace mco {

// One of a tile's two axes, tokens and heads. Pitches count elements.
struct RopeAxis {
  uint32_t count;
  uint32_t ub_pitch;
  int64_t gm_pitch;
};

// How a row is copied. With half pairing a row in UB is [a | b], where each part is padded to whole blocks,
// so that an operand can start at either.
struct RopeRow {
  int64_t part_distance;  // in global memory
  uint32_t parts;
  uint32_t length;  // of a part
  uint32_t part_pitch;
};

// In UB a tile has a row for each token and head, in the order of global memory.
struct RopeTile : RopeRow {
  __aicore__ inline RopeTile(const RopeTiling& t, int64_t index) : block(index / t.head_blocks) {
    const int64_t chunk = block % t.chunks, token_block = block / t.chunks;
    sequence = token_block / t.token_blocks;
    const int64_t in_sequence = token_block % t.token_blocks, shorter = t.tile_tokens - 1;
    token = in_sequence * shorter + Lesser(in_sequence, t.full_blocks);
    head = index % t.head_blocks * t.tile_heads;
    tokens = in_sequence < t.full_blocks ? t.tile_tokens : t.tile_tokens - 1;
    heads = static_cast<uint32_t>(Lesser<int64_t>(t.tile_heads, t.heads[0] + t.heads[1] - head));

    rotates = chunk < t.rotary_chunks;
    parts = rotates && !t.interleaved && !t.whole_heads ? 2 : 1;
    part_distance = t.rotary_dim / 2;
    column = rotates ? chunk * t.tile_channels / parts
                     : t.rotary_dim + (chunk - t.rotary_chunks) * t.tile_channels;
    channel = column;
    if (t.tail && !t.whole_heads) channel += (rotates ? t.head_dim : 0) - t.rotary_dim;
    const int64_t end = rotates && !t.whole_heads ? t.rotary_dim / parts : t.head_dim;
    length = static_cast<uint32_t>(Lesser<int64_t>(t.tile_channels / parts, end - column));
    part_pitch = AlignUp(length, kRowAlignment);
    pitch = parts * part_pitch;
    if (parts == 2 && length == part_distance && length == part_pitch) {
      parts = 1;  // the halves need no padding, and move as one
      length = pitch;
    }
    SetPitches(t);
  }

  // The channels that turn, as a tile of their own.
  __aicore__ inline RopeTile Turning(const RopeTiling& t) const {
    RopeTile tile = *this;
    if (!t.whole_heads) return tile;
    tile.channel = t.tail ? t.head_dim - t.rotary_dim : 0;
    tile.length = tile.pitch = static_cast<uint32_t>(t.rotary_dim);
    tile.part_pitch = t.interleaved ? tile.pitch : tile.pitch / 2;
    tile.SetPitches(t);
    return tile;
  }

  __aicore__ inline void SetPitches(const RopeTiling& t) {
    token_pitch = t.heads_outside ? pitch : heads * pitch;
    head_pitch = t.heads_outside ? tokens * pitch : pitch;
    count = tokens * heads * pitch;
  }

  int64_t block;  // tiles of one block share their cos and sin
  int64_t sequence;
  int64_t token;
  int64_t head;
  int64_t channel;
  int64_t column;  // the channel, if those that turn came first; so also its column of the tables
  bool rotates;
  uint32_t tokens;
  uint32_t heads;
  uint32_t pitch;  // of rows
  uint32_t token_pitch;
  uint32_t head_pitch;
  uint32_t count;  // elements, padding included
};

// A repeat stride, from a pitch in floats.
__aicore__ inline uint8_t BlocksOf(uint32_t floats) {
  return static_cast<uint8_t>(floats * sizeof(float) / kBlockBytes);
}

// Within UB: `length` elements of each row. The length and the pitches are whole blocks.
template <class T>
__aicore__ inline void CopyColumns(const LocalTensor<T>& to, uint32_t to_pitch, const LocalTensor<T>& from,
                                   uint32_t from_pitch, uint32_t rows, uint32_t length) {
  constexpr uint32_t kBlock = kBlockBytes / sizeof(T);
  const AscendC::DataCopyParams params{static_cast<uint16_t>(rows), static_cast<uint16_t>(length / kBlock),
                                       static_cast<uint16_t>((from_pitch - length) / kBlock),
                                       static_cast<uint16_t>((to_pitch - length) / kBlock)};
  AscendC::PipeBarrier<PIPE_V>();  // as in Copy
  AscendC::DataCopy(to, from, params);
  AscendC::PipeBarrier<PIPE_V>();
}

// From a tile of whole heads to its Turning(), and back.
template <class T>
__aicore__ inline void TakeTurning(const LocalTensor<T>& to, const LocalTensor<T>& heads,
                                   const RopeTile& tile, const RopeTile& turning) {
  CopyColumns(to, turning.pitch, heads[turning.channel], tile.pitch, tile.tokens * tile.heads, turning.pitch);
}

template <class T>
__aicore__ inline void PutTurning(const LocalTensor<T>& heads, const LocalTensor<T>& from,
                                  const RopeTile& tile, const RopeTile& turning) {
  CopyColumns(heads[turning.channel], tile.pitch, from, turning.pitch, tile.tokens * tile.heads,
              turning.pitch);
}

enum class Direction { kIn, kOut };

template <Direction kDirection, class T>
__aicore__ inline void Move(const LocalTensor<T>& local, const GlobalTensor<T>& global, const Rows& rows) {
  if constexpr (kDirection == Direction::kIn) {
    Load(local, global, rows);
  } else {
    Store(global, local, rows);
  }
}

// Copies rows along two axes, in as few instructions as their layout allows.
template <Direction kDirection, class T>
__aicore__ inline void MoveRows(const LocalTensor<T>& local, const GlobalTensor<T>& global,
                                const RopeRow& row, const RopeAxis& outer, const RopeAxis& inner) {
  if (row.length == inner.gm_pitch && row.length == inner.ub_pitch) {
    return Move<kDirection>(local, global,
                            {outer.count, inner.count * row.length, outer.gm_pitch, outer.ub_pitch});
  }
  const RopeAxis& along = outer.count > inner.count ? outer : inner;
  const RopeAxis& across = outer.count > inner.count ? inner : outer;
  for (uint32_t i = 0; i < across.count; ++i) {
    for (uint32_t part = 0; part < row.parts; ++part) {
      Move<kDirection>(local[i * across.ub_pitch + part * row.part_pitch],
                       global[i * across.gm_pitch + part * row.part_distance],
                       {along.count, row.length, along.gm_pitch, along.ub_pitch});
    }
  }
}

// Copies a tile from or to q and k.
template <Direction kDirection, class T>
__aicore__ inline void MoveTile(const LocalTensor<T>& local, const GlobalTensor<T> (&tensors)[2],
                                const RopeTile& tile, const RopeTiling& t) {
  int64_t head = tile.head;  // within the tensor at hand
  uint32_t done = 0;
  for (int i = 0; i < 2 && done < tile.heads; head -= t.heads[i++]) {
    if (head >= t.heads[i]) continue;
    const RopeAxis tokens{tile.tokens, tile.token_pitch,
                          t.heads_outside ? t.head_dim : t.heads[i] * t.head_dim};
    const RopeAxis heads{static_cast<uint32_t>(Lesser<int64_t>(tile.heads - done, t.heads[i] - head)),
                         tile.head_pitch, t.heads_outside ? t.tokens * t.head_dim : t.head_dim};
    const int64_t start = tile.sequence * t.tokens * t.heads[i] * t.head_dim + tile.token * tokens.gm_pitch +
                          head * heads.gm_pitch + tile.channel;
    MoveRows<kDirection>(local[done * tile.head_pitch], tensors[i][start], tile,
                         t.heads_outside ? heads : tokens, t.heads_outside ? tokens : heads);
    done += heads.count;
    head += heads.count;
  }
}

}  // namespace mco
