#include "moe_load_kernel.h"

extern "C" __global__ __aicore__ void mco_moe_load(GM_ADDR logits, GM_ADDR shares, GM_ADDR counts,
                                                   GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::MoeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::MoeLoadKernel<DTYPE_LOGITS>(pipe, logits, workspace, plan).Process(shares, counts);
}
