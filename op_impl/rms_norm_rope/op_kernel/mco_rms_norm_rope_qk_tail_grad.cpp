#include "rms_norm_rope_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_rms_norm_rope_qk_tail_grad(
    GM_ADDR dy_q, GM_ADDR dy_k, GM_ADDR q, GM_ADDR k, GM_ADDR q_weight, GM_ADDR k_weight, GM_ADDR cos,
    GM_ADDR sin, GM_ADDR positions, GM_ADDR dq, GM_ADDR dk, GM_ADDR dq_weight, GM_ADDR dk_weight,
    GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::NormRopeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::NormRopeAddresses inputs{{q, k}, {q_weight, k_weight}, cos, sin, positions};
  const mco::NormRopeGradients gradients{{dy_q, dy_k}, {dq, dk}, {dq_weight, dk_weight}};
  mco::NormRopeGradKernel<DTYPE_Q, DTYPE_COS>(pipe, inputs, gradients, workspace, plan).Process();
}
