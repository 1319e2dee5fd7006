// z = x + y in plain Ascend C, with nothing from the rest of this project.
// samples/add/walkthrough.py runs it.
#pragma once

#include "add_tiling.h"
#include "kernel_operator.h"

class AddKernel {
 public:
  __aicore__ inline AddKernel(AscendC::TPipe& pipe, GM_ADDR x, GM_ADDR y, GM_ADDR z, const AddTiling& t)
      : t_(t) {
    x_.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(x));
    y_.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(y));
    z_.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(z));
    if (t.bypass_l2) {
      x_.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);
      y_.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);
    }
    // This count, not the queue's depth, is what turns double buffering on.
    pipe.InitBuffer(in_, t.buffers, 2 * t.tile * sizeof(half));
    pipe.InitBuffer(out_, t.buffers, t.tile * sizeof(half));
  }

  // Every core runs this, and takes every GetBlockNum()th tile.
  __aicore__ inline void Process() {
    for (int64_t at = AscendC::GetBlockIdx() * t_.tile; at < t_.length;
         at += AscendC::GetBlockNum() * t_.tile) {
      const uint32_t count = t_.length - at < t_.tile ? static_cast<uint32_t>(t_.length - at) : t_.tile;
      CopyIn(at, count);
      Compute(count);
      CopyOut(at, count);
    }
  }

 private:
  // DataCopyPad takes any length. DataCopy would drop the end of the last tile.
  __aicore__ inline static AscendC::DataCopyExtParams OneBlock(uint32_t count) {
    return {1, static_cast<uint32_t>(count * sizeof(half)), 0, 0, 0};
  }

  // y follows x in one buffer, so the tile size decides whether they fall in the same banks of UB.
  __aicore__ inline void CopyIn(int64_t at, uint32_t count) {
    AscendC::LocalTensor<half> xy = in_.AllocTensor<half>();
    const AscendC::DataCopyPadExtParams<half> no_padding;
    AscendC::DataCopyPad(xy, x_[at], OneBlock(count), no_padding);
    AscendC::DataCopyPad(xy[t_.tile], y_[at], OneBlock(count), no_padding);
    in_.EnQue(xy);
  }

  __aicore__ inline void Compute(uint32_t count) {
    AscendC::LocalTensor<half> xy = in_.DeQue<half>();
    AscendC::LocalTensor<half> z = out_.AllocTensor<half>();
    if (t_.scalar) {
      AddOneByOne(z, xy, count);
    } else {
      AscendC::Add(z, xy, xy[t_.tile], count);
    }
    out_.EnQue(z);
    in_.FreeTensor(xy);
  }

  __aicore__ inline void CopyOut(int64_t at, uint32_t count) {
    AscendC::LocalTensor<half> z = out_.DeQue<half>();
    AscendC::DataCopyPad(z_[at], z, OneBlock(count));
    out_.FreeTensor(z);
  }

  // How not to do it. The queues know nothing of the scalar pipe, so it needs barriers of its own.
  __aicore__ inline void AddOneByOne(AscendC::LocalTensor<half>& z, const AscendC::LocalTensor<half>& xy,
                                     uint32_t count) {
    AscendC::PipeBarrier<PIPE_ALL>();
    for (uint32_t i = 0; i < count; ++i) {
      z.SetValue(i, static_cast<half>(static_cast<float>(xy.GetValue(i)) +
                                      static_cast<float>(xy.GetValue(t_.tile + i))));
    }
    AscendC::PipeBarrier<PIPE_ALL>();
  }

  const AddTiling& t_;
  AscendC::GlobalTensor<half> x_, y_, z_;
  AscendC::TQue<AscendC::TPosition::VECIN, 1> in_;
  AscendC::TQue<AscendC::TPosition::VECOUT, 1> out_;
};

extern "C" __global__ __aicore__ void add_kernel(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR /*workspace*/,
                                                 GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(AddTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  AddKernel(pipe, x, y, z, plan).Process();
}
