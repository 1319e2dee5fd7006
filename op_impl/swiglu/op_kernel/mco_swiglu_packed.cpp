#include "swiglu_kernel.h"

extern "C" __global__ __aicore__ void mco_swiglu_packed(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                                        GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SwigluTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SwigluKernel<DTYPE_X, mco::SiluGate>(pipe, x, mco::UpOf<DTYPE_X>(x, plan), y, plan).Process();
}
