#include "rms_norm_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_add_rms_norm_offset_grad(GM_ADDR dy, GM_ADDR dsum, GM_ADDR x,
                                                                   GM_ADDR residual, GM_ADDR weight,
                                                                   GM_ADDR dx, GM_ADDR dweight,
                                                                   GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::RmsNormTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::RmsNormGradTensors tensors{dy, dsum, x, residual, weight, dx, dweight, workspace};
  mco::RmsNormGradKernel<DTYPE_X, DTYPE_WEIGHT, true>(pipe, tensors, plan).Process();
}
