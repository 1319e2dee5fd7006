#include "latent_qkv_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_latent_qkv_grad(GM_ADDR dy_q, GM_ADDR dy_k, GM_ADDR dy_v,
                                                          GM_ADDR cos, GM_ADDR sin, GM_ADDR positions,
                                                          GM_ADDR dq, GM_ADDR dkv, GM_ADDR dk_rope,
                                                          GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::LatentTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::LatentAddresses at{dkv, dk_rope, dy_k, dy_v, cos, sin, positions};
  mco::TurnQueries<DTYPE_DY_Q, DTYPE_COS>(pipe, dy_q, dq, at, plan);
  mco::LatentGradKernel<DTYPE_DY_Q, DTYPE_COS>(pipe, at, plan).Process();
}
