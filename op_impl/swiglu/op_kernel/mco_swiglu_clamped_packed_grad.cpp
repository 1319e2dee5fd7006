#include "swiglu_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_swiglu_clamped_packed_grad(GM_ADDR dy, GM_ADDR x, GM_ADDR dx,
                                                                     GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SwigluTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  GM_ADDR up = mco::UpOf<DTYPE_X>(x, plan);
  GM_ADDR dup = mco::UpOf<DTYPE_X>(dx, plan);
  mco::SwigluGradKernel<DTYPE_X, mco::ClampedGate>(pipe, dy, x, up, dx, dup, plan).Process();
}
