#include "swiglu_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_swiglu_grad(GM_ADDR dy, GM_ADDR gate, GM_ADDR up, GM_ADDR dgate,
                                                      GM_ADDR dup, GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SwigluTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SwigluGradKernel<DTYPE_GATE, mco::SiluGate>(pipe, dy, gate, up, dgate, dup, plan).Process();
}
