#include "rms_norm_rope_kernel.h"

extern "C" __global__ __aicore__ void mco_rms_norm_rope_qk_tail(GM_ADDR q, GM_ADDR k, GM_ADDR q_weight,
                                                                GM_ADDR k_weight, GM_ADDR cos, GM_ADDR sin,
                                                                GM_ADDR positions, GM_ADDR q_out,
                                                                GM_ADDR k_out, GM_ADDR workspace,
                                                                GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::NormRopeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  const mco::NormRopeAddresses inputs{{q, k}, {q_weight, k_weight}, cos, sin, positions};
  mco::NormRopeKernel<DTYPE_Q, DTYPE_COS>(pipe, inputs, q_out, k_out, plan).Process();
}
