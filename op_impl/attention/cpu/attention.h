// The interface between attention's launcher and its SIMD bodies.
//
// The query heads that share a key head are further rows of one matrix: row r is token r / group. A task
// takes a block of such rows past the keys, a block at a time, and keeps only running sums.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco::attention {

constexpr int64_t kBlockRows = 192, kBlockKeys = 96;  // multiples of every instruction set's tile
constexpr int64_t kScoreStride = kBlockRows + 16;     // an odd number of cache lines

// The keys that a query token sees: those in [begin, end) that have its id.
struct Sight {
  int32_t begin;
  int32_t end;
  int32_t id;
  bool holes;  // some keys in the range may have another id
};

// In rows, each of which is one head of one token.
struct Strides {
  int64_t batch, token, head;
};

struct Problem {
  int64_t rows;  // query tokens times `group`
  int64_t keys;
  int64_t group;
  int64_t head_dim;   // of q and k
  int64_t value_dim;  // of v and y
  int64_t pitch;      // floats between rows of scratch: whole tiles, and an odd number of cache lines
  Strides q_strides, k_strides;
  Element element;
  float scale;
  float softcap;
  const void *q, *k, *v;
};

// One key head of one sequence.
struct Head {
  int64_t batch;
  int64_t index;
  const Sight* sights;     // for each query token
  const int32_t* key_ids;  // negative for padding, and past the last key
};

// What a block of rows has summed over some keys, before the division: `pitch` floats of y for each row,
// and each row's largest score and sum of exponentials.
struct Partial {
  float *y, *peak, *total;
};

inline int64_t ForwardScratchFloats(int64_t pitch) {
  return (pitch + kBlockKeys) * kScoreStride + (kBlockRows + 2 * kBlockKeys) * pitch;
}

// Sums the block that starts at `row` over keys [begin, end), where begin starts a block of keys.
template <Isa>
void Attend(const Problem& p, const Head& head, int64_t row, int64_t begin, int64_t end, const Partial& sums,
            float* scratch);

// Joins the block's partial sums in order, and writes its rows of y and, unless null, of stats.
template <Isa>
void Finish(const Problem& p, const Head& head, int64_t row, const Partial* partials, int64_t count, void* y,
            float* stats);

struct Gradient {
  const void *dy, *y;
  const float* stats;
  void *dq, *dk, *dv;
};

// Blocks of rows, and blocks of keys, are each dealt into `parts`. In a round, every part of the rows meets
// another part of the keys, so no two tasks add to the same sums, and the order of the additions is fixed.
struct Meeting {
  int64_t parts;
  int64_t part;  // of the rows
  int64_t round;
  float *dq, *dk, *dv;  // the head's float32 sums, `pitch` for each row or key, in whole blocks
};

inline int64_t BackwardScratchFloats(int64_t pitch) {
  return 2 * ((pitch + kBlockKeys) * kScoreStride + (kBlockRows + kBlockKeys) * pitch);
}

// The first round clears the sums, and the last one writes the gradients.
template <Isa>
void Differentiate(const Problem& p, const Head& head, const Gradient& gradient, const Meeting& meeting,
                   float* scratch);

}  // namespace mco::attention
