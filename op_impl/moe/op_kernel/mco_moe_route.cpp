#include "moe_route_kernel.h"

extern "C" __global__ __aicore__ void mco_moe_route(GM_ADDR logits, GM_ADDR bias, GM_ADDR weights,
                                                    GM_ADDR experts, GM_ADDR counts, GM_ADDR workspace,
                                                    GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::MoeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::MoeRouteTensors tensors{logits, bias, weights, experts, counts, workspace};
  mco::MoeRouteKernel<DTYPE_LOGITS, DTYPE_BIAS>(pipe, tensors, plan).Process();
}
