#include "rms_norm_kernel.h"

extern "C" __global__ __aicore__ void mco_rms_norm_offset(GM_ADDR x, GM_ADDR weight, GM_ADDR y,
                                                          GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::RmsNormTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::RmsNormKernel<DTYPE_X, DTYPE_WEIGHT, false>(pipe, x, nullptr, weight, y, nullptr, plan).Process();
}
