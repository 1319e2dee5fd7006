#include "swiglu_quant_kernel.h"

extern "C" __global__ __aicore__ void mco_swiglu_quant(GM_ADDR gate, GM_ADDR up, GM_ADDR smooth, GM_ADDR q,
                                                       GM_ADDR scale, GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SwigluQuantTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SwigluQuantKernel<DTYPE_GATE, DTYPE_SMOOTH>(pipe, gate, up, smooth, q, scale, plan).Process();
}
