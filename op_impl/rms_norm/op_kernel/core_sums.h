// A weight's gradient: each core's sums over its own rows, and adding up those of all cores.
#pragma once

#include "row_math.h"

namespace mco {

// Adds the products of a and b to `sums`, which has `height` rows: the taller, the less is added up first.
// The first additions go with the products, since the halves of one plane may lie in the same banks.
__aicore__ inline void AddProducts(const LocalTensor<float>& sums, uint32_t height,
                                   const LocalTensor<float>& a, const LocalTensor<float>& b,
                                   const LocalTensor<float>& work, Rows rows) {
  const uint32_t all = rows.count * rows.ub_pitch;
  rows.count = (rows.count + 1) / 2;
  const uint32_t upper = rows.count * rows.ub_pitch;
  AscendC::Mul(work, a, b, upper);
  if (all > upper) AscendC::MulAddDst(work, a[upper], b[upper], all - upper);
  AscendC::Add(sums, sums, work, AddUpColumns(work, rows, height) * rows.ub_pitch);
}

struct CoreSums {
  GlobalTensor<float> rows;  // [cores, width]
  int64_t core;              // this one's row
  int64_t cores;
  int64_t width;
};

// After a barrier, the cores share out the columns in strips. `plane` holds a strip of every core's row.
template <class W, class Queues>
__aicore__ inline void AddUpCores(const GlobalTensor<W>& total, const CoreSums& sums, uint32_t strip,
                                  const LocalTensor<float>& plane, Queues& queues) {
  for (int64_t column = sums.core * strip; column < sums.width; column += sums.cores * strip) {
    const uint32_t length = static_cast<uint32_t>(Lesser<int64_t>(strip, sums.width - column));
    const Rows rows{static_cast<uint32_t>(sums.cores), length, sums.width, strip};
    Synchronise<AscendC::HardEvent::V_MTE2>();
    Load(plane, sums.rows[column], rows);
    Synchronise<AscendC::HardEvent::MTE2_V>();
    AddUpColumns(plane, rows);
    queues.WriteVector(total[column], plane, length);
  }
}

}  // namespace mco
