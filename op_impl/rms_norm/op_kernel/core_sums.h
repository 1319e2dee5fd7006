// The last step of a weight's gradient: adding up the sums that the cores left in the workspace.
#pragma once

#include "row_math.h"

namespace mco {

struct CoreSums {
  GlobalTensor<float> rows;  // [cores, width]
  int64_t core;              // this one's row
  int64_t cores;
  int64_t width;
};

// After a barrier, the cores share out the columns in strips. `plane` holds a strip of every core's row.
template <class W>
__aicore__ inline void AddUpCores(const GlobalTensor<W>& total, const CoreSums& sums, uint32_t strip,
                                  const LocalTensor<float>& plane, RowQueues& queues) {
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
