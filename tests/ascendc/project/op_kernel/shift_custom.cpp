// y = x + a number from the tiling, which the tiling key picks; copy = x. y is float32.
#include "kernel_operator.h"

using namespace AscendC;

#if ORIG_DTYPE_X != DT_BF16
#error "x is to be bfloat16"
#endif

extern "C" __global__ __aicore__ void shift_custom(GM_ADDR x, GM_ADDR y, GM_ADDR copy, GM_ADDR workspace,
                                                   GM_ADDR tiling) {
  GET_TILING_DATA(t, tiling);
  float shift = 0;
  if (TILING_KEY_IS(1)) {
    shift = t.shifts[0];
  } else if TILING_KEY_IS (27) {  // CANN's macro has its own parentheses
    shift = t.shifts[1];
  }
  GlobalTensor<DTYPE_X> xs, copies;
  GlobalTensor<float> ys;
  xs.SetGlobalBuffer((__gm__ DTYPE_X*)x);
  copies.SetGlobalBuffer((__gm__ DTYPE_X*)copy);
  ys.SetGlobalBuffer((__gm__ float*)y);

  TPipe pipe;
  TBuf<TPosition::VECCALC> narrow, wide;
  pipe.InitBuffer(narrow, t.length * sizeof(DTYPE_X));
  pipe.InitBuffer(wide, t.length * sizeof(float));
  DataCopy(narrow.Get<DTYPE_X>(), xs, t.length);
  PipeBarrier<PIPE_ALL>();
  Cast(wide.Get<float>(), narrow.Get<DTYPE_X>(), RoundMode::CAST_NONE, t.length);
  Adds(wide.Get<float>(), wide.Get<float>(), shift, t.length);
  PipeBarrier<PIPE_ALL>();
  DataCopy(ys, wide.Get<float>(), t.length);
  DataCopy(copies, narrow.Get<DTYPE_X>(), t.length);
}
