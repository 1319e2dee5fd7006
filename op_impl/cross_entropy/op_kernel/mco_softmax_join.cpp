#include "softmax_join_kernel.h"

extern "C" __global__ __aicore__ void mco_softmax_join(GM_ADDR parts, GM_ADDR loss, GM_ADDR entropy,
                                                       GM_ADDR peak, GM_ADDR total, GM_ADDR workspace,
                                                       GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::SoftmaxJoinTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SoftmaxJoinKernel(pipe, parts, loss, entropy, peak, total, plan).Process();
}
