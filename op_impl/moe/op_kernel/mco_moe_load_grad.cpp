#include "moe_grad_kernels.h"

extern "C" __global__ __aicore__ void mco_moe_load_grad(GM_ADDR dshares, GM_ADDR logits, GM_ADDR dlogits,
                                                        GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::MoeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::MoeLoadGradKernel<DTYPE_LOGITS>(pipe, dshares, logits, dlogits, plan).Process();
}
