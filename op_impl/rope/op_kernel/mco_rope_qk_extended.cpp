#include "rope_kernel.h"

extern "C" __global__ __aicore__ void mco_rope_qk_extended(GM_ADDR q, GM_ADDR k, GM_ADDR cos, GM_ADDR sin,
                                                           GM_ADDR positions, GM_ADDR q_out, GM_ADDR k_out,
                                                           GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::RopeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::RopeKernel<DTYPE_Q, DTYPE_COS>(pipe, q, k, cos, sin, positions, q_out, k_out, plan).Process();
}
