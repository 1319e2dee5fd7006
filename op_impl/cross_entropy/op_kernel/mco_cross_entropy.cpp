#include "cross_entropy_kernel.h"

extern "C" __global__ __aicore__ void mco_cross_entropy(GM_ADDR logits, GM_ADDR labels, GM_ADDR loss,
                                                        GM_ADDR peak, GM_ADDR total, GM_ADDR workspace,
                                                        GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::CrossEntropyTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::CrossEntropyKernel<DTYPE_LOGITS>(pipe, logits, labels, loss, peak, total, plan).Process();
}
