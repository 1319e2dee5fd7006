// A launcher's walk over tokens, in blocks that know their rows of the tables.
#pragma once

#include "op_impl/common/cpu/scratch.h"
#include "op_impl/rope/cpu/rope.h"
#include "op_impl/rope/warning.h"

namespace mco {

inline int64_t TableRow(const RopeProblem& p, const void* positions, bool wide, int64_t token) {
  const int64_t index = token / p.inner * p.index_outer_stride + token % p.inner * p.index_inner_stride;
  if (!p.lookup) return index;
  const int64_t position =
      wide ? static_cast<const int64_t*>(positions)[index] : static_cast<const int32_t*>(positions)[index];
  if (0 <= position && position < p.table_rows) return position;
  WarnOfBadPosition(position, p.table_rows);
  return -1;
}

// Calls body(tokens) for the blocks of [begin, end). The positions are the launch's last input.
template <class Body>
void ForTokenBlocks(const Launch& launch, const RopeProblem& p, int64_t begin, int64_t end, Body body) {
  const void* positions = launch.inputs[launch.shapes.size() - 1];
  const bool wide = launch.dtypes.back() == "int64";
  const Scratch factors(std::min(kRopeBlock, end - begin) * FactorsOfToken(p.rotary_dim));
  for (int64_t first = begin; first < end; first += kRopeBlock) {
    const int64_t count = std::min(kRopeBlock, end - first);
    int64_t rows[kRopeBlock];
    for (int64_t i = 0; i < count; ++i) rows[i] = TableRow(p, positions, wide, first + i);
    body(RopeTokens{first, count, rows, factors.data()});
  }
}

}  // namespace mco
