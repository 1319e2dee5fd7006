#include "swiglu_kernel.h"

extern "C" __global__ __aicore__ void mco_swiglu(GM_ADDR gate, GM_ADDR up, GM_ADDR y, GM_ADDR workspace,
                                                 GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SwigluTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SwigluKernel<DTYPE_GATE, mco::SiluGate>(pipe, gate, up, y, plan).Process();
}
