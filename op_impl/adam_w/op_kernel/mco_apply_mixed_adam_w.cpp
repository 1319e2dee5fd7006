#include "adam_w_kernel.h"

extern "C" __global__ __aicore__ void mco_apply_mixed_adam_w(
    GM_ADDR squares, GM_ADDR step, GM_ADDR rate, GM_ADDR decay, GM_ADDR weights, GM_ADDR gradients,
    GM_ADDR moment1, GM_ADDR moment2, GM_ADDR masters, GM_ADDR outputs, GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::AdamWTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::AdamWAddresses at{squares,   step,    rate,    decay,   weights,
                               gradients, moment1, moment2, masters, mco::FirstOf(outputs)};
  mco::AdamWKernel<DTYPE_WEIGHTS, DTYPE_GRADIENTS, true>(pipe, at, plan).Process();
}
