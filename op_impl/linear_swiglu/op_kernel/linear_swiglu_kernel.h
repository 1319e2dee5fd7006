// y = silu(x Wg^T + bg) * (x Wu^T + bu), on cube and vector cores.
//
// A vector core has its cube multiply one tile of gate and one of up, in float32, into the core's own
// corner of the workspace: results reach UB only through global memory. It then finishes the tile, while
// the cube works for the other vector core of the pair.
#pragma once

#include "lib/matmul_intf.h"
#include "linear_swiglu_data.h"
#include "row_math.h"
#include "silu.h"

namespace mco {

template <class T, bool kTransposed = false>
using Matrix = AscendC::MatmulType<AscendC::TPosition::GM, CubeFormat::ND, T, kTransposed>;

// The template for large matrices, with the check that lets rows be longer than 65535.
constexpr MatmulConfig kProjectionConfig = GetMDLConfig(true);

template <class T>
using Projection =
    AscendC::Matmul<Matrix<T>, Matrix<T, true>, Matrix<float>, Matrix<float>, kProjectionConfig>;

struct LinearSwigluTensors {
  GM_ADDR x;
  GM_ADDR w_gate;
  GM_ADDR w_up;
  GM_ADDR b_gate;
  GM_ADDR b_up;
  GM_ADDR y;
  GM_ADDR workspace;
};

template <class T, class Cube = Projection<T>>
class LinearSwigluKernel {
 public:
  __aicore__ inline LinearSwigluKernel(AscendC::TPipe& pipe, Cube& cube, const LinearSwigluTensors& at,
                                       const LinearSwigluTiling& t)
      : t_(t),
        cube_(cube),
        x_(TensorAt<T>(at.x)),
        w_gate_(TensorAt<T>(at.w_gate)),
        w_up_(TensorAt<T>(at.w_up)),
        y_(TensorAt<T>(at.y)),
        gate_tile_(TensorAt<float>(
            AscendC::GetUserWorkspace(at.workspace))[AscendC::GetBlockIdx() * 2 * t.tile_rows * t.pitch]),
        up_tile_(gate_tile_[t.tile_rows * t.pitch]),
        gate_(ReserveFloats(pipe, t.plane)),
        up_(ReserveFloats(pipe, t.plane)),
        queues_(pipe, t.buffers),
        b_gate_(pipe, at.b_gate, t.pitch),
        b_up_(pipe, at.b_up, t.pitch) {}

  __aicore__ inline void Process() {
    // Vector cores 2c and 2c + 1 share cube c, and take turns at its tiles.
    const int64_t core = AscendC::GetBlockIdx();
    for (int64_t i = core / 2 + core % 2 * t_.cubes; i < t_.tiles; i += 2 * t_.cubes) {
      const RowTile tile = TileAt(i);
      Synchronise<AscendC::HardEvent::MTE2_S>();  // the last tile has left the workspace
      Project(gate_tile_, w_gate_, tile);
      Project(up_tile_, w_up_, tile);
      for (uint32_t row = 0; row < tile.rows.count; row += t_.slice_rows) Finish(tile, row);
    }
  }

 private:
  __aicore__ inline RowTile TileAt(int64_t index) const {
    const int64_t top = index / (t_.group * t_.tiles_across) * t_.group,
                  within = index - top * t_.tiles_across;
    const int64_t down = Lesser(t_.group, t_.tiles_down - top);
    const int64_t row = (top + within % down) * t_.tile_rows, column = within / down * t_.tile_columns;
    return RowTile(row, column, static_cast<uint32_t>(Lesser<int64_t>(t_.tile_rows, t_.rows - row)),
                   static_cast<uint32_t>(Lesser<int64_t>(t_.tile_columns, t_.features - column)),
                   t_.features);
  }

  // Returns when the cube has written the product.
  __aicore__ inline void Project(const GlobalTensor<float>& to, const GlobalTensor<T>& weight,
                                 const RowTile& tile) {
    if (t_.hidden == 0) return;
    cube_.SetSingleShape(tile.rows.count, tile.rows.length, static_cast<int32_t>(t_.hidden));
    cube_.SetTensorA(x_[tile.row * t_.hidden]);
    cube_.SetTensorB(weight[tile.column * t_.hidden], true);
    cube_.IterateAll(to);
    cube_.End();
  }

  __aicore__ inline void Finish(const RowTile& tile, uint32_t row) {
    const uint32_t height = Lesser(t_.slice_rows, tile.rows.count - row);
    const RowTile in(row, 0, height, tile.rows.length, t_.pitch);
    const RowTile out(tile.row + row, tile.column, height, tile.rows.length, t_.features);
    Fetch(gate_, gate_tile_, in);
    if (t_.gate_bias) Combine<Op::kAdd>(gate_, gate_, PerColumn(b_gate_.For(out, queues_)), out.rows);
    Silu(gate_, up_, out.count);
    Fetch(up_, up_tile_, in);
    if (t_.up_bias) Combine<Op::kAdd>(up_, up_, PerColumn(b_up_.For(out, queues_)), out.rows);
    AscendC::Mul(gate_, gate_, up_, out.count);
    queues_.Write(y_, gate_, out);
  }

  __aicore__ inline void Fetch(const LocalTensor<float>& to, const GlobalTensor<float>& product,
                               const RowTile& slice) {
    if (t_.hidden == 0) return AscendC::Duplicate(to, 0.0f, slice.count);
    queues_.Read(to, product, slice);
  }

  const LinearSwigluTiling& t_;
  Cube& cube_;
  GlobalTensor<T> x_;
  GlobalTensor<T> w_gate_;
  GlobalTensor<T> w_up_;
  GlobalTensor<T> y_;
  GlobalTensor<float> gate_tile_;
  GlobalTensor<float> up_tile_;
  LocalTensor<float> gate_;
  LocalTensor<float> up_;
  RowQueues queues_;
  ColumnValues<T> b_gate_;
  ColumnValues<T> b_up_;
};

}  // namespace mco
