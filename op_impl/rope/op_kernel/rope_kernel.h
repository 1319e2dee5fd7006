// RoPE of one tensor or two, forward or backward.
#pragma once

#include "first_tile.h"
#include "rope_rotation.h"
#include "row_queues.h"

namespace mco {

template <class T, class Table>
class RopeKernel {
 public:
  // With one tensor, k and k_out are never touched.
  __aicore__ inline RopeKernel(AscendC::TPipe& pipe, GM_ADDR q, GM_ADDR k, GM_ADDR cos, GM_ADDR sin,
                               GM_ADDR positions, GM_ADDR q_out, GM_ADDR k_out, const RopeTiling& t)
      : t_(t),
        x_{TensorAt<T>(q, t.bypass_l2), TensorAt<T>(k, t.bypass_l2)},
        y_{TensorAt<T>(q_out), TensorAt<T>(k_out)},
        scratch_(ReserveFloats(pipe, 2 * t.float_plane)),
        rotation_(pipe, cos, sin, positions, t) {
    pipe.InitBuffer(in_, t.buffers, t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, t.plane * sizeof(T));
  }

  __aicore__ inline void Process() {
    KeepInfAndNan();
    const int64_t core = AscendC::GetBlockIdx(), first = FirstTile(t_, core), end = FirstTile(t_, core + 1);
    if (first == end) return;
    // With two buffers a tile is asked for one turn early, behind the tables of the one before it.
    RopeTile next(t_, first);
    for (int64_t i = first; i < end; ++i) {
      const RopeTile tile = next;
      next = RopeTile(t_, i + 1);
      if (i == first || t_.buffers == 1) CopyIn(tile);
      rotation_.Select(tile, scratch_);
      if (i + 1 < end && t_.buffers > 1) CopyIn(next);
      Compute(tile);
      CopyOut(tile);
    }
  }

 private:
  __aicore__ inline void CopyIn(const RopeTile& tile) {
    LocalTensor<T> x = in_.AllocTensor<T>();
    MoveTile<Direction::kIn>(x, x_, tile, t_);
    in_.EnQue(x);
  }

  __aicore__ inline void Compute(const RopeTile& tile) {
    LocalTensor<T> x = in_.DeQue<T>();
    LocalTensor<T> y;
    if (t_.whole_heads) {
      y = out_.AllocTensor<T>();
      Copy(y, x, tile.count);
      const RopeTile turning = tile.Turning(t_);
      const LocalTensor<T> turned = As<T>(scratch_[t_.float_plane]);
      TakeTurning(x, y, tile, turning);
      Rotate(x, turning);
      Narrow(turned, scratch_, turning.count);
      PutTurning(y, turned, tile, turning);
    } else if (tile.rotates) {
      Rotate(x, tile);
      y = out_.AllocTensor<T>();
      Narrow(y, scratch_, tile.count);
    } else {
      y = out_.AllocTensor<T>();
      Copy(y, x, tile.count);
      in_.FreeTensor(x);
    }
    rotation_.SpoilBadTokens(y, tile);
    out_.EnQue(y);
  }

  // Frees x, and leaves the result in the first plane of the scratch.
  __aicore__ inline void Rotate(LocalTensor<T>& x, const RopeTile& tile) {
    const LocalTensor<float> straight = scratch_, crossed = straight[t_.float_plane];
    if (t_.interleaved) rotation_.SwapNeighbours(crossed, x, straight, tile.count);
    Widen(straight, x, tile.count);
    in_.FreeTensor(x);
    rotation_.Rotate(straight, crossed, tile);
  }

  __aicore__ inline void CopyOut(const RopeTile& tile) {
    LocalTensor<T> y = out_.DeQue<T>();
    MoveTile<Direction::kOut>(y, y_, tile, t_);
    out_.FreeTensor(y);
  }

  const RopeTiling& t_;
  GlobalTensor<T> x_[2];
  GlobalTensor<T> y_[2];
  LocalTensor<float> scratch_;
  RopeRotation<Table> rotation_;
  AscendC::TQue<AscendC::TPosition::VECIN, 2> in_;
  OutQueue out_;
};

}  // namespace mco
