#include "softmax_part_kernel.h"

extern "C" __global__ __aicore__ void mco_softmax_part(GM_ADDR logits, GM_ADDR labels, GM_ADDR part,
                                                       GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::CrossEntropyTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SoftmaxPartKernel<DTYPE_LOGITS>(pipe, logits, labels, part, plan).Process();
}
