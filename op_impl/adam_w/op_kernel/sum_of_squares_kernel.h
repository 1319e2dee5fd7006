// Each core sums the squares of its tiles. After a barrier the first adds up the cores' sums, so there are no
// atomics and every run gives the same bits.
#pragma once

#include "list_tiles.h"
#include "row_math.h"

namespace mco {

template <class T>
__aicore__ inline void SumOfSquares(AscendC::TPipe& pipe, GM_ADDR tensors, GM_ADDR squares, GM_ADDR workspace,
                                    const ListTiling& t) {
  KeepInfAndNan();
  const LocalTensor<float> x = ReserveFloats(pipe, t.plane);
  RunningSum sum(pipe, t.tile);
  const LocalTensor<float> total = ReserveFloats(pipe, kBlockFloats);
  RowQueues queues(pipe, t.buffers);
  AscendC::ListTensorDesc list = ListAt(tensors);

  sum.Clear();
  for (ListTiles tiles(t); tiles.Next();) {
    const RowTile tile = tiles.Tile();
    queues.Read(x, tiles.Of<T>(list, t.bypass_l2), tile);
    AscendC::Mul(x, x, x, tile.rows.length);
    sum.Add(x, tile.rows.length);
  }
  const GlobalTensor<float> core_sums = TensorAt<float>(AscendC::GetUserWorkspace(workspace));
  ReduceRows<Op::kAdd>(total, sum.Total(), OneRow(t.tile));
  queues.WriteVector(core_sums[AscendC::GetBlockIdx()], total, 1);

  AscendC::SyncAll();
  if (AscendC::GetBlockIdx() != 0) return;
  const uint32_t cores = static_cast<uint32_t>(AscendC::GetBlockNum());
  queues.ReadVector(x, core_sums, cores);
  ReduceRows<Op::kAdd>(total, x, {1, cores, cores, kRepeatFloats});
  queues.WriteVector(TensorAt<float>(squares), total, 1);
}

}  // namespace mco
