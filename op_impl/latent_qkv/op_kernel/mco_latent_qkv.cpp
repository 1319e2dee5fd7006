#include "latent_qkv_kernel.h"

extern "C" __global__ __aicore__ void mco_latent_qkv(GM_ADDR q, GM_ADDR kv, GM_ADDR k_rope, GM_ADDR cos,
                                                     GM_ADDR sin, GM_ADDR positions, GM_ADDR q_out, GM_ADDR k,
                                                     GM_ADDR v, GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::LatentTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::LatentAddresses at{kv, k_rope, k, v, cos, sin, positions};
  mco::TurnQueries<DTYPE_Q, DTYPE_COS>(pipe, q, q_out, at, plan);
  mco::LatentKernel<DTYPE_Q, DTYPE_COS>(pipe, at, plan).Process();
}
